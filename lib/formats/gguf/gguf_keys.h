// The types of the keys that GGUF defines. llama.cpp refuses a model in which one has another type.
#pragma once

#include <string_view>

#include "tensorctl/value.h"

namespace tensorctl::gguf {

/// As parse_typed_text() names it. Empty for a key that holds text, and for one that GGUF does not define.
/// `architecture` is the model's, with which the keys of its hyperparameters start.
[[nodiscard]] std::string_view defined_type(std::string_view key, std::string_view architecture);

/// Empty where the metadata names none.
[[nodiscard]] std::string architecture_of(const Value& metadata);

}  // namespace tensorctl::gguf
