// Values of metadata and attributes that must go back to their format exactly as they came.
#pragma once

#include <string>
#include <string_view>

#include "tensorctl/value.h"

namespace tensorctl {

/// The exact types of root keys by which a tree of any format carries entries that were added to it.
namespace added {
/// The entry came from the Python package's `metadata=` or from a setting, and is no part of the saved object.
inline constexpr std::string_view attached = "tensorctl.metadata";
/// Beside such keys, the key of a saved object that is not a map itself.
inline constexpr std::string_view root = "tensorctl.root";
/// The attached key under which a manager records the step of a run.
inline constexpr std::string_view step_record = "tensorctl.run";
}  // namespace added

[[nodiscard]] Value typed(Value value, std::string_view exact_type);

/// Text if it is UTF-8, else a Blob.
[[nodiscard]] Value text_or_blob(std::string bytes);
/// The bytes of text or of a Blob, else null.
[[nodiscard]] const std::string* find_bytes(const Value& value);

/// There and back, every bit is kept, even of a signalling NaN.
[[nodiscard]] Value f32_value(float number);
[[nodiscard]] float f32_of(double number);

}  // namespace tensorctl
