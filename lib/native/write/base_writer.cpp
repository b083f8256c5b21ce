// Names the base, matches its tensors, and estimates the saving from a sample.
#include "native/write/base_writer.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "io/file_set.h"
#include "io/origin_places.h"
#include "native/read/base_reader.h"

namespace tensorctl::native {
namespace {

constexpr double worthwhile_saving = 0.1;
constexpr std::uint64_t sampled_chunks = 32;

/// Prefers the path of the file itself to that of a link such as "latest", which will point elsewhere tomorrow.
std::optional<Key> path_to_base(const Location& folder, const Location& base) {
  if (!base.is_in_store_of(folder)) return std::nullopt;
  const Store& store = *folder.store();
  const Key given = (store.real_key({}) / (base.name().empty() ? base.folder() : base).key()).lexically_normal();
  const Key real_folder = store.real_key(folder.key());
  for (const Key& spelling : {store.real_key(given), store.real_key(given.parent_path()) / given.filename(), given}) {
    const Key relative = spelling.lexically_relative(real_folder);
    if (is_within_reach(relative) && is_same_file(folder.at((real_folder / relative).lexically_normal()), base))
      return relative;
  }
  return std::nullopt;
}

/// The order in which a view's axes lie in memory: empty for row-major, and nothing where it has gaps or overlaps.
std::optional<std::vector<std::uint32_t>> memory_order(const Tensor& tensor) {
  if (tensor.is_contiguous()) return std::vector<std::uint32_t>();
  std::vector<std::uint32_t> axes(tensor.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::stable_sort(axes.begin(), axes.end(), [&](std::uint32_t left, std::uint32_t right) {
    return tensor.strides[left] > tensor.strides[right];
  });
  std::int64_t expected = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (tensor.shape[*axis] != 1 && tensor.strides[*axis] != expected) return std::nullopt;
    expected *= tensor.shape[*axis];
  }
  return axes;
}

/// A table may have gained or lost rows.
bool is_earlier_form(const Tensor& old, const Tensor& now) {
  return old.dtype == now.dtype && now.dtype != DType::string && !old.sparse && old.element_count() != 0 &&
         old.shape.size() == now.shape.size() &&
         (now.shape.empty() || std::equal(now.shape.begin() + 1, now.shape.end(), old.shape.begin() + 1));
}

/// The share of the compressed size that the reference saves, judging by about one byte in `thinning`.
double saving(std::span<const ScanItem> items, std::uint64_t thinning,
              const std::function<ChunkOptions(std::size_t)>& options_of, unsigned threads) {
  std::vector<ScanItem> sample;
  std::vector<std::size_t> sources;
  std::uint64_t position = thinning / 2 * chunk_bytes;
  for (std::size_t index = 0; index < items.size(); ++index) {
    const ScanItem& item = items[index];
    // Neighbouring chunks stay one item, since a view may have to be gathered anew for each.
    for (std::uint64_t offset = 0, size = 0; offset < item.first.bytes->size(); offset += size, position += size) {
      size = thinning == 1 ? item.first.bytes->size() : std::min(chunk_bytes, item.first.bytes->size() - offset);
      if (position / chunk_bytes % thinning != 0) continue;
      const auto part = [&](const StoragePtr& bytes) {
        return ScanInput{bytes ? slice_storage(bytes, offset, size) : nullptr};
      };
      sample.push_back({item.name, part(item.first.bytes), part(item.second.bytes)});
      sources.push_back(index);
    }
  }
  using Sizes = std::pair<std::uint64_t, std::uint64_t>;
  Sizes total;
  scan(
      sample, {.threads = threads, .wants_output = true, .confirms_reads = false},
      [&](const Piece& piece) {
        const ChunkOptions options = options_of(sources[piece.item]);
        const std::uint64_t alone = encode_chunk(piece.first, {}, options, piece.output).stored_size;
        return Sizes(alone, piece.second.empty()
                                ? alone
                                : encode_chunk(piece.first, piece.second, options, piece.output).stored_size);
      },
      [&](const Piece& /*piece*/, const Sizes& sizes) {
        total = {total.first + sizes.first, total.second + sizes.second};
      });
  return total.first <= total.second ? 0 : 1 - static_cast<double>(total.second) / static_cast<double>(total.first);
}

}  // namespace

BaseWriter::BaseWriter(const std::filesystem::path& base, const Location& output, const Opener& opener) {
  if (base.empty()) return;
  const Location place = opener.locate(base);
  PinnedBase pinned(place, opener);
  pinned.require_not_among_files(output);
  const Checkpoint& opened = pinned.checkpoint();
  if (!opened.origin.bases.empty() && opened.origin.bases.back().format.empty()) {
    in_file(place.label(), [&] {
      fail(ErrorCode::not_found, "it needs its base {}, which does not open", quote(opened.origin.bases.back().path));
    });
  }
  // A folder with one file is named by that file, so that other checkpoints may join it. So is a prefix.
  const std::vector<SourceFile>& files = opened.origin.files;
  const bool names_entry = place.is_folder() ? files.size() == 1 : !place.exists() && !files.empty();
  const std::optional<Key> relative = path_to_base(output.folder(), names_entry ? location_of(files.front()) : place);
  if (relative == ".") {
    why_unused_ = "the base is the folder that the output goes into; name its index file instead";
  } else if (!relative) {
    why_unused_ =
        "readers look for a base only in the output's folder, in the one above, and below those; put a symbolic link "
        "to it there";
  } else if (opened.origin.bases.size() >= Limits().max_bases) {
    why_unused_ = text("a chain may have {} bases", Limits().max_bases);
  } else {
    base_ = std::move(pinned);
    relative_path_ = relative->string();
    why_unused_ = "no tensor has the name, dtype and shape of one in the base";
  }
}

void BaseWriter::find_ranges(const StoragePlan& plan, const PlannedStorage& storage, const StorageRecord& record,
                             std::vector<BaseRange>& ranges) const {
  if (!base_) return;
  const std::uint64_t shrinkage = record.narrowing ? info(record.narrowing->dtype).block_bytes / 2U : 1;
  std::vector<BaseRange> found;
  for (const std::size_t user : storage.users) {
    const Tensor& tensor = plan.tensors[user];
    const Tensor* old = base_->checkpoint().find(tensor.name);
    if (old == nullptr || !is_earlier_form(*old, tensor)) continue;
    const auto axes = memory_order(tensor);
    if (!axes) continue;
    found.push_back({record.stream_offset + tensor.byte_offset / shrinkage,
                     std::min(old->byte_size(), tensor.byte_size()) / shrinkage, tensor.name, *axes,
                     record.narrowing ? std::optional(record.narrowing->stored_dtype) : std::nullopt});
  }
  std::stable_sort(found.begin(), found.end(), [](const BaseRange& left, const BaseRange& right) {
    return std::pair(left.stream_offset, right.size) < std::pair(right.stream_offset, left.size);
  });
  for (BaseRange& range : found) {
    if (ranges.empty() || range.stream_offset >= ranges.back().stream_offset + ranges.back().size)
      ranges.push_back(std::move(range));
  }
}

bool BaseWriter::attach(std::span<ScanItem> items,
                        const std::function<std::span<const BaseRange>(std::size_t)>& ranges_of,
                        const std::function<ChunkOptions(std::size_t)>& options_of, unsigned threads) {
  if (!base_) return false;
  std::uint64_t total_bytes = 0;
  bool has_reference = false;
  for (std::size_t index = 0; index < items.size(); ++index) {
    total_bytes += items[index].first.bytes->size();
    if (ranges_of(index).empty()) continue;
    items[index].second.bytes =
        reference_bytes(base_->checkpoint(), ranges_of(index), items[index].first.bytes->size());
    has_reference = true;
  }
  if (!has_reference) return false;

  // A sample settles the usual case, in which the base saves much. Only a close call or a no takes a whole pass.
  const std::uint64_t thinning = std::max<std::uint64_t>(1, total_bytes / chunk_bytes / sampled_chunks);
  double saved = saving(items, thinning, options_of, threads);
  if (thinning > 1 && saved < 2.5 * worthwhile_saving) saved = saving(items, 1, options_of, threads);
  if (saved >= worthwhile_saving) return true;
  why_unused_ = text("the base would save only {}% of the compressed size", static_cast<int>(100 * saved));
  for (ScanItem& item : items) item.second = {};
  return false;
}

}  // namespace tensorctl::native
