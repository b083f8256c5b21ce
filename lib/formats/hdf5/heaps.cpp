// Reads a heap whole, since all that is in one is wanted.
#include "formats/hdf5/heaps.h"

#include <bit>

#include "formats/hdf5/btrees.h"

namespace tensorctl::hdf5 {
namespace {

/// A mark, a version and the address of the heap's header. The block's offset in the heap follows.
constexpr std::uint64_t block_prefix_bytes = 13;

}  // namespace

FractalHeap::FractalHeap(File& file, Address header) : file_(file) {
  constexpr std::uint64_t header_bytes = 142;
  constexpr std::uint8_t checksummed_blocks = 2;
  const std::string start = file.read_marked(header, 9, "FRHP");
  if (Fields(start).skip(7).number(2) != 0) fail(ErrorCode::unsupported, "a compressed HDF5 heap is not read");
  const std::string block = file.read_checked(header, header_bytes, "FRHP");
  has_checksums_ = (Fields(block).skip(9).byte() & checksummed_blocks) != 0;
  huge_objects_ = Fields(block).skip(22).address();
  Fields table = Fields(block).skip(110);
  width_ = table.number(2);
  first_block_bytes_ = table.number(8);
  largest_block_bytes_ = table.number(8);
  offset_bytes_ = divide_rounding_up(table.number(2), 8);
  const Address root = table.skip(2).address();
  const std::uint64_t rows = table.number(2);
  if (!std::has_single_bit(width_) || !std::has_single_bit(first_block_bytes_) ||
      largest_block_bytes_ < first_block_bytes_)
    fail_damaged("heap");
  if (root != no_address) rows == 0 ? add_block(root, 0, first_block_bytes_) : add_table(root, 0, rows);
}

void FractalHeap::add_block(Address address, std::uint64_t heap_offset, std::uint64_t byte_size) {
  std::string block = file_.read_marked(address, byte_size, "FHDB");
  if (has_checksums_) {
    // It covers the whole block, with zeros in its own place.
    const std::uint64_t checksum_at = block_prefix_bytes + offset_bytes_;
    const std::uint64_t stored = Fields(block).skip(checksum_at).number(checksum_bytes);
    file_.require_checksum(block.replace(checksum_at, checksum_bytes, checksum_bytes, '\0'), stored, "heap");
  }
  file_.charge(sizeof(std::string) * 2);
  blocks_.emplace(heap_offset, std::move(block));
}

/// Two rows have blocks of the first size, and then it doubles. A block above the largest size is a table again.
void FractalHeap::add_table(Address address, std::uint64_t heap_offset, std::uint64_t rows) {
  const std::uint64_t entries_at = block_prefix_bytes + offset_bytes_;
  const std::string block = file_.read_checked(address, entries_at + rows * width_ * address_bytes, "FHIB");
  Fields entries = Fields(block).skip(entries_at);
  std::uint64_t byte_size = first_block_bytes_;
  for (std::uint64_t row = 0; row < rows; ++row) {
    if (row > 1) byte_size = checked_mul(byte_size, 2);
    for (std::uint64_t column = 0; column < width_; ++column, heap_offset = checked_add(heap_offset, byte_size)) {
      const Address child = entries.address();
      if (child == no_address) continue;
      if (byte_size <= largest_block_bytes_) {
        add_block(child, heap_offset, byte_size);
      } else {
        add_table(child, heap_offset,
                  static_cast<std::uint64_t>(std::bit_width(byte_size / first_block_bytes_ / width_)));
      }
    }
  }
}

std::string FractalHeap::read_huge(std::uint64_t key) {
  std::optional<std::string> found;
  walk_btree(file_, huge_objects_, [&](Fields record) {
    const Address address = record.address();
    const std::uint64_t length = record.number(8);
    if (record.number(8) == key) found = file_.read(address, length);
  });
  if (!found) fail_damaged("heap");
  return std::move(*found);
}

std::string FractalHeap::read(std::string_view id) {
  enum IdKind : std::uint8_t { managed = 0, huge = 1, tiny = 2 };
  Fields fields(id);
  const std::uint8_t first = fields.byte();
  if (first >> 4 == tiny) return std::string(fields.take((first & 0xfU) + 1));
  if (first >> 4 == huge) return read_huge(fields.number(fields.rest().size()));
  const std::uint64_t offset = fields.number(offset_bytes_);
  const std::uint64_t length = fields.number(fields.rest().size());
  const auto next = blocks_.upper_bound(offset);
  if (first >> 4 != managed || next == blocks_.begin()) fail_damaged("heap");
  const auto& [start, block] = *std::prev(next);
  const std::string_view object = Fields(block).skip(offset - start).take(length);
  file_.charge(object.size());
  return std::string(object);
}

std::string GlobalHeaps::read(Fields element) {
  constexpr std::uint64_t head_bytes = 16;
  const std::uint64_t length = element.number(4);
  const Address address = element.address();
  if (length == 0) return {};
  if (!collections_.contains(address)) {
    const std::string head = file_.read_marked(address, head_bytes, "GCOL");
    const std::string block = file_.read(address, Fields(head).skip(8).number(8));
    auto& objects = collections_[address];
    for (Fields fields = Fields(block).skip(head_bytes); fields.rest().size() >= head_bytes;) {
      // Index 0 is the free space at the end.
      const std::uint64_t index = fields.number(2);
      if (index == 0) break;
      const std::uint64_t size = fields.skip(6).number(8);
      objects.emplace(index, fields.take(size));
      fields.skip(std::min<std::uint64_t>(gap_to_multiple(size, 8), fields.rest().size()));
    }
  }
  const auto& objects = collections_.at(address);
  const auto object = objects.find(element.number(4));
  if (object == objects.end() || object->second.size() < length) fail_damaged("string");
  file_.charge(length);
  return object->second.substr(0, length);
}

}  // namespace tensorctl::hdf5
