#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "native/base_finder.h"
#include "native/layout.h"

namespace tensorctl::native {

/// What the deltas of a stream refer to: the ranges, with zeros between them. Reads nothing.
/// Throws Error (corrupt) if the base lacks one of them.
[[nodiscard]] StoragePtr reference_bytes(const Checkpoint& base, std::span<const BaseRange> ranges,
                                         std::uint64_t byte_size);

/// Reads those bytes for each stream of a file. Safe to use from many threads.
class BaseReader {
 public:
  BaseReader(const OpenedBase& base, std::span<const Stream> streams);

  /// Throws Error: corrupt (the base has changed), not_found, and what reading the base throws.
  void read(std::size_t stream, std::uint64_t offset, std::uint64_t expected_checksum, MutableBytes into) const;
  [[nodiscard]] bool is_sequential(std::size_t stream) const { return references_[stream].is_sequential; }
  void release_caches(std::size_t stream) const;

 private:
  /// Both flags are kept here, since asking every part at every level of a chain would take exponential time.
  struct Reference {
    StoragePtr bytes;
    bool is_sequential = false;
    mutable std::atomic<bool> was_read = false;
  };

  [[nodiscard]] Error changed(std::string_view how) const;

  std::string path_;
  std::vector<Reference> references_;
};

}  // namespace tensorctl::native
