// The conventions for file names that several formats share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl {

/// What a name promises.
enum class NameKind : std::uint8_t {
  other,
  /// Weights that a folder may open as.
  weights,
  /// A model that was exported to be served. A folder opens as it only if it has no other weights.
  exported,
  /// Values that are reached through another file: external data, and all parts but the first.
  side_file,
  /// Weights by which no folder is named, in a format that we may or may not read.
  loose_weights,
};

inline constexpr std::string_view index_suffix = ".index.json";

/// Removes `prefix` and the digits after it from the end of `text`, if they are there.
bool take_trailing_number(std::string_view& text, std::string_view prefix);

/// Removes the last dot and what follows it, and returns them.
std::string_view take_extension(std::string_view& name);

/// The number between `prefix` and `suffix`, where those three are the whole name.
[[nodiscard]] std::optional<std::uint32_t> find_number_between(std::string_view name, std::string_view prefix,
                                                               std::string_view suffix);

/// "model.safetensors" becomes "model-00002-of-00005.safetensors".
[[nodiscard]] std::string shard_name(const std::filesystem::path& whole, std::size_t number, std::size_t count);

/// The reverse. Nothing for a name without such numbers.
[[nodiscard]] std::optional<std::string> find_unsharded_name(std::string_view name);

}  // namespace tensorctl
