// MessagePack, a token at a time, so that a payload can be passed over without being read.
#pragma once

#include "pipeline/cursor.h"
#include "tensorctl/value.h"

namespace tensorctl::msgpack {

struct Token {
  enum class Kind : std::uint8_t { scalar, text, bytes, array, map, extension };
  Kind kind = Kind::scalar;
  /// The bytes that follow, the items of an array, or the entries of a map.
  std::uint64_t size = 0;
  /// Nil, a bool or a number.
  Value scalar{};
  std::uint8_t extension_type = 0;
};

/// Leaves the cursor, which must read big-endian numbers, at what the token holds. Throws Error: corrupt.
[[nodiscard]] Token read_token(Cursor& cursor);

/// True if `head` starts with a map whose first key is text.
[[nodiscard]] bool starts_as_map_of_names(std::string_view head);

}  // namespace tensorctl::msgpack
