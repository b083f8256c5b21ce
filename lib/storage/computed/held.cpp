// Reads the whole source once, and copies from that.
#include "storage/computed/held.h"

#include <cstring>

#include "core/buffer.h"
#include "core/storages.h"
#include "storage/lazy_cache.h"
#include "storage/strided_read.h"

namespace tensorctl {
namespace {

class HeldStorage final : public DerivedStorage {
 public:
  explicit HeldStorage(const StoragePtr& source) : DerivedStorage(source, source->size()) {}

  [[nodiscard]] bool is_sequential() const override { return false; }

  void will_read(std::uint64_t offset, std::uint64_t /*byte_size*/) const override {
    if (offset == 0) source().will_read(0, size());
  }

  void release_caches() const override {
    bytes_.release();
    source().release_caches();
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    const std::shared_ptr<const Buffer> bytes = bytes_.get([&] {
      Buffer buffer;
      source().read(0, buffer.resize(size()));
      return buffer;
    });
    std::memcpy(into.data(), bytes->bytes().data() + offset, into.size());
  }

  LazyCache<Buffer> bytes_;
};

}  // namespace

StoragePtr held_if_small(StoragePtr source) {
  // Above this, a transpose holds a band itself.
  if (source->size() > strided_window_bytes) return source;
  return std::make_shared<HeldStorage>(source);
}

}  // namespace tensorctl
