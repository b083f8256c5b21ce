// Metadata for formats that hold only pairs of strings.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/loss.h"

namespace tensorctl {

/// What a flat list of text pairs can keep of a metadata tree.
struct TextMetadata {
  std::vector<std::pair<std::string, std::string>> entries;
  std::optional<Loss> loss;
};

/// JSON needs UTF-8 and distinct keys. Protobuf takes any bytes, and a key more than once.
enum class TextRules : std::uint8_t { json, protobuf };

[[nodiscard]] TextMetadata text_metadata(const Value& metadata, std::string_view format, TextRules rules);

/// For a format that holds no metadata: adds a loss if there is any.
void check_no_metadata(const Value& metadata, std::string_view format, std::vector<Loss>& losses);

}  // namespace tensorctl
