// Keeps the pages that were read lately, and counts every read.
#include "formats/kit/arrays/paged_file.h"

#include <algorithm>

#include "core/storages.h"

namespace tensorctl {

void PagedFile::charge(std::uint64_t bytes) {
  // A file that refers to nothing twice stays below this many times its size.
  constexpr std::uint64_t bytes_for_each_byte = 16;
  spent_ = checked_add(spent_, bytes);
  if (spent_ > limits_.max_index_bytes)
    check_limit(spent_, limits_.max_index_bytes, "the size of its index", "max_index_bytes");
  if (spent_ / bytes_for_each_byte <= size()) return;
  check_limit(spent_ - size() * bytes_for_each_byte, limits_.max_repeated_bytes,
              "its index multiplies itself through shared references: the memory that it takes", "max_repeated_bytes");
}

void PagedFile::require(std::uint64_t offset, std::uint64_t byte_size, std::string_view what) {
  if (offset > max_size || byte_size > max_size - offset) fail(ErrorCode::corrupt, "the place of {} is damaged", what);
  if (!fits_within(offset, byte_size, size())) fail_cut_off(what, offset + byte_size, size());
  furthest_end_ = std::max(furthest_end_, offset + byte_size);
}

std::string PagedFile::read(std::uint64_t offset, std::uint64_t byte_size, std::string_view what) {
  constexpr std::uint64_t page_bytes = 8 << 10;
  constexpr std::size_t most_pages = 1024;
  constexpr std::uint64_t least_charge = 8;
  require(offset, byte_size, what);
  charge(std::max(byte_size, least_charge));
  if (byte_size > page_bytes) return read_string(*file_, offset, byte_size);
  std::string bytes;
  while (bytes.size() < byte_size) {
    const std::uint64_t position = offset + bytes.size();
    const std::uint64_t start = position - position % page_bytes;
    auto page = pages_.find(start);
    if (page == pages_.end()) {
      if (pages_.size() == most_pages) pages_.clear();
      page = pages_.emplace(start, read_string(*file_, start, std::min(page_bytes, size() - start))).first;
    }
    bytes.append(page->second, position - start, byte_size - bytes.size());
  }
  return bytes;
}

StoragePtr PagedFile::range(std::uint64_t offset, std::uint64_t byte_size, std::string_view what) {
  require(offset, byte_size, what);
  return slice_storage(file_, offset, byte_size);
}

}  // namespace tensorctl
