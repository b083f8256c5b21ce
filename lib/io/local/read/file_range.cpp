// The storages for a mapped file, and for one that is read with pread.
#include "io/local/read/file_range.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "core/checked.h"
#include "io/local/read/mappings.h"
#include "os/file_stamp.h"
#include "os/pages.h"
#include "pipeline/read_window.h"

namespace tensorctl {
namespace {

class FileStorage final : public Storage {
 public:
  FileStorage(Descriptor file, std::uint64_t start, std::uint64_t byte_size, std::string label)
      : file_(std::move(file)),
        start_(start),
        size_(byte_size),
        label_(std::move(label)),
        stamp_(find_stamp(file_.get())) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }

  /// Without checksums, nothing else would notice values from before and after a write.
  void confirm_reads() const override {
    const std::uint64_t reads = reads_;
    if (reads == confirmed_reads_) return;
    // A file on a network that was replaced may have no stamp any more, but then reading it fails.
    if (const std::optional<FileStamp> now = find_stamp(file_.get()); now && stamp_ && *now != *stamp_) {
      in_file(label_, [] { fail(ErrorCode::io, "the file changed while it was being read (still being written?)"); });
    }
    confirmed_reads_ = reads;
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    // A fault is left for the plain read to report, since it may lie in bytes that nobody asked for.
    const auto fill = [this](std::uint64_t from, MutableBytes window) -> std::size_t {
      const ssize_t count = ::pread(file_.get(), window.data(), std::min<std::uint64_t>(window.size(), size_ - from),
                                    static_cast<off_t>(start_ + from));
      ++reads_;
      return count < 0 ? 0 : static_cast<std::size_t>(count);
    };
    if (ReadWindow::read(id_, offset, into, fill)) return;

    // macOS refuses to read 2 GiB at once.
    constexpr std::size_t most_bytes = std::size_t{1} << 30;
    while (!into.empty()) {
      const ssize_t count =
          ::pread(file_.get(), into.data(), std::min(into.size(), most_bytes), static_cast<off_t>(start_ + offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail_with_errno(label_, text("read at byte {}", offset));
      if (count == 0) {
        in_file(label_,
                [&] { fail(ErrorCode::corrupt, "the file shrank from {} bytes while it was being read", size_); });
      }
      offset += static_cast<std::uint64_t>(count);
      into = into.subspan(static_cast<std::size_t>(count));
    }
    ++reads_;
  }

  Descriptor file_;
  std::uint64_t start_;
  std::uint64_t size_;
  std::string label_;
  std::optional<FileStamp> stamp_;
  std::uint64_t id_ = ReadWindow::new_file_id();
  mutable std::atomic<std::uint64_t> reads_ = 0;
  mutable std::atomic<std::uint64_t> confirmed_reads_ = 0;
};

StoragePtr map_range(Descriptor file, std::uint64_t offset, std::size_t byte_size, Mappings* mappings,
                     const std::string& label) {
  const std::size_t lead = offset % os::page_bytes();
  const std::size_t length = lead + byte_size;
  std::byte* address = os::map_file(file.get(), offset - lead, length, false);
  if (address == nullptr) fail_with_errno(label, "map the file");
  std::shared_ptr<void> mapping(address, [length](void* start) { os::unmap(start, length); });
  if (mappings != nullptr) {
    Descriptor kept = are_descriptors_scarce(file) ? Descriptor() : std::move(file);
    mappings->add({mapping, length, std::move(kept), offset - lead});
  }
  return borrow_storage({address + lead, byte_size}, std::move(mapping));
}

FileKind kind_of(mode_t mode) {
  if (S_ISREG(mode)) return FileKind::file;
  if (S_ISDIR(mode)) return FileKind::folder;
  if (S_ISLNK(mode)) return FileKind::link;
  return S_ISFIFO(mode) ? FileKind::pipe : FileKind::device;
}

}  // namespace

// A new descriptor is the lowest that is free, so its number says how many are in use.
bool are_descriptors_scarce(const Descriptor& newest) {
  constexpr rlim_t wanted_spare = 64;
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return false;
  const rlim_t spare = std::max(files.rlim_cur / 4, std::min(files.rlim_cur / 2, wanted_spare));
  return static_cast<rlim_t>(newest.get()) >= files.rlim_cur - spare;
}

FileStatus status_from(const struct stat& status) {
  const FileStamp stamp(status);
  return {.kind = kind_of(status.st_mode),
          .id = {stamp.device, stamp.inode},
          .byte_size = static_cast<std::uint64_t>(stamp.byte_size),
          .time_written = {stamp.seconds, stamp.nanoseconds},
          .is_public = (status.st_mode & S_ISVTX) != 0};
}

FileStatus status_of(const Descriptor& file, const std::string& label) {
  struct stat status {};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0) fail_with_errno(label, "open");
  return status_from(status);
}

StoragePtr open_file_range(Descriptor file, std::uint64_t offset, std::uint64_t byte_size, const OpenOptions& options,
                           const std::string& label) {
  if (options.map && byte_size != 0) return map_range(std::move(file), offset, byte_size, options.mappings, label);
  return std::make_shared<FileStorage>(std::move(file), offset, byte_size, label);
}

}  // namespace tensorctl
