// Watches each storage's bytes for the patterns of such values.
#include "ops/convert/non_finite.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "core/format.h"
#include "core/storages.h"
#include "numeric/kernels.h"
#include "numeric/real_parts.h"
#include "ops/measure/hashes.h"
#include "tensorctl/roles.h"
#include "tensorctl/text.h"

namespace tensorctl {
namespace {

/// The bits that are all set in a NaN or an infinity, repeated to fill a word. They end just below the sign, so adding
/// the lowest of them carries into the sign exactly then. 0 for a dtype that does not work like this.
std::uint64_t non_finite_bits(DType dtype) {
  switch (real_part_of(dtype)) {
    case DType::f64: return 0x7ff0'0000'0000'0000;
    case DType::f32: return 0x7f80'0000'7f80'0000;
    case DType::f16: return 0x7c00'7c00'7c00'7c00;
    case DType::bf16: return 0x7f80'7f80'7f80'7f80;
    case DType::f8_e5m2: return 0x7c7c'7c7c'7c7c'7c7c;
    case DType::f8_e4m3: return 0x7f7f'7f7f'7f7f'7f7f;
    default: return 0;
  }
}

/// For the 8-bit floats that have one NaN and no infinity.
std::optional<int> only_nan_of(DType dtype) {
  switch (dtype) {
    case DType::f8_e4m3fnuz:
    case DType::f8_e5m2fnuz: return 0x80;
    case DType::f8_e8m0: return 0xff;
    default: return std::nullopt;
  }
}

bool may_be_non_finite(DType dtype) { return non_finite_bits(dtype) != 0 || only_nan_of(dtype); }

bool has_non_finite(DType dtype, Bytes values) {
  if (const std::optional<int> nan = only_nan_of(dtype))
    return !values.empty() && std::memchr(values.data(), *nan, values.size()) != nullptr;
  const std::uint64_t mask = non_finite_bits(dtype);
  const std::uint64_t lowest_bits = mask & ~(mask << 1);
  const std::uint64_t signs = (mask << 1) & ~mask;
  return (kernels().compare.or_of_sums(values.data(), values.size(), mask, lowest_bits) & signs) != 0;
}

}  // namespace

class NonFiniteWatch::Watched final : public DerivedStorage {
 public:
  Watched(const StoragePtr& source, DType dtype) : DerivedStorage(source, source->size()), dtype_(dtype) {}

  [[nodiscard]] DType dtype() const { return dtype_; }

  /// Some value that was read is not finite.
  mutable std::atomic<bool> has_met_one = false;
  /// Some values were not judged, since a read cut through them or they have another dtype.
  mutable std::atomic<bool> has_missed_some = false;

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    source().read(offset, into);
    look_at(offset, into);
  }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    const std::optional<Bytes> mapped = source().find_mapped(offset, byte_size);
    if (mapped) look_at(offset, *mapped);
    return mapped ? mapped->data() : nullptr;
  }

  void look_at(std::uint64_t offset, Bytes values) const {
    const std::uint64_t width = info(real_part_of(dtype_)).block_bytes;
    if (offset % width != 0 || values.size() % width != 0) {
      has_missed_some = true;
    } else if (!has_met_one && has_non_finite(dtype_, values)) {
      has_met_one = true;
    }
  }

  DType dtype_;
};

NonFiniteWatch::NonFiniteWatch(Checkpoint& checkpoint) {
  const std::span<const Tensor> tensors = checkpoint.tensors();
  // The parts of a sparse tensor cannot be rewired, and must not be parted from a dense tensor on their storage.
  std::unordered_set<const Storage*> of_sparse;
  for (const Tensor& tensor : tensors) {
    if (tensor.sparse) of_sparse.insert(tensor.sparse->values.storage.get());
  }
  // A million tensors must not cost a million allocations, so the watches share one owner, and only a storage with
  // several users is looked up.
  const auto all = std::make_shared<std::deque<Watched>>();
  std::unordered_map<const Storage*, Watched*> of_shared;
  std::vector<Watched*> found(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& tensor = tensors[index];
    const Storage* storage = tensor.storage.get();
    // The storage manager must see borrowed memory as it is, to find where it overlaps.
    if (storage == nullptr || !may_be_non_finite(tensor.dtype) || typeid(*storage) == typeid(MemoryStorage) ||
        of_sparse.contains(storage)) {
      continue;
    }
    Watched*& watched = tensor.storage.use_count() == 1 ? found[index] : of_shared[storage];
    if (watched == nullptr) watched = &all->emplace_back(tensor.storage, tensor.dtype);
    if (watched->dtype() != tensor.dtype || tensor.byte_offset % info(tensor.dtype).block_bytes != 0)
      watched->has_missed_some = true;
    found[index] = watched;
  }
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    // A view in another dtype must stay on the same storage.
    const auto shared = found[index] == nullptr ? of_shared.find(tensors[index].storage.get()) : of_shared.end();
    if (shared != of_shared.end()) found[index] = shared->second;
    if (found[index] != nullptr) checkpoint.replace_storage(index, StoragePtr(all, found[index]));
  }
  watched_.assign(found.begin(), found.end());
}

void NonFiniteWatch::warn(const Checkpoint& checkpoint, unsigned threads, std::vector<std::string>& warnings) const {
  const std::span<const Tensor> tensors = checkpoint.tensors();
  std::vector<bool> is_affected(tensors.size());
  // Where the watch cannot tell for one tensor, its values get a look of their own.
  std::vector<Tensor> doubted;
  std::vector<std::size_t> doubted_positions;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& values = tensors[index].sparse ? tensors[index].sparse->values : tensors[index];
    if (!values.storage || !may_be_non_finite(values.dtype)) continue;
    if (watched_[index] != nullptr) {
      const Watched& watched = *watched_[index];
      is_affected[index] = watched.has_met_one;
      const bool is_all_of_it = values.is_contiguous() && values.byte_size() == watched.size();
      if (!watched.has_missed_some && (!watched.has_met_one || is_all_of_it)) continue;
    } else if (checkpoint.origin.files.empty()) {
      // A second pass over the caller's own memory would only slow its save down.
      continue;
    }
    // A broadcast has no other values than those of its range, however large its shape.
    const ByteRange range = values.viewed_range();
    const auto in_range = static_cast<std::int64_t>(range.size() / info(values.dtype).block_bytes);
    doubted.push_back(values);
    if (values.byte_size() > range.size()) {
      doubted.back() = {.name = values.name,
                        .dtype = values.dtype,
                        .shape = {in_range},
                        .storage = values.storage,
                        .byte_offset = range.begin};
    }
    doubted_positions.push_back(index);
  }
  const std::vector<Digest> digests = digest_tensors(doubted, {.statistics = true, .threads = threads});
  for (std::size_t index = 0; index < digests.size(); ++index) {
    const Statistics* found = digests[index].statistics.get();
    is_affected[doubted_positions[index]] = found != nullptr && found->nans + found->infinities != 0;
  }
  if (std::find(is_affected.begin(), is_affected.end(), true) == is_affected.end()) return;

  const std::vector<Role> roles = roles_of(tensors, checkpoint.metadata);
  std::vector<std::string> names;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (is_affected[index] && roles[index] != Role::bookkeeping) names.push_back(tensors[index].name);
  }
  if (names.empty()) return;
  warnings.push_back(
      text("the output has NaNs or infinities in {}: {}", count_text(names.size(), "tensor"), name_list(names)));
}

}  // namespace tensorctl
