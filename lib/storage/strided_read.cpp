// Splits a view into parts that each fit the window.
#include "storage/strided_read.h"

#include <algorithm>
#include <cstdlib>

#include "core/buffer.h"

namespace tensorctl {
namespace {

// A shorter gap is read along, since a source that works in chunks has to decode it anyway.
constexpr std::int64_t shortest_skipped_gap = 128 << 10;

bool is_one_run(const StridedBox& box) {
  std::int64_t run = box.element_bytes;
  for (auto axis = box.axes.rbegin(); axis != box.axes.rend(); ++axis) {
    if (axis->size != 1 && (axis->from_stride != run || axis->to_stride != run)) return false;
    run *= axis->size;
  }
  return true;
}

/// The axes of `box` before `depth` have the size 1, and the others are whole.
void cut_into_boxes(StridedBox box, std::size_t depth, std::size_t single_axes, std::int64_t begin, MutableBytes into,
                    const BoxReader& read) {
  Axis& axis = box.axes[depth];
  const std::int64_t origin = box.origin;
  while (!into.empty()) {
    box.origin = origin + begin / axis.to_stride * axis.from_stride;
    const std::int64_t within_row = begin % axis.to_stride;
    const auto wanted = static_cast<std::int64_t>(into.size());
    std::int64_t done = wanted / axis.to_stride * axis.to_stride;
    if (within_row == 0 && done != 0 && depth >= single_axes) {
      axis.size = wanted / axis.to_stride;
      read(box, into.data());
    } else {
      axis.size = 1;
      done = std::min(wanted, axis.to_stride - within_row);
      cut_into_boxes(box, depth + 1, single_axes, within_row, into.first(static_cast<std::size_t>(done)), read);
    }
    begin += done;
    into = into.subspan(static_cast<std::size_t>(done));
  }
}

}  // namespace

std::int64_t StridedBox::low() const {
  std::int64_t lowest = origin;
  for (const Axis& axis : axes) lowest += std::min<std::int64_t>(axis.from_stride, 0) * (axis.size - 1);
  return lowest;
}

std::int64_t StridedBox::span() const {
  std::int64_t distance = element_bytes;
  for (const Axis& axis : axes) distance += std::abs(axis.from_stride) * (axis.size - 1);
  return distance;
}

void for_each_box(const StridedBox& view, std::size_t single_axes, std::int64_t begin, MutableBytes into,
                  const BoxReader& read) {
  cut_into_boxes(view, 0, single_axes, begin, into, read);
}

void read_box(const Storage& source, StridedBox box, std::byte* to) {
  const std::int64_t low = box.low();
  const std::int64_t span = box.span();
  if (is_one_run(box)) return source.read(static_cast<std::uint64_t>(low), {to, static_cast<std::size_t>(span)});

  const auto step_of = [](const Axis& axis) { return axis.size == 1 ? 0 : std::abs(axis.from_stride); };
  Axis& outer = *std::max_element(box.axes.begin(), box.axes.end(),
                                  [&](const Axis& left, const Axis& right) { return step_of(left) < step_of(right); });
  const std::int64_t gap = step_of(outer) * outer.size - span;
  if (span <= strided_window_bytes && gap < shortest_skipped_gap) {
    Scratch scratch;
    const Bytes window = scratch.fetch(source, static_cast<std::uint64_t>(low), static_cast<std::uint64_t>(span));
    return copy_strided(window.data() + (box.origin - low), to, std::move(box.axes),
                        static_cast<std::size_t>(box.element_bytes));
  }
  const Axis uncut = outer;
  const std::int64_t half = uncut.size / 2;
  outer.size = half;
  read_box(source, box, to);
  outer.size = uncut.size - half;
  box.origin += half * uncut.from_stride;
  read_box(source, std::move(box), to + half * uncut.to_stride);
}

}  // namespace tensorctl
