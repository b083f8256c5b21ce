#include "core/buffer.h"

#include <sys/mman.h>

#include <array>
#include <new>
#include <utility>

namespace tensorctl {
namespace {

constexpr std::align_val_t buffer_alignment{64};
constexpr std::size_t huge_page = std::size_t{2} << 20;
// A larger buffer is a one-off that should not stay with the thread.
constexpr std::size_t largest_spare_bytes = std::size_t{4} << 20;

struct Spares {
  std::array<Buffer, 6> buffers;
  std::size_t count = 0;
};

thread_local Spares spares;

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t byte_size) {
#ifdef MADV_HUGEPAGE
  if (std::align(huge_page, huge_page, start, byte_size) != nullptr)
    ::madvise(start, byte_size / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

void Buffer::Free::operator()(std::byte* memory) const { ::operator delete(memory, buffer_alignment); }

MutableBytes Buffer::resize(std::size_t byte_size) {
  if (byte_size > capacity_) {
    *this = Buffer();
    memory_.reset(static_cast<std::byte*>(::operator new(byte_size, buffer_alignment)));
    capacity_ = byte_size;
    if (byte_size > largest_spare_bytes) prefer_huge_pages(memory_.get(), byte_size);
  }
  size_ = byte_size;
  return bytes();
}

Scratch::Scratch() {
  if (spares.count > 0) buffer_ = std::exchange(spares.buffers[--spares.count], Buffer());
}

Scratch::~Scratch() {
  if (spares.count < spares.buffers.size() && buffer_.capacity() <= largest_spare_bytes) {
    spares.buffers[spares.count++] = std::move(buffer_);
  }
}

Bytes Scratch::fetch(const Storage& storage, std::uint64_t offset, std::uint64_t byte_size) {
  if (const std::optional<Bytes> mapped = storage.find_mapped(offset, byte_size)) return *mapped;
  const MutableBytes bytes = resize(byte_size);
  storage.read(offset, bytes);
  return bytes;
}

}  // namespace tensorctl
