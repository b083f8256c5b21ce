// Following and cancelling long work.
#pragma once

#include <cstdint>
#include <functional>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// How far one pass over the data is. An operation may make several, and each starts with no bytes done.
struct Progress {
  std::uint64_t done_bytes = 0;
  std::uint64_t total_bytes = 0;
};

/// While it lives, reports on the operations that the thread which made it runs.
class ProgressObserver {
 public:
  using Callback = std::function<void(const Progress&)>;

  /// `callback` is called about once a MiB, from any thread, one call at a time. To cancel the operation, throw
  /// something other than Error: it reaches the operation's caller, and no output is left behind.
  explicit ProgressObserver(Callback callback);
  ProgressObserver(const ProgressObserver&) = delete;
  ProgressObserver& operator=(const ProgressObserver&) = delete;
  ~ProgressObserver();

  /// The callback of this thread's innermost observer. Null if there is none, or if it is empty.
  [[nodiscard]] static const Callback* current();

 private:
  Callback callback_;
  const ProgressObserver* outer_;
};

}  // namespace tensorctl
