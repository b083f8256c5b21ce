// One budget of memory for the caches of many objects, so that memory does not grow with the number of open files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

namespace tensorctl {

/// Keeps the most recently used values alive. Their owners find them through weak pointers. Safe for many threads.
class KeepAlive {
 public:
  KeepAlive(std::uint64_t budget_bytes, std::size_t most_for_owner)
      : budget_bytes_(budget_bytes), most_for_owner_(most_for_owner) {}

  /// Makes `value` the newest, and lets go of the oldest others that are beyond the limits.
  void keep(const void* owner, std::shared_ptr<const void> value, std::uint64_t byte_size);
  void forget(const void* owner);

 private:
  struct Entry {
    const void* owner;
    std::shared_ptr<const void> value;
    std::uint64_t byte_size;
  };

  std::uint64_t budget_bytes_;
  std::size_t most_for_owner_;
  std::mutex mutex_;
  /// The newest first.
  std::list<Entry> entries_;
};

}  // namespace tensorctl
