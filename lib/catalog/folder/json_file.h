// JSON files such as a model's config, as trees of values. They are read as Python's json reads them.
#pragma once

#include <string>

#include "io/location.h"
#include "tensorctl/limits.h"
#include "tensorctl/value.h"

namespace tensorctl {

inline constexpr std::string_view config_name = "config.json";

/// An object is a Map with text keys, in order. Takes a byte order mark, NaN and Infinity.
/// Throws Error: corrupt, limit, not_found, io.
[[nodiscard]] Value read_json_file(const Location& file, const Limits& limits);

/// Nothing unless all of `json` is one value.
[[nodiscard]] std::optional<Value> parse_json_value(std::string_view json);

/// Builds no tree, and also takes a value on each line. Throws as read_json_file() does.
void require_json_parses(const Location& file, const Limits& limits);

/// With two spaces for each level and a newline at the end, as transformers writes it.
[[nodiscard]] std::string json_file_text(const Value& tree);

/// The text under a key of a map. Empty for anything else.
[[nodiscard]] std::string text_under(const Value* tree, std::string_view key);

}  // namespace tensorctl
