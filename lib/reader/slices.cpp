// Turns a slice into a strided view of the stored elements, or of the bytes of their blocks.
#include "reader/slices.h"

#include "core/fail.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl::embedded {
namespace {

/// For a dense tensor of an addressable dtype.
StoragePtr gather_box(Tensor view, std::span<const RowRange> box) {
  if (view.strides.empty()) view.strides = row_major_strides(view.shape);
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    // Unsigned, so that a negative stride wraps back into the storage.
    view.byte_offset += box[axis].begin * static_cast<std::uint64_t>(view.strides[axis]) * info(view.dtype).block_bytes;
  }
  view.shape = shape_of(box);
  return sign_flipped(gathered(view), view.dtype, view.conjugate, view.negate);
}

Tensor dense_tensor(DType dtype, Shape shape, StoragePtr content) {
  return {.dtype = dtype, .shape = std::move(shape), .storage = std::move(content)};
}

}  // namespace

std::vector<RowRange> box_to_read(const Shape& shape, const ReadOptions& options) {
  if (!options.rows && options.slices.empty()) return {};
  if (shape.empty()) fail(ErrorCode::invalid_argument, "a scalar has no rows");
  constexpr RowRange uncut{UINT64_MAX, 0};
  std::vector<RowRange> box(shape.size(), uncut);
  const auto cut = [&](const AxisRange& range) {
    const std::int64_t rank = std::ssize(shape);
    if (range.axis >= rank || range.axis < -rank)
      fail(ErrorCode::invalid_argument, "the shape {} has no axis {}", shape_text(shape), range.axis);
    const auto axis = static_cast<std::size_t>(range.axis < 0 ? range.axis + rank : range.axis);
    if (box[axis].begin != uncut.begin) fail(ErrorCode::invalid_argument, "axis {} is sliced twice", axis);
    if (range.begin > range.end || range.end > static_cast<std::uint64_t>(shape[axis])) {
      fail(ErrorCode::invalid_argument, "the indices {} to {} of axis {} are outside the shape {}", range.begin,
           range.end, axis, shape_text(shape));
    }
    box[axis] = {range.begin, range.end};
  };
  if (options.rows) cut({0, options.rows->begin, options.rows->end});
  for (const AxisRange& range : options.slices) cut(range);

  bool cuts_only_rows = true;
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    const auto size = static_cast<std::uint64_t>(shape[axis]);
    if (box[axis].begin == uncut.begin) box[axis] = {0, size};
    if (axis != 0 && box[axis].end - box[axis].begin != size) cuts_only_rows = false;
  }
  if (cuts_only_rows) box.resize(1);
  return box;
}

Shape shape_of(std::span<const RowRange> box) {
  Shape shape;
  for (const RowRange range : box) shape.push_back(static_cast<std::int64_t>(range.end - range.begin));
  return shape;
}

StoragePtr content_in_box(const Tensor& tensor, std::vector<RowRange> box, DType dtype) {
  const DTypeInfo& type = info(tensor.dtype);
  if (type.kind == DTypeKind::string) fail(ErrorCode::unsupported, "strings cannot be sliced");
  const std::uint64_t count = element_count(shape_of(box));
  if (count == 0) return borrow_storage({});
  const auto as_asked = [&](StoragePtr values, std::uint64_t value_count) {
    return dtype == tensor.dtype ? values : converted(std::move(values), tensor.dtype, dtype, value_count);
  };
  if (type.is_addressable()) {
    return as_asked(
        gather_box(tensor.sparse ? dense_tensor(tensor.dtype, tensor.shape, content_of(tensor)) : tensor, box), count);
  }

  const auto width = static_cast<std::uint64_t>(tensor.shape.back());
  RowRange& columns = box.back();
  for (const std::uint64_t edge : {width, columns.begin, columns.end}) {
    if (edge % type.block_elements == 0) continue;
    if (dtype == tensor.dtype) {
      fail(ErrorCode::unsupported, "index {} of the last axis lies inside a block of {} {} values", edge,
           type.block_elements, type.name);
    }
    return gather_box(dense_tensor(dtype, tensor.shape, as_asked(content_of(tensor), tensor.element_count())), box);
  }
  const auto in_bytes = [&](std::uint64_t column) { return column / type.block_elements * type.block_bytes; };
  Tensor bytes = dense_tensor(DType::u8, tensor.shape, content_of(tensor));
  bytes.shape.back() = static_cast<std::int64_t>(in_bytes(width));
  columns = {in_bytes(columns.begin), in_bytes(columns.end)};
  return as_asked(gather_box(std::move(bytes), box), count);
}

}  // namespace tensorctl::embedded
