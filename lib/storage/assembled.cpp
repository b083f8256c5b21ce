// A storage that is put together from boxes, such as the pieces of several ranks.
#include <algorithm>

#include "core/buffer.h"
#include "core/checked.h"
#include "numeric/strided_copy.h"
#include "storage/unit_storage.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

bool intersect(const Box& left, const Box& right) {
  for (std::size_t axis = 0; axis < left.shape.size(); ++axis) {
    if (left.start[axis] >= right.start[axis] + right.shape[axis] ||
        right.start[axis] >= left.start[axis] + left.shape[axis])
      return false;
  }
  return true;
}

/// Boxes that lie inside, do not overlap and add up to the whole leave no gap.
void check_cover(DType dtype, const Shape& shape, std::vector<Box>& boxes) {
  std::uint64_t covered = 0;
  for (const Box& box : boxes) {
    validate({.dtype = dtype,
              .shape = box.shape,
              .storage = box.content,
              .placement = std::make_shared<Placement>(Placement{shape, box.start})},
             no_limits);
    covered = checked_add(covered, element_count(box.shape));
  }
  std::erase_if(boxes, [](const Box& box) { return element_count(box.shape) == 0; });
  std::sort(boxes.begin(), boxes.end(), [](const Box& left, const Box& right) { return left.start < right.start; });
  for (auto box = boxes.begin(); box != boxes.end(); ++box) {
    for (auto other = box + 1;
         other != boxes.end() && (shape.empty() || other->start[0] < box->start[0] + box->shape[0]); ++other) {
      if (intersect(*box, *other))
        fail(ErrorCode::corrupt, "its pieces at {} and {} overlap", shape_text(box->start), shape_text(other->start));
    }
  }
  if (covered != element_count(shape)) {
    fail(ErrorCode::corrupt, "there is a gap: its pieces hold {} of {} elements (an incomplete save?)", covered,
         element_count(shape));
  }
}

class AssembledStorage final : public UnitStorage {
 public:
  AssembledStorage(DType dtype, Shape shape, std::vector<Box> boxes)
      : UnitStorage(boxes.front().content, byte_size(dtype, shape), info(dtype).block_bytes),
        shape_(std::move(shape)),
        strides_(row_major_strides(shape_)),
        boxes_(std::move(boxes)) {}

  [[nodiscard]] bool is_sequential() const override {
    return std::any_of(boxes_.begin(), boxes_.end(), [](const Box& box) { return box.content->is_sequential(); });
  }

  void confirm_reads() const override {
    for (const Box& box : boxes_) box.content->confirm_reads();
  }

  void release_caches() const override {
    for (const Box& box : boxes_) box.content->release_caches();
  }

  /// By whole rows, of which each box has one run.
  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    if (shape_.empty() || byte_size == 0) return;
    const std::uint64_t row_bytes = static_cast<std::uint64_t>(strides_.front()) * unit_bytes();
    const auto first_row = static_cast<std::int64_t>(offset / row_bytes);
    const auto end_row = static_cast<std::int64_t>((offset + byte_size - 1) / row_bytes + 1);
    for (const Box& box : boxes_) {
      const std::int64_t begin = std::max<std::int64_t>(first_row - box.start.front(), 0);
      const std::int64_t end = std::min(end_row - box.start.front(), box.shape.front());
      if (begin >= end) continue;
      const std::uint64_t own_row_bytes = box.content->size() / static_cast<std::uint64_t>(box.shape.front());
      box.content->will_read(static_cast<std::uint64_t>(begin) * own_row_bytes,
                             static_cast<std::uint64_t>(end - begin) * own_row_bytes);
    }
  }

 private:
  /// Cuts the range into slabs: runs along one axis, whole in the axes after it and single in those before it.
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    auto position = static_cast<std::int64_t>(first_unit);
    while (!into.empty()) {
      const auto wanted = static_cast<std::int64_t>(into.size() / unit_bytes());
      std::size_t axis = 0;
      while (position % strides_[axis] != 0 || wanted < strides_[axis]) ++axis;
      Box slab{nullptr, Shape(shape_.size()), shape_};
      for (std::size_t outer = 0; outer <= axis; ++outer) {
        slab.start[outer] = position / strides_[outer] % shape_[outer];
        slab.shape[outer] = outer < axis ? 1 : std::min(wanted / strides_[axis], shape_[axis] - slab.start[axis]);
      }
      for (const Box& box : boxes_) {
        if (intersect(box, slab)) copy_intersection(box, slab, into.data());
      }
      position += slab.shape[axis] * strides_[axis];
      into = into.subspan(static_cast<std::size_t>(slab.shape[axis] * strides_[axis]) * unit_bytes());
    }
  }

  /// What a box shares with a slab is always contiguous in the box.
  void copy_intersection(const Box& box, const Box& slab, std::byte* to) const {
    const auto width = static_cast<std::int64_t>(unit_bytes());
    const Shape box_strides = row_major_strides(box.shape);
    std::vector<Axis> axes;
    std::int64_t from = 0;
    std::int64_t bytes = width;
    bool is_contiguous_in_slab = true;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      const std::int64_t begin = std::max(box.start[axis], slab.start[axis]);
      const std::int64_t size =
          std::min(box.start[axis] + box.shape[axis], slab.start[axis] + slab.shape[axis]) - begin;
      axes.push_back({size, box_strides[axis] * width, strides_[axis] * width});
      from += (begin - box.start[axis]) * axes.back().from_stride;
      to += (begin - slab.start[axis]) * axes.back().to_stride;
      is_contiguous_in_slab = is_contiguous_in_slab && (bytes == width || size == shape_[axis]);
      bytes *= size;
    }
    const auto offset = static_cast<std::uint64_t>(from);
    if (is_contiguous_in_slab) return box.content->read(offset, {to, static_cast<std::size_t>(bytes)});
    Scratch scratch;
    copy_strided(scratch.fetch(*box.content, offset, static_cast<std::uint64_t>(bytes)).data(), to, std::move(axes),
                 unit_bytes());
  }

  Shape shape_;
  Shape strides_;
  std::vector<Box> boxes_;
};

}  // namespace

StoragePtr assembled(DType dtype, const Shape& shape, std::vector<Box> boxes) {
  try {
    check_cover(dtype, shape, boxes);
  } catch (const Error& error) {
    // The boxes have no names, and the caller adds that of the whole tensor.
    throw Error(error.code(), error.detail(), error.error_number());
  }
  if (boxes.empty()) return nullptr;
  if (boxes.size() == 1) return slice_storage(boxes.front().content, 0, byte_size(dtype, shape));
  if (!info(dtype).is_addressable()) fail(ErrorCode::unsupported, "a {} tensor cannot be in pieces", to_string(dtype));
  return std::make_shared<AssembledStorage>(dtype, shape, std::move(boxes));
}

}  // namespace tensorctl
