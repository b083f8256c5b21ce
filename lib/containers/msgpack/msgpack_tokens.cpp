// The first byte of a token gives its kind, and either its value or the width of what follows.
#include "containers/msgpack/msgpack_tokens.h"

#include <bit>

#include "core/fail.h"

namespace tensorctl::msgpack {
namespace {

/// The first of each family. Its members differ in a width, which doubles, or in a size in their low bits.
enum Marker : std::uint8_t {
  // clang-format off
  short_map = 0x80, short_array = 0x90, short_text = 0xa0, nil = 0xc0, false_value = 0xc2, true_value = 0xc3,
  bytes8 = 0xc4, extension8 = 0xc7, float32 = 0xca, float64 = 0xcb, unsigned8 = 0xcc, signed8 = 0xd0,
  extension_of_1 = 0xd4, text8 = 0xd9, array16 = 0xdc, map16 = 0xde, short_negative = 0xe0,
  // clang-format on
};

}  // namespace

Token read_token(Cursor& cursor) {
  using enum Token::Kind;
  const std::uint64_t marker = cursor.number(1);
  const auto number = [&](Marker family, std::size_t least_width = 1) {
    return cursor.number(least_width << (marker - family));
  };
  const auto extension_of = [&](std::uint64_t size) {
    return Token{extension, size, {}, static_cast<std::uint8_t>(cursor.number(1))};
  };
  if (marker >= short_negative) return {.scalar = static_cast<std::int64_t>(marker) - 0x100};
  if (marker >= map16) return {map, number(map16, 2)};
  if (marker >= array16) return {array, number(array16, 2)};
  if (marker >= text8) return {Token::Kind::text, number(text8)};
  if (marker >= extension_of_1) return extension_of(std::uint64_t{1} << (marker - extension_of_1));
  if (marker >= signed8) {
    const unsigned unused = 64 - (8U << (marker - signed8));
    return {.scalar = static_cast<std::int64_t>(number(signed8) << unused) >> unused};
  }
  if (marker >= unsigned8) return {.scalar = number(unsigned8)};
  if (marker == float64) return {.scalar = std::bit_cast<double>(cursor.number(8))};
  if (marker == float32) return {.scalar = double{std::bit_cast<float>(static_cast<std::uint32_t>(cursor.number(4)))}};
  if (marker >= extension8) return extension_of(number(extension8));
  if (marker >= bytes8) return {bytes, number(bytes8)};
  if (marker >= false_value) return {.scalar = marker == true_value};
  if (marker > nil) fail(ErrorCode::corrupt, "the msgpack data is damaged at byte {}", cursor.position() - 1);
  if (marker == nil) return {};
  if (marker >= short_text) return {Token::Kind::text, marker - short_text};
  if (marker >= short_array) return {array, marker - short_array};
  if (marker >= short_map) return {map, marker - short_map};
  return {.scalar = marker};
}

bool starts_as_map_of_names(std::string_view head) {
  const auto at = [&](std::size_t index) { return index < head.size() ? static_cast<std::uint8_t>(head[index]) : 0; };
  if (at(0) != map16 && at(0) != map16 + 1 && (at(0) <= short_map || at(0) >= short_array)) return false;
  const int key = at(at(0) == map16 ? 3 : at(0) == map16 + 1 ? 5 : 1);
  return (key >= short_text && key < nil) || key == text8;
}

}  // namespace tensorctl::msgpack
