// The real calls, and what stands in for those that a file system lacks.
#include "io/local/write/file_system.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "os/descriptor.h"

namespace tensorctl {

int FileSystem::create_unnamed([[maybe_unused]] const std::string& folder) {
#ifdef O_TMPFILE
  // give_name() needs /proc. The file is readable so that it can be copied where give_name() is refused.
  if (::access("/proc/self/fd", X_OK) == 0) return ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
#endif
  errno = ENOTSUP;
  return -1;
}

int FileSystem::give_name(int descriptor, const std::string& path) {
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return ::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW);
}

int FileSystem::create(const std::string& path) {
  return ::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

int FileSystem::open_existing(const std::string& path) { return ::open(path.c_str(), O_WRONLY | O_CLOEXEC); }

int FileSystem::create_folder(const std::string& path) { return ::mkdir(path.c_str(), 0777); }

ssize_t FileSystem::write(int descriptor, Bytes bytes) { return ::write(descriptor, bytes.data(), bytes.size()); }

int FileSystem::sync(int descriptor) { return ::fsync(descriptor); }

int FileSystem::sync_folder(const std::string& path) {
  const Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A drop-box folder cannot be opened, and some network file systems cannot sync one. Neither is a failed write.
  if (!folder.is_open()) return errno == EACCES ? 0 : -1;
  return ::fsync(folder.get()) == 0 || errno == EINVAL || errno == ENOTSUP ? 0 : -1;
}

int FileSystem::close(int descriptor) { return ::close(descriptor); }

int FileSystem::rename(const std::string& from, const std::string& to, bool replace) {
  if (!replace) {
#ifdef RENAME_NOREPLACE
    const int result = ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
    if (result == 0 || (errno != EINVAL && errno != ENOSYS)) return result;
#endif
    if (struct stat status{}; ::lstat(to.c_str(), &status) == 0) {
      errno = EEXIST;
      return -1;
    }
  }
  return std::rename(from.c_str(), to.c_str());
}

int FileSystem::remove(const std::string& path) { return std::remove(path.c_str()); }

FileSystem& real_file_system() {
  static FileSystem real;
  return real;
}

bool write_all(FileSystem& file_system, int descriptor, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = file_system.write(descriptor, bytes);
    if (count >= 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      // Whoever made our standard output may have made it non-blocking.
      pollfd writable{.fd = descriptor, .events = POLLOUT, .revents = 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace tensorctl
