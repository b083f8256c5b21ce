// Suggestions for mistyped names.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// ` (did you mean "x"?)` for the candidate that a mistyped or shortened word is nearest to. Empty if none is near.
[[nodiscard]] std::string suggestion(std::string_view word, std::span<const std::string_view> candidates);
/// Among the names of the tensors.
[[nodiscard]] std::string suggestion(std::string_view word, const Checkpoint& checkpoint);

/// As Checkpoint::at(), with a suggestion in the error, which names `file`.
[[nodiscard]] const Tensor& tensor_or_suggest(const Checkpoint& checkpoint, std::string_view name,
                                              std::string_view file);

/// The metadata value at a dotted path, without its tensors, or else the value of the model's config there.
[[nodiscard]] std::optional<Value> find_setting(const Checkpoint& checkpoint, const std::string& path);

}  // namespace tensorctl
