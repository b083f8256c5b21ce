// Spools pipes, and spares descriptors when they are scarce.
#include "io/local/read/file_source.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "core/buffer.h"
#include "core/fail.h"
#include "io/local/read/file_range.h"
#include "io/local/write/file_system.h"
#include "os/file_stamp.h"

namespace tensorctl {
namespace {

/// A file that is opened anew for each read, so that it takes no descriptor in between.
class ReopenedFile final : public Storage {
 public:
  ReopenedFile(const std::string& path, const FileStamp& stamp)
      : label_(path), path_(std::filesystem::absolute(path)), stamp_(stamp) {}

  [[nodiscard]] std::uint64_t size() const override { return static_cast<std::uint64_t>(stamp_.byte_size); }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    Descriptor file(uninterrupted([&] { return ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); }));
    if (!file.is_open()) fail_with_errno(label_, "open");
    const int descriptor = file.get();
    const StoragePtr bytes = open_file_range(std::move(file), 0, size(), {}, label_);
    bytes->read(offset, into);
    if (find_stamp(descriptor) != stamp_) {
      in_file(label_, [] { fail(ErrorCode::io, "the file changed while it was being read (still being written?)"); });
    }
  }

  std::string label_;
  std::filesystem::path path_;
  FileStamp stamp_;
};

Descriptor spool(const Descriptor& pipe, const std::string& label) {
  const char* configured = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): we never change the environment
  const std::string folder = configured != nullptr && *configured != '\0' ? configured : "/tmp";
  std::string name = folder + "/tensorctl-XXXXXX";
  Descriptor copy(::mkostemp(name.data(), O_CLOEXEC));
  if (!copy.is_open()) fail_with_errno(folder, "create a temporary file (set TMPDIR)");
  ::unlink(name.c_str());

  Scratch scratch;
  const MutableBytes buffer = scratch.resize(std::size_t{1} << 20);
  for (;;) {
    const ssize_t count = ::read(pipe.get(), buffer.data(), buffer.size());
    if (count == 0) return copy;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0 && errno == EAGAIN) {
      // Whoever made our standard input may have made it non-blocking.
      pollfd readable{.fd = pipe.get(), .events = POLLIN, .revents = 0};
      ::poll(&readable, 1, -1);
      continue;
    }
    if (count < 0) fail_with_errno(label, "read");
    if (!write_all(real_file_system(), copy.get(), buffer.first(static_cast<std::size_t>(count)))) {
      fail_with_errno(folder, "keep a copy of the input (set TMPDIR)");
    }
  }
}

}  // namespace

StoragePtr open_file(const std::string& path, const OpenOptions& options) {
  const std::string label = path == standard_stream_path ? "<stdin>" : path;
  Descriptor file(path == standard_stream_path ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : uninterrupted([&] {
    return ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  }));
  struct stat status {};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0) fail_with_errno(label, "open");
  if (S_ISCHR(status.st_mode) || S_ISDIR(status.st_mode)) {
    in_file(label, [&] {
      fail(ErrorCode::io, "this is a {}, not a file", S_ISDIR(status.st_mode) ? "folder" : "terminal or device");
    });
  }
  // Standard input may be a file that someone has already read a part of.
  if (!S_ISREG(status.st_mode) || ::lseek(file.get(), 0, SEEK_CUR) > 0) {
    file = spool(file, label);
    if (::fstat(file.get(), &status) != 0) fail_with_errno(label, "read");
  } else if (!options.map && path != standard_stream_path && are_descriptors_scarce(file)) {
    return std::make_shared<ReopenedFile>(path, FileStamp(status));
  }
  return open_file_range(std::move(file), 0, static_cast<std::uint64_t>(status.st_size), options, label);
}

}  // namespace tensorctl
