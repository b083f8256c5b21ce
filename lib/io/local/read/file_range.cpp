// The storages for a mapped file, and for one that is read with pread.
#include "io/local/read/file_range.h"

#include <algorithm>
#include <atomic>

#include "core/checked.h"
#include "io/local/read/mappings.h"
#include "os/pages.h"
#include "pipeline/read_window.h"

namespace tensorctl {
namespace {

std::optional<FileStatus> find_status(const Descriptor& file) {
  const std::optional<os::FileFacts> facts = os::find_facts(file.get());
  return facts ? std::optional(status_from(*facts)) : std::nullopt;
}

class FileStorage final : public Storage {
 public:
  FileStorage(Descriptor file, std::uint64_t start, std::uint64_t byte_size, std::string label)
      : file_(std::move(file)), start_(start), size_(byte_size), label_(std::move(label)), stamp_(find_status(file_)) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }

  /// Without checksums, nothing else would notice values from before and after a write.
  void confirm_reads() const override {
    const std::uint64_t reads = reads_;
    if (reads == confirmed_reads_) return;
    // A file on a network that was replaced may have no stamp any more, but then reading it fails.
    if (const std::optional<FileStatus> now = find_status(file_); now && stamp_ && *now != *stamp_) {
      in_file(label_, [] { fail(ErrorCode::io, "the file changed while it was being read (still being written?)"); });
    }
    confirmed_reads_ = reads;
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    // A fault is left for the plain read to report, since it may lie in bytes that nobody asked for.
    const auto fill = [this](std::uint64_t from, MutableBytes window) -> std::size_t {
      const std::int64_t count =
          os::read_at(file_.get(), start_ + from, window.first(std::min<std::uint64_t>(window.size(), size_ - from)));
      ++reads_;
      return count < 0 ? 0 : static_cast<std::size_t>(count);
    };
    if (ReadWindow::read(id_, offset, into, fill)) return;

    while (!into.empty()) {
      const std::int64_t count = os::read_at(file_.get(), start_ + offset, into);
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
  std::optional<FileStatus> stamp_;
  std::uint64_t id_ = ReadWindow::new_file_id();
  mutable std::atomic<std::uint64_t> reads_ = 0;
  mutable std::atomic<std::uint64_t> confirmed_reads_ = 0;
};

StoragePtr map_range(Descriptor file, std::uint64_t offset, std::size_t byte_size, Mappings* mappings,
                     const std::string& label) {
  const std::size_t lead = offset % os::mapping_step_bytes();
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

FileKind kind_of(os::FileType type) {
  switch (type) {
    case os::FileType::file: return FileKind::file;
    case os::FileType::folder: return FileKind::folder;
    case os::FileType::link: return FileKind::link;
    case os::FileType::pipe: return FileKind::pipe;
    case os::FileType::device: break;
  }
  return FileKind::device;
}

}  // namespace

// A new descriptor is the lowest that is free, so its number says how many are in use.
bool are_descriptors_scarce(const Descriptor& newest) {
  constexpr std::uint64_t wanted_spare = 64;
  const std::uint64_t limit = os::descriptor_limit();
  const std::uint64_t spare = std::max(limit / 4, std::min(limit / 2, wanted_spare));
  return static_cast<std::uint64_t>(newest.get()) >= limit - spare;
}

FileStatus status_from(const os::FileFacts& facts) {
  return {.kind = kind_of(facts.type),
          .id = {facts.device, facts.inode},
          .byte_size = facts.byte_size,
          .time_written = {facts.seconds, facts.nanoseconds},
          .is_public = facts.is_public};
}

FileStatus status_of(const Descriptor& file, const std::string& label) {
  const std::optional<FileStatus> status = file.is_open() ? find_status(file) : std::nullopt;
  if (!status) fail_with_errno(label, "open");
  return *status;
}

StoragePtr open_file_range(Descriptor file, std::uint64_t offset, std::uint64_t byte_size, const OpenOptions& options,
                           const std::string& label) {
  if (options.map && byte_size != 0) return map_range(std::move(file), offset, byte_size, options.mappings, label);
  return std::make_shared<FileStorage>(std::move(file), offset, byte_size, label);
}

}  // namespace tensorctl
