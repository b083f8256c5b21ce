#include <algorithm>
#include <cstdlib>

#include "codec/lazy_cache.h"
#include "codec/strided_copy.h"
#include "codec/unit_storage.h"
#include "codec/views.h"
#include "core/buffer.h"
#include "io/scan.h"

namespace tensorctl {
namespace {

constexpr auto window_bytes = static_cast<std::int64_t>(2 * chunk_bytes);

/// Leaves out axes of size 1, and merges those that continue each other.
std::vector<Axis> simplified_axes(const Tensor& tensor) {
  const std::int64_t element_bytes = info(tensor.dtype).block_bytes;
  const Shape dense = row_major_strides(tensor.shape);
  std::vector<Axis> axes;
  for (std::size_t index = 0; index < tensor.shape.size(); ++index) {
    if (tensor.shape[index] == 1) continue;
    Axis axis{tensor.shape[index], tensor.strides[index] * element_bytes, dense[index] * element_bytes};
    if (!axes.empty() && axes.back().from_stride % axis.size == 0 &&
        axes.back().from_stride / axis.size == axis.from_stride) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

/// True if some axis steps by less than the axes inside it span, so that streaming would reread the source.
bool is_permuted(const std::vector<Axis>& axes) {
  std::int64_t span = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->from_stride != 0 && std::abs(axis->from_stride) <= span) return true;
    span += std::abs(axis->from_stride) * (axis->size - 1);
  }
  return false;
}

class GatheredStorage final : public UnitStorage {
 public:
  GatheredStorage(const Tensor& tensor, ByteRange range)
      : UnitStorage(slice_storage(tensor.storage, range.begin, range.size()), tensor.byte_size(),
                    info(tensor.dtype).block_bytes),
        axes_(simplified_axes(tensor)),
        origin_(static_cast<std::int64_t>(tensor.byte_offset - range.begin)) {
    const bool goes_back =
        std::any_of(axes_.begin(), axes_.end(), [](const Axis& axis) { return axis.from_stride <= 0; });
    holds_source_ = range.size() > window_bytes && (is_permuted(axes_) || (goes_back && source().is_sequential()));
  }

  [[nodiscard]] bool is_sequential() const override { return !holds_source_ && source().is_sequential(); }

  void release_caches() const override {
    held_.release();
    source().release_caches();
  }

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    std::shared_ptr<const Buffer> held;
    const std::byte* whole = nullptr;
    if (holds_source_) {
      held = held_.get([&] { return load_source(); });
      whole = held->bytes().empty() ? source().find_mapped(0, source().size()).value_or(Bytes()).data()
                                    : held->bytes().data();
    }
    copy_range(whole, 0, origin_, static_cast<std::int64_t>(first_unit * unit_bytes()), into);
  }

  /// Empty where the source is mapped.
  [[nodiscard]] Buffer load_source() const {
    Buffer buffer;
    if (!source().find_mapped(0, source().size())) source().read(0, buffer.resize(source().size()));
    return buffer;
  }

  /// Takes the dense bytes from `begin` on apart into boxes: a part of a row, whole rows, and a part of a row.
  void copy_range(const std::byte* whole, std::size_t depth, std::int64_t origin, std::int64_t begin,
                  MutableBytes into) const {
    const Axis& axis = axes_[depth];
    while (!into.empty()) {
      const std::int64_t row_origin = origin + begin / axis.to_stride * axis.from_stride;
      const std::int64_t within_row = begin % axis.to_stride;
      const auto wanted = static_cast<std::int64_t>(into.size());
      std::int64_t done = wanted / axis.to_stride * axis.to_stride;
      if (within_row == 0 && done != 0) {
        std::vector<Axis> box(axes_.begin() + static_cast<std::ptrdiff_t>(depth), axes_.end());
        box.front().size = wanted / axis.to_stride;
        copy_box(whole, std::move(box), row_origin, into.data());
      } else {
        done = std::min(wanted, axis.to_stride - within_row);
        copy_range(whole, depth + 1, row_origin, within_row, into.first(static_cast<std::size_t>(done)));
      }
      begin += done;
      into = into.subspan(static_cast<std::size_t>(done));
    }
  }

  /// Halves the box until the source bytes under it fit the window.
  void copy_box(const std::byte* whole, std::vector<Axis> box, std::int64_t origin, std::byte* to) const {
    if (whole != nullptr) return copy_strided(whole + origin, to, std::move(box), unit_bytes());
    std::int64_t low = origin;
    std::int64_t high = origin + static_cast<std::int64_t>(unit_bytes());
    for (const Axis& axis : box) (axis.from_stride < 0 ? low : high) += axis.from_stride * (axis.size - 1);
    if (high - low <= window_bytes) {
      Scratch scratch;
      const Bytes window =
          scratch.fetch(source(), static_cast<std::uint64_t>(low), static_cast<std::uint64_t>(high - low));
      return copy_strided(window.data() + (origin - low), to, std::move(box), unit_bytes());
    }
    Axis& outer =
        *std::find_if(box.begin(), box.end(), [](const Axis& axis) { return axis.size > 1 && axis.from_stride != 0; });
    const Axis uncut = outer;
    outer.size /= 2;
    const std::int64_t half = outer.size;
    copy_box(whole, box, origin, to);
    outer.size = uncut.size - half;
    copy_box(whole, box, origin + half * uncut.from_stride, to + half * uncut.to_stride);
  }

  std::vector<Axis> axes_;
  std::int64_t origin_;
  bool holds_source_ = false;
  LazyCache<Buffer> held_;
};

}  // namespace

StoragePtr gathered(const Tensor& tensor) {
  const ByteRange range = tensor.viewed_range();
  if (range.size() == 0) return borrow_storage({});
  if (!tensor.is_contiguous()) return std::make_shared<GatheredStorage>(tensor, range);
  if (range.size() == tensor.storage->size()) return tensor.storage;
  return slice_storage(tensor.storage, range.begin, range.size());
}

}  // namespace tensorctl
