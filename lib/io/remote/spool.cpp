// Reads and writes at offsets, so that threads need no lock and gaps take no room.
#include "io/remote/spool.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <cstdlib>

#include "core/fail.h"
#include "io/local/read/file_range.h"
#include "io/local/write/file_system.h"

namespace tensorctl::remote {

Spool::Spool()
    : Spool([] {
        const char* configured = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): we never set it
        return configured != nullptr && *configured != '\0' ? configured : "/tmp";
      }()) {}

Spool::Spool(std::string folder) : folder_(std::move(folder)) {
  std::string name = folder_ + "/tensorctl-XXXXXX";
  file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
  // A missing folder must not pass for a missing input.
  if (!file_.is_open()) fail(ErrorCode::io, "cannot create a temporary file in {} (set TMPDIR)", quote(folder_));
  ::unlink(name.c_str());
}

void Spool::write(std::uint64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        uninterrupted([&] { return ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
    if (count <= 0) fail_with_errno(folder_, "keep a copy of the input (set TMPDIR)");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

void Spool::read(std::uint64_t offset, MutableBytes into) const {
  while (!into.empty()) {
    const ssize_t count =
        uninterrupted([&] { return ::pread(file_.get(), into.data(), into.size(), static_cast<off_t>(offset)); });
    if (count <= 0) fail(ErrorCode::io, "cannot read a temporary file in {} back", quote(folder_));
    into = into.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

std::uint64_t Spool::free_bytes() const {
  struct statvfs status {};
  return ::fstatvfs(file_.get(), &status) == 0 ? std::uint64_t{status.f_bavail} * status.f_frsize : 0;
}

StoragePtr Spool::into_storage(std::uint64_t byte_size, const std::string& label) && {
  return open_file_range(std::move(file_), 0, byte_size, {}, label);
}

}  // namespace tensorctl::remote
