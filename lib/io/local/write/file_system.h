// The system calls that write.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <string>

#include "tensorctl/storage.h"

namespace tensorctl {

/// Every call that changes what is on disk, so that tests can make each one fail.
/// As in POSIX, failure is a negative result with errno set.
class FileSystem {
 public:
  FileSystem() = default;
  FileSystem(const FileSystem&) = delete;
  FileSystem& operator=(const FileSystem&) = delete;
  virtual ~FileSystem() = default;

  /// A file in `folder` that has no name, so that it vanishes if the process dies. Not every file system can.
  virtual int create_unnamed(const std::string& folder);
  virtual int give_name(int descriptor, const std::string& path);
  /// Fails if the path exists.
  virtual int create(const std::string& path);
  /// For a file that can only be rewritten in place.
  virtual int open_existing(const std::string& path);
  virtual int create_folder(const std::string& path);
  virtual ssize_t write(int descriptor, Bytes bytes);
  virtual int sync(int descriptor);
  virtual int sync_folder(const std::string& path);
  /// Closes the descriptor even when it fails.
  virtual int close(int descriptor);
  /// Fails with EEXIST where `to` exists and `replace` is false.
  virtual int rename(const std::string& from, const std::string& to, bool replace);
  /// Removes a file or an empty folder.
  virtual int remove(const std::string& path);
};

[[nodiscard]] FileSystem& real_file_system();

/// Repeats a call for as long as a signal interrupts it, as one can on FUSE and network file systems.
template <class Call>
auto uninterrupted(const Call& call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

/// Retries short and interrupted writes. On false, errno has the reason.
[[nodiscard]] bool write_all(FileSystem& file_system, int descriptor, Bytes bytes);

}  // namespace tensorctl
