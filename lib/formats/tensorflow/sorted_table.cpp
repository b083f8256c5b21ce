// Reads and writes the blocks of the table.
#include "formats/tensorflow/sorted_table.h"

#include <snappy-c.h>

#include <vector>

#include "codec/crc32c.h"
#include "containers/protobuf/wire_builder.h"
#include "containers/protobuf/wire_file.h"
#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl::tensorflow {
namespace {

constexpr std::uint64_t table_magic = 0xdb47'7524'8b80'fb57;
constexpr std::size_t footer_bytes = 48;
/// The compression type and the CRC.
constexpr std::size_t block_trailer_bytes = 5;
constexpr char raw_block = 0;
constexpr char snappy_block = 1;

[[noreturn]] void fail_table(std::string_view what) { fail(ErrorCode::corrupt, "malformed index: {}", what); }

std::uint64_t take_table_number(std::string_view& bytes) {
  const std::optional<std::uint64_t> number = take_varint(bytes);
  if (!number) fail_table("a number is cut off");
  return *number;
}

class TableReader {
 public:
  TableReader(const Storage& file, const Limits& limits) : file_(file), limits_(limits) {}

  Table read() {
    const std::string footer = read_string(file_, file_.size() - footer_bytes, footer_bytes);
    std::string_view handles = footer;
    // The metaindex is empty, and is read only to check it.
    block(handles);
    Table table;
    each_entry(block(handles), [&](const std::string& /*separator*/, std::string_view handle) {
      each_entry(block(handle), [&](const std::string& key, std::string_view value) {
        if (!table.empty() && key <= table.rbegin()->first) fail_table("its keys are repeated or out of order");
        check_limit(table.size(), limits_.max_tensors, "the number of tensors", "max_tensors");
        table.emplace_hint(table.end(), key, value);
      });
    });
    return table;
  }

 private:
  void count(std::uint64_t byte_size) {
    used_bytes_ = checked_add(used_bytes_, byte_size);
    check_limit(used_bytes_, limits_.max_index_bytes, "the size of the index", "max_index_bytes");
  }

  /// Takes a handle, and returns the block that it points to.
  std::string block(std::string_view& handle) {
    const std::uint64_t offset = take_table_number(handle);
    const std::uint64_t size = take_table_number(handle);
    if (!fits_within(offset, checked_add(size, block_trailer_bytes), file_.size()))
      fail_table("a block lies outside the file");
    count(size);
    std::string stored = read_string(file_, offset, size + block_trailer_bytes);
    const Bytes bytes = as_bytes(stored);
    if (masked(crc32c(bytes.first(size + 1))) != load_unaligned<std::uint32_t>(&bytes[size + 1])) {
      fail(ErrorCode::corrupt, "CRC checksum mismatch in the index block at byte {} (damaged on disk or in transfer?)",
           offset);
    }
    const char type = stored[size];
    stored.resize(size);
    if (type == raw_block) return stored;
    std::size_t plain_size = 0;
    if (type != snappy_block || snappy_uncompressed_length(stored.data(), size, &plain_size) != SNAPPY_OK) {
      fail_table("a block has an unknown compression");
    }
    count(plain_size);
    std::string plain(plain_size, '\0');
    if (snappy_uncompress(stored.data(), size, plain.data(), &plain_size) != SNAPPY_OK)
      fail_table("a block does not decompress");
    return plain;
  }

  template <class Visit>
  void each_entry(const std::string& block, const Visit& visit) {
    if (block.size() < 4) fail_table("a block is too short");
    const std::uint64_t restart_bytes = 4 * (load_unaligned<std::uint32_t>(&as_bytes(block)[block.size() - 4]) + 1ULL);
    if (restart_bytes > block.size()) fail_table("a block is too short");
    std::string key;
    for (std::string_view rest(block.data(), block.size() - restart_bytes); !rest.empty();) {
      const std::uint64_t shared = take_table_number(rest);
      const std::uint64_t fresh = take_table_number(rest);
      const std::uint64_t value_size = take_table_number(rest);
      if (shared > key.size() || !fits_within(fresh, value_size, rest.size()))
        fail_table("an entry does not fit its block");
      count(shared);
      key.resize(shared);
      key += rest.substr(0, fresh);
      visit(key, rest.substr(fresh, value_size));
      rest.remove_prefix(fresh + value_size);
    }
  }

  const Storage& file_;
  const Limits& limits_;
  std::uint64_t used_bytes_ = 0;
};

/// Every entry has its whole key, and so is a place from which a search can start.
class BlockBuilder {
 public:
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  void add(std::string_view key, std::string_view value) {
    restarts_.push_back(static_cast<std::uint32_t>(entries_.size()));
    for (const std::size_t number : {std::size_t{0}, key.size(), value.size()}) append_varint(entries_, number);
    entries_.append(key).append(value);
  }

  /// Appends the block to the file, starts again, and returns the handle.
  std::string finish(std::string& file) {
    std::string block = std::exchange(entries_, {});
    if (restarts_.empty()) restarts_.push_back(0);
    for (const std::uint32_t restart : restarts_) append_little_endian(block, restart);
    append_little_endian(block, static_cast<std::uint32_t>(restarts_.size()));
    restarts_.clear();
    std::string handle;
    append_varint(handle, file.size());
    append_varint(handle, block.size());
    block += raw_block;
    append_little_endian(file += block, masked(crc32c(as_bytes(block))));
    return handle;
  }

 private:
  std::string entries_;
  std::vector<std::uint32_t> restarts_;
};

}  // namespace

bool ends_as_table(const Storage& file) {
  return file.size() >= footer_bytes &&
         load_unaligned<std::uint64_t>(as_bytes(read_string(file, file.size() - 8, 8)).data()) == table_magic;
}

Table read_table(const Storage& file, const Limits& limits) {
  if (!ends_as_table(file))
    fail(ErrorCode::corrupt, "the index is cut off: it does not end in a table footer (incomplete download?)");
  return TableReader(file, limits).read();
}

std::string encode_table(const Table& table) {
  constexpr std::size_t block_bytes = 256 << 10;
  std::string file;
  BlockBuilder data;
  BlockBuilder index;
  for (const auto& [key, value] : table) {
    data.add(key, value);
    if (data.size() >= block_bytes || key == table.rbegin()->first) index.add(key, data.finish(file));
  }
  std::string footer = BlockBuilder().finish(file);
  footer += index.finish(file);
  footer.resize(footer_bytes - sizeof table_magic);
  append_little_endian(footer, table_magic);
  return file + footer;
}

}  // namespace tensorctl::tensorflow
