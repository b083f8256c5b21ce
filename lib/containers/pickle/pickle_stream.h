// The bytes of one pickle, read in order.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "core/checked.h"
#include "pipeline/cursor.h"
#include "tensorctl/limits.h"
#include "tensorctl/storage.h"

namespace tensorctl::pickle {

inline constexpr std::size_t longest_global = 1024;

/// A cursor that holds one pickle to the limits.
class ByteStream {
 public:
  ByteStream(const Storage& file, std::uint64_t offset, const Limits& limits)
      : file_(file), cursor_(file, "the pickle"), start_(offset), limits_(limits) {
    cursor_.seek(std::min(offset, file.size()));
  }

  /// Goes on from the same place.
  [[nodiscard]] ByteStream fork() const {
    ByteStream other(file_, start_, limits_);
    other.cursor_.seek(cursor_.position());
    other.skipped_ = skipped_;
    return other;
  }

  [[nodiscard]] std::uint64_t position() const { return cursor_.position() - start_; }

  /// Valid until the next call.
  std::string_view take(std::uint64_t count) {
    if (count > cursor_.buffered()) allow_reading(count);
    return cursor_.take(count);
  }

  /// Passes over bytes that are not held, and so do not count against the limit. Returns where in the file they start.
  std::uint64_t skip(std::uint64_t count) {
    require(count);
    skipped_ += count;
    cursor_.skip(count);
    return cursor_.position() - count;
  }

  template <class T>
  T read() {
    return load_unaligned<T>(as_bytes(take(sizeof(T))).data());
  }

  /// Without its end.
  std::string line(std::uint64_t most_bytes = UINT64_MAX) {
    std::string characters;
    for (std::size_t end = std::string::npos; end == std::string::npos;) {
      if (cursor_.buffered() == 0) allow_reading(1);
      const std::string_view ahead = cursor_.peek(1);
      end = ahead.find('\n');
      characters += take(std::min(end, ahead.size()));
      if (characters.size() > most_bytes)
        fail(ErrorCode::corrupt, "the pickle is damaged: a name or number has no end");
    }
    take(1);
    return characters;
  }

  [[nodiscard]] bool has_run_out() const { return has_run_out_; }

 private:
  void require(std::uint64_t count) {
    if (count > cursor_.remaining()) {
      has_run_out_ = true;
      fail(ErrorCode::corrupt, "the pickle is cut off after {} (incomplete download?)",
           count_text(file_.size() - start_, "byte"));
    }
  }

  void allow_reading(std::uint64_t count) {
    require(count);
    check_limit(position() - skipped_ + count, limits_.max_index_bytes, "the size of the pickle", "max_index_bytes");
  }

  const Storage& file_;
  Cursor cursor_;
  std::uint64_t start_;
  const Limits& limits_;
  std::uint64_t skipped_ = 0;
  bool has_run_out_ = false;
};

/// Passes over the rest of a pickle without building anything. Throws Error (limit) if that takes the `values` so far
/// past max_values.
void check_value_count(ByteStream stream, std::uint64_t values, const Limits& limits);

}  // namespace tensorctl::pickle
