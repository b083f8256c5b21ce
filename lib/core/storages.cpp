// Storages in memory, slices of storages, and storages joined end to end.
#include "core/storages.h"

#include <algorithm>
#include <cstring>

#include "core/checked.h"

namespace tensorctl {
namespace {

void require_inside(const Storage& storage, std::uint64_t offset, std::uint64_t byte_size) {
  if (!fits_within(offset, byte_size, storage.size())) {
    fail(ErrorCode::invalid_argument, "{} bytes at offset {} are outside a storage of {} bytes", byte_size, offset,
         storage.size());
  }
}

class SliceStorage final : public DerivedStorage {
 public:
  SliceStorage(StoragePtr parent, std::uint64_t start, std::uint64_t byte_size)
      : DerivedStorage(std::move(parent), byte_size), start_(start) {}

  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    source().will_read(start_ + offset, byte_size);
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override { source().read(start_ + offset, into); }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    return source().find_mapped(start_ + offset, byte_size).value_or(Bytes()).data();
  }

  std::uint64_t start_;
};

class JoinedStorage final : public Storage {
 public:
  JoinedStorage(std::vector<StoragePart> parts, std::uint64_t byte_size) : parts_(std::move(parts)), size_(byte_size) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }

  [[nodiscard]] bool is_sequential() const override {
    return std::any_of(parts_.begin(), parts_.end(), [](const auto& part) { return part.bytes->is_sequential(); });
  }

  void confirm_reads() const override {
    for (const StoragePart& part : parts_) in_tensor(part.tensor_name, [&] { part.bytes->confirm_reads(); });
  }

  void release_caches() const override {
    for (const StoragePart& part : parts_) part.bytes->release_caches();
  }

  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    const std::uint64_t end = offset + byte_size;
    for (auto part = first_part_reaching(offset); part != parts_.end() && part->offset < end; ++part) {
      const std::uint64_t from = std::max(offset, part->offset);
      part->bytes->will_read(from - part->offset, std::min(end, part->offset + part->bytes->size()) - from);
    }
  }

 private:
  [[nodiscard]] std::vector<StoragePart>::const_iterator first_part_reaching(std::uint64_t offset) const {
    return std::partition_point(parts_.begin(), parts_.end(),
                                [&](const auto& each) { return each.offset + each.bytes->size() <= offset; });
  }

  void do_read(std::uint64_t offset, MutableBytes into) const override {
    const std::uint64_t end = offset + into.size();
    std::uint64_t filled = offset;
    for (auto part = first_part_reaching(offset); part != parts_.end() && part->offset < end; ++part) {
      const std::uint64_t from = std::max(offset, part->offset);
      const std::uint64_t to = std::min(end, part->offset + part->bytes->size());
      std::memset(into.data() + (filled - offset), 0, from - filled);
      in_tensor(part->tensor_name,
                [&] { part->bytes->read(from - part->offset, into.subspan(from - offset, to - from)); });
      filled = to;
    }
    std::memset(into.data() + (filled - offset), 0, end - filled);
  }

  std::vector<StoragePart> parts_;
  std::uint64_t size_;
};

class UnreadableStorage final : public Storage {
 public:
  UnreadableStorage(std::uint64_t byte_size, Error error) : size_(byte_size), error_(std::move(error)) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }

 private:
  void do_read(std::uint64_t /*offset*/, MutableBytes /*into*/) const override {
    // A copy, since whoever catches it adds the name of their own tensor.
    throw Error(*error_);
  }

  std::uint64_t size_;
  std::optional<Error> error_;
};

}  // namespace

void Storage::read(std::uint64_t offset, MutableBytes into) const {
  require_inside(*this, offset, into.size());
  if (!into.empty()) do_read(offset, into);
}

std::optional<Bytes> Storage::find_mapped(std::uint64_t offset, std::uint64_t byte_size) const {
  require_inside(*this, offset, byte_size);
  if (byte_size == 0) return Bytes();
  const std::byte* first = do_map(offset, byte_size);
  if (first == nullptr) return std::nullopt;
  return Bytes(first, byte_size);
}

void MemoryStorage::do_read(std::uint64_t offset, MutableBytes into) const {
  std::memcpy(into.data(), memory_.data() + offset, into.size());
}

void will_read_share(const Storage& source, std::uint64_t offset, std::uint64_t byte_size, std::uint64_t whole_bytes) {
  if (byte_size == 0) return;
  if (source.size() == whole_bytes) return source.will_read(offset, byte_size);
  const double scale = static_cast<double>(source.size()) / static_cast<double>(whole_bytes);
  const auto place_of = [&](std::uint64_t own) {
    return std::min(source.size(), static_cast<std::uint64_t>(static_cast<double>(own) * scale));
  };
  const std::uint64_t end = offset + byte_size == whole_bytes ? source.size() : place_of(offset + byte_size);
  source.will_read(place_of(offset), end - place_of(offset));
}

void DerivedStorage::will_read(std::uint64_t offset, std::uint64_t byte_size) const {
  will_read_share(*source_, offset, byte_size, size_);
}

StoragePtr borrow_storage(Bytes memory, std::shared_ptr<const void> owner) {
  return std::make_shared<MemoryStorage>(memory, std::move(owner));
}

StoragePtr slice_storage(StoragePtr parent, std::uint64_t offset, std::uint64_t byte_size) {
  require_inside(*parent, offset, byte_size);
  return std::make_shared<SliceStorage>(std::move(parent), offset, byte_size);
}

StoragePtr join_storages(std::vector<StoragePart> parts, std::uint64_t byte_size) {
  return std::make_shared<JoinedStorage>(std::move(parts), byte_size);
}

StoragePtr unreadable_storage(std::uint64_t byte_size, Error error) {
  return std::make_shared<UnreadableStorage>(byte_size, std::move(error));
}

StoragePtr storage_of(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return borrow_storage(as_bytes(*owner), owner);
}

std::string read_string(const Storage& storage, std::uint64_t offset, std::uint64_t byte_size) {
  require_inside(storage, offset, byte_size);
  std::string bytes(byte_size, '\0');
  storage.read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace tensorctl
