// Repairs the checksums that are checked whatever the options say, so that a changed input reaches the code behind
// them.
#pragma once

#include <cstring>
#include <string>

#include "codec/checksum.h"
#include "codec/crc32c.h"
#include "containers/protobuf/wire_file.h"
#include "core/checked.h"
#include "native/framing.h"

namespace tensorctl::fuzz {

inline std::string resealed_native(std::string file) {
  using namespace native;
  if (file.size() < header_size + trailer_size) return file;
  const std::size_t end = file.size() - trailer_size;
  const auto offset = load_unaligned<std::uint64_t>(&as_bytes(file)[end + 2]);
  const std::size_t old_prefix =
      field_prefix(FileField::manifest, load_unaligned<std::uint64_t>(&as_bytes(file)[end + 10])).size();
  if (offset > end || offset < header_size + old_prefix) return file;
  const std::string manifest = file.substr(offset, end - offset);
  file.resize(offset - old_prefix);
  file.replace(0, header_size, encode_header(format_version));
  file += field_prefix(FileField::manifest, manifest.size());
  return file + manifest + encode_trailer({file.size(), manifest.size(), checksum(as_bytes(manifest), format_version)});
}

inline std::string resealed_set_index(std::string file) {
  if (file.size() < 9) return file;
  file.resize(file.size() - 9);
  const std::uint64_t sum = checksum(as_bytes(file));
  append_little_endian(file += '\x79', sum);
  return file;
}

/// Takes a handle, repairs the CRC of the block that it points to, and returns the block.
inline std::string reseal_block(std::string& file, std::string_view& handle) {
  const std::uint64_t offset = take_varint(handle).value_or(UINT64_MAX);
  const std::uint64_t size = take_varint(handle).value_or(UINT64_MAX);
  if (size > file.size() || !fits_within(offset, size + 5, file.size())) return {};
  const std::uint32_t crc = tensorflow::masked(tensorflow::crc32c(as_bytes(file).subspan(offset, size + 1)));
  std::memcpy(&file[offset + size + 1], &crc, sizeof crc);
  return file.substr(offset, size);
}

inline std::string resealed_bundle_index(std::string file) {
  constexpr std::size_t footer_size = 48;
  if (file.size() < footer_size || !file.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb")) return file;
  const std::string footer = file.substr(file.size() - footer_size);
  std::string_view handles = footer;
  reseal_block(file, handles);
  const std::string index = reseal_block(file, handles);
  // The last eight bytes are the restart list of a block with one entry.
  for (std::string_view rest = index; rest.size() > 8 && take_varint(rest);) {
    const std::uint64_t key_size = take_varint(rest).value_or(UINT64_MAX);
    const std::uint64_t handle_size = take_varint(rest).value_or(UINT64_MAX);
    if (!fits_within(key_size, handle_size, rest.size())) break;
    std::string_view handle = rest.substr(key_size, handle_size);
    reseal_block(file, handle);
    rest.remove_prefix(key_size + handle_size);
  }
  return file;
}

inline std::string resealed_tar(std::string file) {
  constexpr std::size_t block_bytes = 512;
  for (std::size_t start = 0; start + block_bytes <= file.size(); start += block_bytes) {
    if (file.compare(start + 257, 5, "ustar") != 0) continue;
    unsigned sum = 0;
    file.replace(start + 148, 8, 8, ' ');
    for (std::size_t index = 0; index < block_bytes; ++index) sum += static_cast<unsigned char>(file[start + index]);
    file.replace(start + 148, 6, text("{:06o}", sum));
  }
  return file;
}

}  // namespace tensorctl::fuzz
