// The conventions by which the files of a model are named.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl {

inline constexpr std::string_view index_suffix = ".index.json";

[[nodiscard]] std::string lower_case(std::string_view ascii);
/// Also without a UTF-8 byte order mark.
[[nodiscard]] std::string_view without_leading_space(std::string_view content);

/// True if the extension is usual for a format that we read.
[[nodiscard]] bool has_readable_extension(std::string_view name);
/// True for the other formats that we read and that have an extension of their own.
[[nodiscard]] bool has_deployment_extension(std::string_view name);
/// For a TensorFlow data file, "model.ckpt.data-00000-of-00002", what comes before ".data".
[[nodiscard]] std::optional<std::string_view> find_bundle_prefix(std::string_view name);
/// True for weights that are reached through another file: external data, and all parts but the first.
[[nodiscard]] bool is_side_file_name(std::string_view name);
/// True for weights in any format, known to us or not, and for their indexes.
[[nodiscard]] bool is_weights_name(std::string_view name);

/// True for "model.safetensors.index.json", and for that of a variant, "model.safetensors.index.fp16.json".
[[nodiscard]] bool is_index_name(std::string_view name);
/// "model.gguf" for "model.gguf.part1of2": the name of a file that was cut by bytes, for an upload.
[[nodiscard]] std::optional<std::string_view> find_uncut_name(std::string_view name);
/// The number between `prefix` and `suffix`, where those three are the whole name.
[[nodiscard]] std::optional<std::uint32_t> find_number_between(std::string_view name, std::string_view prefix,
                                                               std::string_view suffix);

/// "model.safetensors" becomes "model-00002-of-00005.safetensors".
[[nodiscard]] std::string shard_name(const std::filesystem::path& whole, std::size_t number, std::size_t count);
/// The name of the set that a file belongs to: "model.safetensors" for that file, its shards and their index.
/// A variant is a set of its own, such as "model.fp16.safetensors".
[[nodiscard]] std::string whole_name(std::string_view name);

/// `folder / name`, for a name that came from a file. Symbolic links are followed, as the Hugging Face cache needs.
/// Throws Error (corrupt) if the name is absolute or climbs out of the folder. A ".." is taken out together with the
/// step before it, so it never follows a link.
[[nodiscard]] std::filesystem::path path_inside(const std::filesystem::path& folder, const std::string& name);

}  // namespace tensorctl
