// Notices that an open file has changed.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>

namespace tensorctl {

/// Tells one file, and one state of it, from another. Renaming a file or removing its name does not change it.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t byte_size = 0;
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;

  explicit FileStamp(const struct stat& status)
      : device(static_cast<std::uint64_t>(status.st_dev)), inode(status.st_ino), byte_size(status.st_size) {
#ifdef __APPLE__
    const timespec& written = status.st_mtimespec;
#else
    const timespec& written = status.st_mtim;
#endif
    seconds = written.tv_sec;
    nanoseconds = written.tv_nsec;
  }

  bool operator==(const FileStamp&) const = default;
};

/// Both are empty unless it is a regular file.
[[nodiscard]] inline std::optional<FileStamp> find_stamp(int descriptor) {
  struct stat status {};
  return ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? std::optional(FileStamp(status)) : std::nullopt;
}

[[nodiscard]] inline std::optional<FileStamp> find_stamp(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) ? std::optional(FileStamp(status))
                                                                       : std::nullopt;
}

}  // namespace tensorctl
