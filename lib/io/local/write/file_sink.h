// A sink on a file descriptor.
#pragma once

#include <string>

#include "io/local/write/file_system.h"
#include "os/descriptor.h"
#include "tensorctl/sink.h"

namespace tensorctl {

/// Writes to an open file or pipe, gathering small writes.
class FileSink final : public Sink {
 public:
  enum class Kind { stream, file, durable_file };

  FileSink(FileSystem& file_system, Descriptor file, std::string label, Kind kind)
      : file_system_(file_system), file_(std::move(file)), label_(std::move(label)), kind_(kind) {}

  void write(Bytes bytes) override;
  void reserve(std::uint64_t byte_size) override;

  /// Writes all that another open file holds.
  void copy_from(int descriptor);

  /// Hands over everything, and for a durable file waits until it is on disk.
  void flush();
  void close();

  [[nodiscard]] bool is_open() const { return file_.is_open(); }
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::uint64_t size() const { return written_ + pending_.size(); }

 private:
  void write_through(Bytes bytes);

  FileSystem& file_system_;
  Descriptor file_;
  std::string label_;
  Kind kind_;
  std::string pending_;
  std::uint64_t written_ = 0;
  std::uint64_t written_back_ = 0;
};

}  // namespace tensorctl
