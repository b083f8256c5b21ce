// Gathers writes, and starts writing back early so that the last sync is short.
#include "io/local/write/file_sink.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "core/checked.h"

namespace tensorctl {
namespace {

constexpr std::size_t gather_bytes = std::size_t{64} << 10;
constexpr std::uint64_t write_back_bytes = std::uint64_t{16} << 20;

}  // namespace

void FileSink::write(Bytes bytes) {
  if (pending_.size() + bytes.size() > gather_bytes) {
    write_through(as_bytes(pending_));
    pending_.clear();
  }
  if (bytes.size() >= gather_bytes) {
    write_through(bytes);
  } else {
    pending_ += as_text(bytes);
  }
}

void FileSink::reserve([[maybe_unused]] std::uint64_t byte_size) {
#ifdef __linux__
  // Only a speed-up, so a refusal is left for the writes to report. A request that does not fit is not made at all,
  // since it would take every free block from other programs before it failed.
  struct statvfs disk {};
  if (kind_ != Kind::stream && byte_size >= gather_bytes && ::fstatvfs(file_.get(), &disk) == 0 &&
      byte_size <= disk.f_bavail * disk.f_frsize) {
    ::fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size()), static_cast<off_t>(byte_size));
  }
#endif
}

void FileSink::flush() {
  write_through(as_bytes(pending_));
  pending_.clear();
  if (kind_ == Kind::durable_file && uninterrupted([&] { return file_system_.sync(file_.get()); }) != 0)
    fail_with_errno(label_, "sync");
}

void FileSink::copy_from(int descriptor) {
  std::string buffer(std::size_t{1} << 20, '\0');
  for (off_t offset = 0;;) {
    const ssize_t count = uninterrupted([&] { return ::pread(descriptor, buffer.data(), buffer.size(), offset); });
    if (count < 0) fail_with_errno(label_, "read the temporary file");
    if (count == 0) return;
    write(as_bytes(buffer).first(static_cast<std::size_t>(count)));
    offset += count;
  }
}

void FileSink::close() {
  if (file_system_.close(file_.release()) != 0) fail_with_errno(label_, "finish writing");
}

void FileSink::write_through(Bytes bytes) {
  if (!write_all(file_system_, file_.get(), bytes)) fail_with_errno(label_, "write");
  written_ += bytes.size();
  if (kind_ == Kind::durable_file && written_ - written_back_ >= write_back_bytes) {
#ifdef __linux__
    // Let the disk work while we do, so that the final sync has little left to wait for.
    ::sync_file_range(file_.get(), static_cast<off_t>(written_back_), static_cast<off_t>(written_ - written_back_),
                      SYNC_FILE_RANGE_WRITE);
#endif
    written_back_ = written_;
  }
}

}  // namespace tensorctl
