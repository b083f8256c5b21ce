// Encodes the header, the field prefixes and the trailer.
#include "native/framing.h"

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "core/checked.h"

namespace tensorctl::native {
namespace {

constexpr int length_delimited = 2;
constexpr int fixed32 = 5;

char tag(FileField field, int wire_type) { return static_cast<char>(static_cast<int>(field) << 3 | wire_type); }

}  // namespace

std::string encode_header(std::uint32_t version) {
  std::string header = field_prefix(FileField::signature, magic.size());
  header += magic;
  header += tag(FileField::version, fixed32);
  append_little_endian(header, version);
  return header;
}

std::string encode_trailer(const Trailer& trailer) {
  std::string bytes = field_prefix(FileField::trailer, trailer_size - 2);
  append_little_endian(bytes, trailer.manifest_offset);
  append_little_endian(bytes, trailer.manifest_size);
  append_little_endian(bytes, trailer.checksum);
  return bytes += magic;
}

std::string field_prefix(FileField field, std::uint64_t byte_size) {
  std::string prefix(1, tag(field, length_delimited));
  protozero::add_varint_to_buffer(&prefix, byte_size);
  return prefix;
}

std::string encode_padding(std::uint64_t gap) {
  if (gap == 0) return {};
  // One field takes 129 bytes with 127 zeros, and 131 with 128.
  if (gap == 130) return encode_padding(2) + encode_padding(128);
  const std::uint64_t zeros = gap - (gap < 130 ? 2 : 3);
  return field_prefix(FileField::padding, zeros).append(zeros, '\0');
}

std::string aligned_data_prefix(std::uint64_t position, std::uint64_t byte_size, std::uint64_t alignment) {
  const std::string prefix = field_prefix(FileField::data, byte_size);
  const std::uint64_t gap = gap_to_multiple(position + prefix.size(), alignment);
  return encode_padding(gap == 1 ? gap + alignment : gap) + prefix;
}

}  // namespace tensorctl::native
