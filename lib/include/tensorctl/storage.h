// The bytes behind tensors, which are read only on demand.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tensorctl/dtype.h"

namespace tensorctl {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

/// Numbers the distinct storages of a checkpoint: 0, 1, 2 ... in order of first use.
using StorageId = std::uint32_t;

/// How a storage is kept in its file.
struct Encoding {
  /// Set where floats are kept in fewer bits than they are read back in.
  std::optional<DType> stored_dtype{};
  bool compressed = false;
};

/// A buffer that yields decoded little-endian bytes on demand. Tensors that hold the same Storage object share
/// memory. Every method is safe to call from many threads.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  [[nodiscard]] virtual std::uint64_t size() const = 0;

  /// Fills `into` with the bytes from `offset` on.
  /// Throws Error: invalid_argument (out of range), corrupt, not_found (a missing side file), io.
  void read(std::uint64_t offset, MutableBytes into) const;

  /// The same bytes without a copy, where they already lie decoded in memory. Valid while this object lives.
  [[nodiscard]] std::optional<Bytes> find_mapped(std::uint64_t offset, std::uint64_t byte_size) const;

  /// True where reading backwards starts again from the beginning, as in a deflated zip member.
  [[nodiscard]] virtual bool is_sequential() const { return false; }

  [[nodiscard]] virtual Encoding encoding() const { return {}; }

  /// Some formats have one checksum for a whole record, which a partial read cannot check. This reads the rest and
  /// throws Error (corrupt) if the bytes handed out so far were wrong. The library calls it before it trusts them.
  virtual void confirm_reads() const {}

  /// A hint that this range, which is in bounds, will soon be read. A storage that is far away starts to fetch it.
  /// It neither waits nor throws.
  virtual void will_read(std::uint64_t /*offset*/, std::uint64_t /*byte_size*/) const {}

  /// Frees whatever was kept to speed up further reads.
  virtual void release_caches() const {}

 private:
  /// The range is in bounds and not empty.
  virtual void do_read(std::uint64_t offset, MutableBytes into) const = 0;
  /// The first byte of the range, or null.
  [[nodiscard]] virtual const std::byte* do_map(std::uint64_t /*offset*/, std::uint64_t /*byte_size*/) const {
    return nullptr;
  }
};

using StoragePtr = std::shared_ptr<const Storage>;

/// A storage over memory that is not copied. `owner` is kept alive with it; without one, the memory must outlive
/// every use. When saved, storages whose address ranges overlap become one.
[[nodiscard]] StoragePtr borrow_storage(Bytes memory, std::shared_ptr<const void> owner = nullptr);

/// A storage that owns `values`.
template <class T>
[[nodiscard]] StoragePtr make_storage(std::vector<T> values) {
  auto owner = std::make_shared<const std::vector<T>>(std::move(values));
  const Bytes memory = std::as_bytes(std::span(*owner));
  return borrow_storage(memory, std::move(owner));
}

/// A distinct storage that reads a range of `parent`. Throws Error: invalid_argument.
[[nodiscard]] StoragePtr slice_storage(StoragePtr parent, std::uint64_t offset, std::uint64_t byte_size);

}  // namespace tensorctl
