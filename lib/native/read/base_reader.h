// The bytes of a base that deltas are applied to.
#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <vector>

#include "native/layout.h"
#include "native/read/base_finder.h"
#include "native/read/base_source.h"
#include "storage/lazy_cache.h"

namespace tensorctl::native {

/// What the deltas of a stream refer to: the ranges, with zeros between them. Reads nothing.
/// Throws Error (corrupt) if the base lacks one of them.
[[nodiscard]] StoragePtr reference_bytes(const Checkpoint& base, std::span<const BaseRange> ranges,
                                         std::uint64_t byte_size);

/// Reads those bytes for each stream of a file. Safe to use from many threads.
class BaseReader final : public BaseSource {
 public:
  /// A file of the first release means the tensors of its base as that release read them. Where today's lack a name or
  /// fail a checksum, `open_as_first_release` is called, once. It may be empty.
  BaseReader(const OpenedBase& base, std::span<const Stream> streams,
             std::function<Checkpoint()> open_as_first_release);

  void read(std::size_t stream, std::uint64_t offset, std::uint64_t expected_checksum,
            MutableBytes into) const override;
  void will_read(std::size_t stream, std::uint64_t offset, std::uint64_t byte_size) const override {
    references_[stream].bytes->will_read(offset, byte_size);
  }
  [[nodiscard]] bool is_sequential(std::size_t stream) const override { return references_[stream].is_sequential; }
  void release_caches(std::size_t stream) const override;

 private:
  /// Both flags are kept here, since asking every part at every level of a chain would take exponential time.
  struct Reference {
    StoragePtr bytes;
    bool is_sequential = false;
    mutable std::atomic<bool> was_read = false;
    /// Kept only where the base can be opened as the first release did.
    std::vector<BaseRange> ranges;
    LazyCache<StoragePtr> first_release_bytes;
    mutable std::atomic<bool> needs_first_release = false;
  };

  [[nodiscard]] Error changed(std::string_view how) const;
  /// Null where the first release would not have found them either.
  [[nodiscard]] StoragePtr find_first_release_bytes(const Reference& reference, std::uint64_t byte_size) const;

  std::string path_;
  std::function<Checkpoint()> open_as_first_release_;
  LazyCache<Checkpoint> first_release_base_;
  std::vector<Reference> references_;
};

}  // namespace tensorctl::native
