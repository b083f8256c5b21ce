// The storages that others are built from.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tensorctl/error.h"
#include "tensorctl/storage.h"

namespace tensorctl {

class MemoryStorage final : public Storage {
 public:
  MemoryStorage(Bytes memory, std::shared_ptr<const void> owner) : memory_(memory), owner_(std::move(owner)) {}

  [[nodiscard]] std::uint64_t size() const override { return memory_.size(); }
  [[nodiscard]] Bytes memory() const { return memory_; }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override;
  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t /*byte_size*/) const override {
    return memory_.data() + offset;
  }

  Bytes memory_;
  std::shared_ptr<const void> owner_;
};

/// A base for storages that compute their bytes from one other storage.
class DerivedStorage : public Storage {
 public:
  DerivedStorage(StoragePtr source, std::uint64_t byte_size) : source_(std::move(source)), size_(byte_size) {}

  [[nodiscard]] std::uint64_t size() const final { return size_; }
  [[nodiscard]] bool is_sequential() const override { return source_->is_sequential(); }
  [[nodiscard]] Encoding encoding() const override { return source_->encoding(); }
  void confirm_reads() const override { source_->confirm_reads(); }
  void release_caches() const override { source_->release_caches(); }
  /// Announces the same share of the source, which is right for whatever works element by element.
  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override;

 protected:
  [[nodiscard]] const Storage& source() const { return *source_; }

 private:
  StoragePtr source_;
  std::uint64_t size_;
};

/// Tells `source` of the share of it that the range is of `whole_bytes`.
void will_read_share(const Storage& source, std::uint64_t offset, std::uint64_t byte_size, std::uint64_t whole_bytes);

struct StoragePart {
  std::uint64_t offset = 0;
  StoragePtr bytes;
  /// Named in errors.
  std::string tensor_name;
};

/// Parts at ascending offsets, with zeros between them and up to `byte_size`.
[[nodiscard]] StoragePtr join_storages(std::vector<StoragePart> parts, std::uint64_t byte_size);

/// Stands for bytes that are not to be had, such as those of a missing side file. Reading it throws `error`.
[[nodiscard]] StoragePtr unreadable_storage(std::uint64_t byte_size, Error error);

/// A storage that owns `bytes`.
[[nodiscard]] StoragePtr storage_of(std::string bytes);

/// Reads a range whose size the caller has checked against a limit.
[[nodiscard]] std::string read_string(const Storage& storage, std::uint64_t offset, std::uint64_t byte_size);

}  // namespace tensorctl
