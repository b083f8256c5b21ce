// Holds the bytes of values against the bytes of the files.
#include "ops/measure/expansion.h"

#include <algorithm>
#include <unordered_set>

#include "core/checked.h"

namespace tensorctl {
namespace {

constexpr std::uint64_t least_counted_bytes = std::uint64_t{16} << 20;

std::uint64_t saturating_sum(std::uint64_t left, std::uint64_t right) {
  return left + std::min(right, UINT64_MAX - left);
}

std::uint64_t bytes_on_disk(const Origin& origin) {
  std::uint64_t total = 0;
  for (const SourceFile& file : origin.files) total = saturating_sum(total, file.byte_size);
  for (const BaseLink& base : origin.bases) total = saturating_sum(total, base.byte_size);
  return total;
}

/// The sizes of a tensor's storages, without those in `seen`.
std::uint64_t unseen_bytes(const Tensor& tensor, std::unordered_set<const Storage*>& seen) {
  if (!tensor.sparse) return tensor.storage && seen.insert(tensor.storage.get()).second ? tensor.storage->size() : 0;
  // The parts are gathered, and may be views themselves.
  const Sparse& parts = *tensor.sparse;
  return saturating_sum(parts.values.byte_size() + parts.indices.byte_size(),
                        parts.starts ? parts.starts->byte_size() : 0);
}

/// The bytes of a missing file cannot be counted, and the error for that says more.
void fail_if_unreadable(const Tensor& tensor) {
  if (!tensor.storage || tensor.storage->size() == 0 || tensor.storage->is_sequential()) return;
  std::byte last{};
  tensor.storage->read(tensor.storage->size() - 1, {&last, 1});
}

}  // namespace

void check_expansion(const Checkpoint& checkpoint, const std::function<bool(const Tensor&)>& is_read_as_stored) {
  const Origin& origin = checkpoint.origin;
  const std::uint64_t file_bytes = bytes_on_disk(origin);
  std::uint64_t allowed = 0;
  if (__builtin_mul_overflow(std::max(file_bytes, least_counted_bytes), origin.limits.max_expansion, &allowed)) return;

  std::unordered_set<const Storage*> seen;
  std::uint64_t total = 0;
  for (const Tensor& tensor : checkpoint.tensors()) {
    const bool is_stored = is_read_as_stored && is_read_as_stored(tensor);
    const std::uint64_t values = is_stored ? 0 : tensor.byte_size();
    const bool counts_storages = tensor.sparse || is_stored;
    total = saturating_sum(total, std::max(values, counts_storages ? unseen_bytes(tensor, seen) : 0));
    if (total <= allowed) continue;
    in_file(origin.files.empty() ? "" : origin.files.front().path, [&] {
      in_tensor(tensor.name, [&] {
        fail_if_unreadable(tensor);
        fail(ErrorCode::limit, "with it, {} of files expand to {} of values, above the limit of {} (max_expansion)",
             size_text(file_bytes), size_text(total), size_text(allowed));
      });
    });
  }
}

}  // namespace tensorctl
