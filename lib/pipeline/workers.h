#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace tensorctl::embedded {

/// Threads that stay from one tensor to the next, with their buffers: starting them anew costs as much as a tensor of
/// a few MiB takes to decode. They start when they are first needed. Safe to use from many threads.
class Helpers {
 public:
  /// `threads` counts the caller's, and 0 means all cores.
  explicit Helpers(unsigned threads);
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers();

  /// False for one thread, and in the child of a fork, where the threads are gone.
  [[nodiscard]] bool can_help() const;

  /// Calls `work` for each index below `count`, on the caller's thread and on those that are free. Needs can_help().
  /// Rethrows the exception of the lowest index that failed, so errors do not depend on timing.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& work) const;

 private:
  class Team;

  std::unique_ptr<Team> team_;
};

}  // namespace tensorctl::embedded
