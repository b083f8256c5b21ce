// These tests replace operator new, so that they can count allocations and make them fail.
#pragma once

#include <cstdint>

namespace tensorctl::testing {

struct Allocations {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  /// Every allocation fails once `count` has reached this.
  std::uint64_t fail_from = UINT64_MAX;
};

/// Those of the calling thread.
[[nodiscard]] Allocations& allocations();

template <class Work>
Allocations allocations_of(const Work& work, std::uint64_t fail_from = UINT64_MAX) {
  allocations() = {.fail_from = fail_from};
  work();
  const Allocations made = allocations();
  allocations() = {};
  return made;
}

}  // namespace tensorctl::testing
