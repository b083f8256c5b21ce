// The one thread pool. The pipeline runs on it, and the embedded reader keeps one between tensors.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace tensorctl {

/// Its threads start when they are first needed, and stay with their buffers: starting them anew costs as much as a
/// tensor of a few MiB takes to decode. Safe to use from many threads.
class Workers {
 public:
  /// `threads` counts the caller's.
  explicit Workers(unsigned threads);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  /// False for one thread, and in the child of a fork, where the threads are gone.
  [[nodiscard]] bool can_help() const;

  /// Calls `work` for each index below `count`, on the caller's thread and on those that are free.
  /// Rethrows the exception of the lowest index that failed, so errors do not depend on timing.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& work) const;

 private:
  class Team;

  std::unique_ptr<Team> team_;
};

}  // namespace tensorctl
