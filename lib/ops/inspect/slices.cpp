// Parses a slice, and holds it against a shape.
#include "ops/inspect/slices.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

#include "core/fail.h"
#include "core/values/outer_spaces.h"

namespace tensorctl {
namespace {

/// Spaces may stand around the parts. One inside a number stays, so that "1 2" is not read as 12.
std::vector<std::string_view> split_at(std::string_view whole, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= whole.size();) {
    const std::size_t end = std::min(whole.find(separator, start), whole.size());
    parts.push_back(without_outer_spaces(whole.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

[[noreturn]] void fail_slice(std::string_view part) {
  fail(ErrorCode::invalid_argument, "{} is not an index or a range; a slice looks like 0:4,:8 or -1,::2", quote(part));
}

AxisSlice parse_axis(std::string_view part, std::int64_t size, std::size_t axis) {
  const std::vector<std::string_view> fields = split_at(part, ':');
  const auto number = [&](std::size_t field) -> std::optional<std::int64_t> {
    if (field >= fields.size() || fields[field].empty()) return std::nullopt;
    std::int64_t value = 0;
    const char* end = fields[field].data() + fields[field].size();
    const auto [stop, error] = std::from_chars(fields[field].data(), end, value);
    if (error != std::errc() || stop != end || value == INT64_MIN) fail_slice(part);
    return value;
  };
  const std::int64_t step = number(2).value_or(1);
  if (part.empty() || fields.size() > 3 || step == 0) fail_slice(part);
  if (fields.size() == 1) {
    const std::int64_t index = number(0).value_or(0);
    if (index < -size || index >= size)
      fail(ErrorCode::invalid_argument, "the index {} is outside axis {}, which has the size {}", index, axis, size);
    return {index < 0 ? index + size : index, 1, 1, true};
  }
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = size + lowest;
  const auto bound = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + size : *given, lowest, highest) : otherwise;
  };
  const std::int64_t start = bound(number(0), step > 0 ? lowest : highest);
  const std::int64_t stop = bound(number(1), step > 0 ? highest : lowest);
  const std::int64_t distance = step > 0 ? stop - start : start - stop;
  return {start, step, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0};
}

}  // namespace

std::vector<AxisSlice> parse_slices(std::string_view slices, const Shape& shape) {
  std::string_view compact = without_outer_spaces(slices);
  if (compact.starts_with('[') && compact.ends_with(']')) compact = compact.substr(1, compact.size() - 2);
  std::vector<std::string_view> parts = split_at(compact, ',');
  if (parts.back().empty()) parts.pop_back();

  auto rest = std::find(parts.begin(), parts.end(), "...");
  if (rest != parts.end()) rest = parts.erase(rest);
  if (parts.size() > shape.size()) {
    fail(ErrorCode::invalid_argument, "the slice {} has more axes than the shape {}", quote(slices), shape_text(shape));
  }
  parts.insert(rest, shape.size() - parts.size(), ":");
  std::vector<AxisSlice> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) axes.push_back(parse_axis(parts[axis], shape[axis], axis));
  return axes;
}

}  // namespace tensorctl
