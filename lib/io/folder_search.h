// Looks through the files in and around a folder, with few system calls for each.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "io/descriptor.h"

namespace tensorctl {

/// Visits every file in `folder`, except temporary files and those named like databases or locks. Then it visits the
/// files with one of `endings` in the folder above, in the folders inside, and in the folders beside it, giving up
/// after a few thousand entries. Throws Error (io) if the process is out of descriptors.
void visit_files_near(const std::filesystem::path& folder, std::span<const std::string_view> endings,
                      const std::function<void(const std::filesystem::path&)>& visit);

/// A file of which only a few bytes are wanted. One that is not a regular file, or may not be read, seems empty.
class FilePeek {
 public:
  /// Throws Error (io) if the process is out of descriptors.
  explicit FilePeek(const std::filesystem::path& path);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Gives fewer bytes where the file ends or fails.
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t byte_size) const;

 private:
  Descriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace tensorctl
