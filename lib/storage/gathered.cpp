// Makes a strided view row-major, and chooses between streaming its storage and holding bands of it.
#include "storage/gathered.h"

#include <algorithm>
#include <cstdlib>

#include "storage/bands.h"
#include "storage/unit_storage.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

// Bands grow with a storage that would otherwise take more passes than this.
constexpr std::int64_t most_band_passes = 32;
// Fewer views than this each read their range, and need no memory for it.
constexpr std::int64_t fewest_sharing_views = 4;
constexpr std::int64_t shortest_shared_span = 16 << 10;
// A look at the first few values is not worth a band.
constexpr std::size_t longest_glance = 16 << 10;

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

StridedBox box_of(const Tensor& tensor) {
  return {simplified_axes(tensor), static_cast<std::int64_t>(tensor.byte_offset), info(tensor.dtype).block_bytes};
}

/// The first axis that steps by less than the axes inside it span, so that streaming would reread the source.
struct Permutation {
  std::size_t axis = 0;
  /// Of that axis and those inside it. 0 where there is none.
  std::int64_t span = 0;
};

Permutation permutation_of(const StridedBox& view) {
  Permutation found;
  std::int64_t span = 0;
  for (std::size_t index = view.axes.size(); index-- > 0;) {
    const std::int64_t step = std::abs(view.axes[index].from_stride);
    const bool is_permuted = step != 0 && step <= span;
    span += step * (view.axes[index].size - 1);
    if (is_permuted) found = {index, span + view.element_bytes};
  }
  return found;
}

/// The axes that move through the source, with positive strides, the longest first.
std::vector<Axis> in_source_order(std::vector<Axis> axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1 || axis.from_stride == 0; });
  for (Axis& axis : axes) axis.from_stride = std::abs(axis.from_stride);
  std::sort(axes.begin(), axes.end(),
            [](const Axis& left, const Axis& right) { return left.from_stride > right.from_stride; });
  return axes;
}

/// The bytes under `box`, with its `row_axes` longest axes as rows. Nothing where such rows would overlap.
std::optional<Matrix> matrix_under(const StridedBox& box, std::size_t row_axes) {
  Matrix matrix{box.low(), in_source_order(box.axes), box.span()};
  matrix.row_axes.resize(row_axes);
  for (const Axis& axis : matrix.row_axes) matrix.row_bytes -= axis.from_stride * (axis.size - 1);
  std::int64_t inner = matrix.row_bytes;
  for (auto axis = matrix.row_axes.rbegin(); axis != matrix.row_axes.rend(); ++axis) {
    if (axis->from_stride < inner) return std::nullopt;
    inner = axis->from_stride * axis->size;
  }
  return matrix;
}

/// The matrix of which `view` takes some columns, with the columns of its neighbours.
std::optional<Matrix> matrix_around(const StridedBox& view, std::int64_t source_size, std::int64_t band_bytes) {
  const auto bytes_of = [](const Matrix& matrix) { return matrix.rows() * matrix.row_bytes; };
  std::optional<Matrix> best;
  for (std::size_t count = in_source_order(view.axes).size(); count > 0; --count) {
    std::optional<Matrix> matrix = matrix_under(view, count);
    if (matrix && (!best || bytes_of(*matrix) <= bytes_of(*best))) best = std::move(matrix);
  }
  if (!best || bytes_of(*best) > band_bytes / 2) return std::nullopt;
  const std::int64_t pitch = best->row_axes.back().from_stride;
  const std::int64_t last_row = view.span() - best->row_bytes;
  if (best->start % pitch + best->row_bytes <= pitch) best->start -= best->start % pitch;
  best->row_bytes = std::min(pitch, source_size - best->start - last_row);
  return best;
}

class GatheredStorage final : public UnitStorage {
 public:
  GatheredStorage(const Tensor& tensor, std::int64_t band_bytes)
      : UnitStorage(tensor.storage, tensor.byte_size(), info(tensor.dtype).block_bytes),
        view_(box_of(tensor)),
        band_bytes_(band_bytes) {
    const std::int64_t span = view_.span();
    const Permutation permutation = permutation_of(view_);
    if (source().is_sequential()) {
      const bool goes_back =
          std::any_of(view_.axes.begin(), view_.axes.end(), [](const Axis& axis) { return axis.from_stride <= 0; });
      rereads_ = span > strided_window_bytes && (permutation.span != 0 || goes_back);
    } else {
      // Bands that are hardly larger than a read would be loaded as often as the source is read without them.
      rereads_ =
          permutation.span > strided_window_bytes && band_bytes >= std::min(permutation.span, 2 * strided_window_bytes);
      outer_axes_ = rereads_ ? permutation.axis : 0;
    }
    if (span >= shortest_shared_span && static_cast<std::uint64_t>(span / (fewest_sharing_views - 1)) > size()) {
      bands_ = Bands::shared_for(tensor.storage);
    } else if (rereads_) {
      bands_ = std::make_shared<Bands>(tensor.storage);
    }
  }

  [[nodiscard]] bool is_sequential() const override { return !rereads_ && source().is_sequential(); }

  /// Right for a view that goes through its range in order. A transpose reads all of its range, in another order.
  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    const StoragePtr range = slice_storage({StoragePtr(), &source()}, static_cast<std::uint64_t>(view_.low()),
                                           static_cast<std::uint64_t>(view_.span()));
    will_read_share(*range, offset, byte_size, size());
  }

  void release_caches() const override {
    if (bands_) bands_->release(has_neighbours() ? static_cast<std::size_t>(bands_.use_count()) : 1);
    source().release_caches();
  }

 private:
  /// True where several views with gaps are being read from this storage.
  [[nodiscard]] bool has_neighbours() const { return bands_.use_count() >= fewest_sharing_views; }

  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    const auto begin = static_cast<std::int64_t>(first_unit * unit_bytes());
    if (has_neighbours() && read_with_neighbours(begin, into)) return;
    const bool is_glance = begin == 0 && into.size() <= longest_glance && !source().is_sequential();
    for_each_box(view_, outer_axes_, begin, into, [&](const StridedBox& box, std::byte* to) {
      if (!rereads_ || is_glance) return read_box(source(), box, to);
      if (!copy_if_mapped(box, to)) bands_->read(own_matrix(box), band_bytes_, box, to);
    });
  }

  [[nodiscard]] bool read_with_neighbours(std::int64_t begin, MutableBytes into) const {
    const std::optional<Matrix> matrix = matrix_around(view_, static_cast<std::int64_t>(source().size()), band_bytes_);
    if (!matrix) return false;
    try {
      for_each_box(view_, 0, begin, into, [&](const StridedBox& box, std::byte* to) {
        if (!copy_if_mapped(box, to)) bands_->read(*matrix, band_bytes_, box, to);
      });
      return true;
    } catch (const Error&) {
      // The damage may lie in the bytes of a neighbour. Reading this view alone will tell.
      return false;
    }
  }

  [[nodiscard]] bool copy_if_mapped(const StridedBox& box, std::byte* to) const {
    const std::optional<Bytes> mapped =
        source().find_mapped(static_cast<std::uint64_t>(box.low()), static_cast<std::uint64_t>(box.span()));
    if (mapped) copy_strided(mapped->data() + (box.origin - box.low()), to, box.axes, unit_bytes());
    return mapped.has_value();
  }

  /// The permuted part of the view that `box` lies in, with rows such that reading on moves along the columns.
  [[nodiscard]] Matrix own_matrix(const StridedBox& box) const {
    StridedBox part = view_;
    // Each outer axis steps over all that is inside it, so the distance between the boxes gives its index.
    std::int64_t distance = box.low() - view_.low();
    std::int64_t low = view_.low();
    for (Axis& axis : std::span(part.axes).first(outer_axes_)) {
      axis.size = 1;
      if (axis.from_stride == 0) continue;
      low += distance - distance % axis.from_stride;
      distance %= axis.from_stride;
    }
    part.origin += low - part.low();
    const std::int64_t step = std::abs(part.axes[outer_axes_].from_stride);
    const auto row_axes = std::count_if(part.axes.begin(), part.axes.end(), [&](const Axis& axis) {
      return axis.size != 1 && std::abs(axis.from_stride) > step;
    });
    Matrix one_row{low, {}, part.span()};
    if (part.span() <= band_bytes_) return one_row;
    return matrix_under(part, static_cast<std::size_t>(row_axes)).value_or(one_row);
  }

  StridedBox view_;
  std::int64_t band_bytes_;
  /// Streaming would read the same bytes of the source many times.
  bool rereads_ = false;
  /// The axes before the permuted part.
  std::size_t outer_axes_ = 0;
  std::shared_ptr<Bands> bands_;
};

}  // namespace

bool is_widely_permuted(const Tensor& tensor) {
  return !tensor.sparse && tensor.element_count() != 0 && !tensor.is_contiguous() &&
         permutation_of(box_of(tensor)).span > strided_window_bytes;
}

StoragePtr gathered_within(const Tensor& tensor, std::int64_t band_bytes) {
  const ByteRange range = tensor.viewed_range();
  if (range.size() == 0) return borrow_storage({});
  if (!tensor.is_contiguous()) return std::make_shared<GatheredStorage>(tensor, band_bytes);
  if (range.size() == tensor.storage->size()) return tensor.storage;
  return slice_storage(tensor.storage, range.begin, range.size());
}

StoragePtr gathered(const Tensor& tensor) {
  const auto span = static_cast<std::int64_t>(tensor.strides.empty() ? 0 : tensor.viewed_range().size());
  return gathered_within(tensor, std::max(usual_band_bytes, span / most_band_passes));
}

}  // namespace tensorctl
