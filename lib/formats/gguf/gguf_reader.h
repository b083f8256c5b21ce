// Reading GGUF files.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::gguf {

[[nodiscard]] bool starts_as_gguf(const Input& input);

/// As open_ahead() in io/read_hints.h, which the embedded reader cannot link.
using OpenAhead = std::vector<StoragePtr> (*)(const Location& folder, std::span<const std::string> names);

/// As InputFormat::open. Any part of a split model stands for the whole. `open_ahead` may be null.
[[nodiscard]] Checkpoint read_model(const Input& input, OpenAhead open_ahead);

}  // namespace tensorctl::gguf
