// Joins the reads of many small tensors into few.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "core/buffer.h"

namespace tensorctl {

/// While it lives, small reads that its thread makes from a file, one after the other, share system calls. Nothing is
/// kept beyond that, so it is for one batch of reads.
class ReadWindow {
 public:
  /// Reads what it can at an offset, and returns how much.
  using Fill = std::function<std::size_t(std::uint64_t offset, MutableBytes into)>;

  ReadWindow();
  ReadWindow(const ReadWindow&) = delete;
  ReadWindow& operator=(const ReadWindow&) = delete;
  ~ReadWindow();

  /// A number for `read` that no other file has had.
  [[nodiscard]] static std::uint64_t new_file_id();

  /// False where the caller must read the bytes itself.
  [[nodiscard]] static bool read(std::uint64_t file_id, std::uint64_t offset, MutableBytes into, const Fill& fill);

 private:
  struct View {
    std::uint64_t file_id = 0;
    /// Where the last read ended.
    std::uint64_t position = 0;
    std::uint64_t start = 0;
    Bytes bytes{};
    Buffer memory{};
  };

  View& view_of(std::uint64_t file_id);

  // One for each side of a comparison, the last used first.
  std::array<View, 2> views_;
  ReadWindow* outer_;
};

}  // namespace tensorctl
