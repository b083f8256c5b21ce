// State that the child of a fork must not share, and threads for work that waits on the network.
#pragma once

#include <atomic>
#include <functional>

#include "os/process.h"

namespace tensorctl::http {

/// One for each process, since a child has neither its parent's threads nor a right to its connections.
/// It is never destroyed, so that threads may use it during the exit.
template <class State>
State& per_process() {
  struct Owned {
    std::int64_t process = os::process_id();
    /// Keeps the parent's reachable.
    Owned* inherited = nullptr;
    State state{};
  };
  static std::atomic<Owned*> current = nullptr;
  Owned* known = current;
  while (known == nullptr || known->process != os::process_id()) {
    auto* fresh = new Owned{.inherited = known};
    if (current.compare_exchange_strong(known, fresh)) return fresh->state;
    delete fresh;
  }
  return known->state;
}

/// Starts `work` at once, on an idle thread or a new one. It must not throw. False if no thread could be had.
[[nodiscard]] bool run_in_background(std::function<void()> work);

}  // namespace tensorctl::http
