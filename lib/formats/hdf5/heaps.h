// The heaps in which HDF5 keeps what has no fixed size.
#pragma once

#include <map>
#include <unordered_map>

#include "formats/hdf5/hdf5_file.h"

namespace tensorctl::hdf5 {

/// The links or the attributes of an object that has many. All of it throws Error: corrupt, unsupported, limit.
class FractalHeap {
 public:
  FractalHeap(File& file, Address header);

  [[nodiscard]] std::string read(std::string_view id);

 private:
  void add_block(Address address, std::uint64_t heap_offset, std::uint64_t byte_size);
  void add_table(Address address, std::uint64_t heap_offset, std::uint64_t rows);
  [[nodiscard]] std::string read_huge(std::uint64_t key);

  File& file_;
  bool has_checksums_ = false;
  Address huge_objects_ = no_address;
  std::uint64_t width_ = 0;
  std::uint64_t first_block_bytes_ = 0;
  std::uint64_t largest_block_bytes_ = 0;
  std::uint64_t offset_bytes_ = 0;
  /// By their offset in the heap.
  std::map<std::uint64_t, std::string> blocks_;
};

/// The content of variable-length strings.
class GlobalHeaps {
 public:
  explicit GlobalHeaps(File& file) : file_(file) {}

  /// An element is a length, the address of a collection, and an index in that. Throws Error: corrupt, limit.
  [[nodiscard]] std::string read(Fields element);

 private:
  File& file_;
  std::unordered_map<Address, std::unordered_map<std::uint64_t, std::string>> collections_;
};

}  // namespace tensorctl::hdf5
