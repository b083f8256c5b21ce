// A base for storages that work on whole elements.
#pragma once

#include "core/storages.h"

namespace tensorctl {

/// A derived storage that can only produce whole units (elements or blocks), and still serves any byte range.
class UnitStorage : public DerivedStorage {
 public:
  UnitStorage(StoragePtr source, std::uint64_t byte_size, std::uint64_t unit_bytes)
      : DerivedStorage(std::move(source), byte_size), unit_bytes_(unit_bytes) {}

 protected:
  [[nodiscard]] std::uint64_t unit_bytes() const { return unit_bytes_; }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const final;
  /// `into` is about a chunk at most, and whole units unless it reaches the end.
  virtual void read_units(std::uint64_t first_unit, MutableBytes into) const = 0;

  std::uint64_t unit_bytes_;
};

}  // namespace tensorctl
