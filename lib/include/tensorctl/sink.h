// The interface for writing bytes anywhere.
#pragma once

#include <cstdint>

#include "tensorctl/storage.h"

namespace tensorctl {

/// Where a writer's bytes go, in order and without seeking. Calls come from any thread, one at a time.
class Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  /// Takes all of `bytes`, or throws.
  virtual void write(Bytes bytes) = 0;
  /// A hint that at least this many more bytes will come.
  virtual void reserve(std::uint64_t /*byte_size*/) {}
};

}  // namespace tensorctl
