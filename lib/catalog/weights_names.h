// What the name of a file says about it, by the conventions of all formats together.
#pragma once

#include "formats/kit/file_names.h"

namespace tensorctl {

[[nodiscard]] NameKind kind_of_name(std::string_view name);

/// By the ending alone, so that a later part counts as what the whole is.
[[nodiscard]] NameKind kind_of_ending(std::string_view name);

/// True for weights in any format, known to us or not, and for their indexes.
[[nodiscard]] bool is_weights_name(std::string_view name);

/// True for "model.safetensors.index.json", and for that of a variant, "model.safetensors.index.fp16.json".
[[nodiscard]] bool is_index_name(std::string_view name);

/// The name of the set that a file belongs to: "model.safetensors" for that file, its shards and their index.
/// A variant is a set of its own, such as "model.fp16.safetensors".
[[nodiscard]] std::string whole_name(std::string_view name);

/// "model.gguf" for "model.gguf.part1of2": the name of a file that was cut by bytes, for an upload.
[[nodiscard]] std::optional<std::string_view> find_uncut_name(std::string_view name);

}  // namespace tensorctl
