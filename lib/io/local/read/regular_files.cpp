// Opens and examines regular files, without ever waiting on a pipe.
#include "io/local/read/regular_files.h"

#include <fcntl.h>

#include <cerrno>

#include "core/checked.h"
#include "io/local/read/file_range.h"

namespace tensorctl {
namespace {

std::uint64_t regular_file_size(const Descriptor& file, const std::string& label) {
  const FileStatus status = status_of(file, label);
  if (status.kind != FileKind::file) {
    in_file(label, [&] {
      fail(ErrorCode::unsupported, "this is a {}, and the embedded reader opens one regular file",
           status.kind == FileKind::folder ? "folder" : "pipe or device");
    });
  }
  return status.byte_size;
}

}  // namespace

FileStatus RegularFiles::stat(const Key& key, bool follows_links) const {
  const char* path = key.empty() ? "." : key.c_str();
  struct stat status {};
  while ((follows_links ? ::stat(path, &status) : ::lstat(path, &status)) != 0) {
    if (errno != EINTR) return {errno == ENOENT || errno == ENOTDIR ? FileKind::missing : FileKind::unknown};
  }
  return status_from(status);
}

StoragePtr RegularFiles::open(const Key& key, const OpenOptions& options) const {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  Descriptor file(::open(key.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::uint64_t byte_size = regular_file_size(file, key.native());
  return open_file_range(std::move(file), 0, byte_size, options, key.native());
}

Key RegularFiles::real_key(const Key& key) const {
  std::error_code error;
  Key real = std::filesystem::canonical(key, error);
  return error ? key : real;
}

StoragePtr open_descriptor_range(int descriptor, std::uint64_t offset, std::uint64_t byte_size,
                                 const OpenOptions& options, const std::string& label) {
  Descriptor file(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (const std::uint64_t file_size = regular_file_size(file, label); !fits_within(offset, byte_size, file_size)) {
    in_file(label, [&] {
      fail(ErrorCode::invalid_argument, "{} bytes at offset {} are outside a file of {} bytes", byte_size, offset,
           file_size);
    });
  }
  return open_file_range(std::move(file), offset, byte_size, options, label);
}

}  // namespace tensorctl
