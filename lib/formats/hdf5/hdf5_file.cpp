// Finds and reads the superblock, and checks each block that is read.
#include "formats/hdf5/hdf5_file.h"

#include <bit>

#include "core/storages.h"
#include "formats/hdf5/hdf5_checksums.h"

namespace tensorctl::hdf5 {
namespace {

std::uint64_t superblock_of(const Storage& file) {
  const std::optional<std::uint64_t> offset = find_superblock(file);
  if (!offset) fail(ErrorCode::corrupt, "it is no HDF5 file, or its start is damaged");
  return *offset;
}

}  // namespace

std::optional<std::uint64_t> find_superblock(const Storage& file) {
  constexpr std::uint64_t smallest_user_block = 512;
  for (std::uint64_t offset = 0; fits_within(offset, signature.size(), file.size());
       offset = std::max(2 * offset, smallest_user_block)) {
    if (read_string(file, offset, signature.size()) == signature) return offset;
  }
  return std::nullopt;
}

void fail_damaged(std::string_view what) { fail(ErrorCode::corrupt, "an HDF5 {} is damaged", what); }

std::uint64_t width_for(std::uint64_t largest) {
  return static_cast<std::uint64_t>(std::bit_width(largest | 1) - 1) / 8 + 1;
}

std::string_view Fields::take(std::uint64_t byte_size) {
  if (byte_size > rest_.size()) fail_damaged("structure");
  const std::string_view taken = rest_.substr(0, byte_size);
  rest_.remove_prefix(byte_size);
  return taken;
}

std::uint64_t Fields::number(std::uint64_t width) {
  std::uint64_t value = 0;
  if (width > sizeof value) fail_damaged("structure");
  take(width).copy(reinterpret_cast<char*>(&value), width);
  return value;
}

std::string_view Fields::name() {
  const std::string_view found = take(rest_.find('\0'));
  take(1);
  return found;
}

File::File(const Input& input)
    : input_(input),
      base_(superblock_of(*input.file)),
      bytes_(slice_storage(input.file, base_, input.file->size() - base_)),
      pages_(bytes_, input.options.limits) {
  constexpr std::uint8_t open_for_writing = 1;
  const auto version = pages_.number<std::uint8_t>(signature.size(), "the superblock");
  if (version > 3) fail(ErrorCode::unsupported, "version {} of HDF5's superblock is unknown to this reader", version);
  const bool is_old = version < 2;
  const auto sizes = pages_.number<std::uint16_t>(is_old ? 13 : 9, "the superblock");
  if (sizes != 0x0808) fail(ErrorCode::unsupported, "only HDF5 files with addresses and lengths of 8 bytes are read");

  const std::uint64_t addresses_at = is_old ? 24U + 4U * version : 12U;
  const std::string block =
      is_old ? read(0, addresses_at + 6 * address_bytes) : read_checked(0, addresses_at + 4 * address_bytes, signature);
  was_left_open_ = version == 3 && (Fields(block).skip(11).byte() & open_for_writing) != 0;
  Fields fields(block);
  const std::uint64_t stated_base = fields.skip(addresses_at).address();
  // A user block may have been put in front later.
  const std::uint64_t stated_end = fields.skip(address_bytes).address();
  if (stated_end < stated_base) fail_damaged("superblock");
  end_ = checked_add(stated_end - stated_base, base_);
  if (is_old && fields.address() != no_address)
    fail(ErrorCode::unsupported, "this HDF5 file was written by a driver that splits it into several files");
  root_ = fields.skip(is_old ? address_bytes : 0).address();
  if (end_ > input.file->size() && !input.options.salvage)
    fail_cut_off("it is cut off: its HDF5 content", end_, input.file->size());
}

std::string File::read(Address address, std::uint64_t byte_size) {
  return pages_.read(address, byte_size, "an HDF5 structure");
}

std::string File::read_marked(Address address, std::uint64_t byte_size, std::string_view mark) {
  std::string block = read(address, byte_size);
  if (!block.starts_with(mark))
    fail(ErrorCode::corrupt, "the HDF5 {} block at address {} is damaged", printable(mark), address);
  return block;
}

std::string File::read_checked(Address address, std::uint64_t byte_size, std::string_view mark) {
  std::string block = read_marked(address, checked_add(byte_size, checksum_bytes), mark);
  const std::uint64_t stored = Fields(block).skip(byte_size).number(checksum_bytes);
  block.resize(byte_size);
  require_checksum(block, stored, text("block at address {}", address));
  return block;
}

void File::require_checksum(std::string_view covered, std::uint64_t stored, std::string_view what) const {
  if (input_.options.verify && lookup3(as_bytes(covered)) != stored)
    fail(ErrorCode::corrupt, "checksum mismatch in the HDF5 {} (damaged on disk or in transfer?)", what);
}

StoragePtr File::range(Address address, std::uint64_t byte_size) {
  return pages_.range(address, byte_size, "its data");
}

}  // namespace tensorctl::hdf5
