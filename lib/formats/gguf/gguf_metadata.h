// From our metadata to GGUF's typed keys.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/gguf/gguf_types.h"
#include "tensorctl/checkpoint.h"
#include "tensorctl/loss.h"

namespace tensorctl::gguf {

struct EncodedKey {
  std::string name;
  /// The name, the type and the value, as they go into the file.
  std::string bytes;
};

/// What GGUF's flat, typed keys can keep of a metadata tree.
struct EncodedMetadata {
  std::vector<EncodedKey> keys;
  std::uint64_t alignment = default_alignment;
  std::optional<Loss> loss;
};

/// Throws Error (unsupported) for a value that does not fit its exact type, and for an alignment that is no number.
[[nodiscard]] EncodedMetadata encode_metadata(const Value& metadata);

[[nodiscard]] EncodedKey encode_key(std::string_view name, ValueType type, const Value& value);

void append_string(std::string& to, std::string_view string);

}  // namespace tensorctl::gguf
