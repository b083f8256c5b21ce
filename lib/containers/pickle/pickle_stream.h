#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "core/checked.h"
#include "tensorctl/limits.h"
#include "tensorctl/storage.h"

namespace tensorctl::pickle {

inline constexpr std::size_t longest_global = 1024;

/// Reads on through a file, since a pickle's length is known only at its end.
class ByteStream {
 public:
  ByteStream(const Storage& file, std::uint64_t offset, const Limits& limits)
      : file_(file), start_(offset), next_offset_(offset), limits_(limits) {}

  /// Goes on from the same place.
  [[nodiscard]] ByteStream fork() const {
    ByteStream other(file_, start_, limits_);
    other.next_offset_ = start_ + position();
    return other;
  }

  [[nodiscard]] std::uint64_t position() const { return next_offset_ - start_ - rest_.size(); }

  /// Valid until the next call.
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refill(count - rest_.size());
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <class T>
  T read() {
    return load_unaligned<T>(as_bytes(take(sizeof(T))).data());
  }

  /// Without its end.
  std::string line(std::uint64_t most_bytes = UINT64_MAX) {
    std::string characters;
    for (std::size_t end = std::string::npos; end == std::string::npos;) {
      if (rest_.empty()) refill(1);
      end = rest_.find('\n');
      characters += take(std::min(end, rest_.size()));
      if (characters.size() > most_bytes)
        fail(ErrorCode::corrupt, "the pickle is damaged: a name or number has no end");
    }
    take(1);
    return characters;
  }

  [[nodiscard]] bool has_run_out() const { return has_run_out_; }

 private:
  void refill(std::uint64_t missing) {
    if (!fits_within(next_offset_, missing, file_.size())) {
      has_run_out_ = true;
      fail(ErrorCode::corrupt, "the pickle is cut off after {} (incomplete download?)",
           count_text(file_.size() - start_, "byte"));
    }
    check_limit(next_offset_ - start_ + missing, limits_.max_index_bytes, "the size of the pickle", "max_index_bytes");
    const std::uint64_t ahead = std::clamp<std::uint64_t>(next_offset_ - start_, 1 << 12, 1 << 20);
    const std::uint64_t count = std::min(std::max(missing, ahead), file_.size() - next_offset_);
    const std::size_t kept = rest_.size();
    window_.erase(0, window_.size() - kept);
    window_.resize(kept + count);
    file_.read(next_offset_, std::as_writable_bytes(std::span(window_)).subspan(kept));
    next_offset_ += count;
    rest_ = window_;
  }

  const Storage& file_;
  std::uint64_t start_;
  std::uint64_t next_offset_;
  const Limits& limits_;
  std::string window_;
  std::string_view rest_;
  bool has_run_out_ = false;
};

/// Passes over the rest of a pickle without building anything. Throws Error (limit) if that takes the `values` so far
/// past max_values.
void check_value_count(ByteStream stream, std::uint64_t values, const Limits& limits);

}  // namespace tensorctl::pickle
