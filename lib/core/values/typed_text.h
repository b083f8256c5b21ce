// Text that stands for a value of a named type: "u8" to "u64", "i8" to "i64", "f32", "f64", "bool", "string", or one of
// these with "[]" for a list.
#pragma once

#include <optional>
#include <string_view>

#include "tensorctl/value.h"

namespace tensorctl {

[[nodiscard]] bool is_value_type_name(std::string_view type);

/// The value, with `type` as its exact type where that says more than its data. A list is its items with commas
/// between them, in brackets or not. Nothing if the text is no such value, or is out of the type's range.
[[nodiscard]] std::optional<Value> parse_typed_text(std::string_view written, std::string_view type);

}  // namespace tensorctl
