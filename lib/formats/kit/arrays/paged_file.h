// Small reads from all over a file, for formats whose index is a web of offsets between the weights.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "core/checked.h"
#include "tensorctl/limits.h"

namespace tensorctl {

/// Many offsets may lead to the same bytes, so it also limits the work that a file can cause. For one thread.
class PagedFile {
 public:
  PagedFile(StoragePtr file, const Limits& limits) : file_(std::move(file)), limits_(limits) {}

  [[nodiscard]] std::uint64_t size() const { return file_->size(); }

  /// These throw Error: corrupt (`what` lies past the end), limit.
  [[nodiscard]] std::string read(std::uint64_t offset, std::uint64_t byte_size, std::string_view what);
  template <class T>
  [[nodiscard]] T number(std::uint64_t offset, std::string_view what) {
    return load_unaligned<T>(as_bytes(read(offset, sizeof(T), what)).data());
  }
  /// A range that is not read now.
  [[nodiscard]] StoragePtr range(std::uint64_t offset, std::uint64_t byte_size, std::string_view what);

  /// Counts memory that the reader fills with what it has read. Throws Error: limit.
  void charge(std::uint64_t bytes);

  /// The end of the last of those reads and ranges in the file.
  [[nodiscard]] std::uint64_t furthest_end() const { return furthest_end_; }

 private:
  void require(std::uint64_t offset, std::uint64_t byte_size, std::string_view what);

  StoragePtr file_;
  Limits limits_;
  std::unordered_map<std::uint64_t, std::string> pages_;
  std::uint64_t spent_ = 0;
  std::uint64_t furthest_end_ = 0;
};

}  // namespace tensorctl
