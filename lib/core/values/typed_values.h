// Values of metadata and attributes that must go back to their format exactly as they came.
#pragma once

#include <string>
#include <string_view>

#include "tensorctl/value.h"

namespace tensorctl {

[[nodiscard]] Value typed(Value value, std::string_view exact_type);

/// Text if it is UTF-8, else a Blob.
[[nodiscard]] Value text_or_blob(std::string bytes);
/// The bytes of text or of a Blob, else null.
[[nodiscard]] const std::string* find_bytes(const Value& value);

/// There and back, every bit is kept, even of a signalling NaN.
[[nodiscard]] Value f32_value(float number);
[[nodiscard]] float f32_of(double number);

}  // namespace tensorctl
