// Allocates buffers, and keeps freed ones for reuse.
#include "core/buffer.h"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "core/checked.h"
#include "os/pages.h"
#include "os/per_thread.h"

namespace tensorctl {
namespace {

constexpr std::size_t buffer_alignment = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;
// A larger buffer is a one-off that should not stay with the thread.
constexpr std::size_t largest_spare_bytes = std::size_t{4} << 20;

struct Spares {
  std::array<Buffer, 6> buffers;
  std::size_t count = 0;
};

}  // namespace

void prefer_huge_pages(void* start, std::size_t byte_size) {
  if (std::align(huge_page, huge_page, start, byte_size) != nullptr)
    os::advise_huge_pages(start, byte_size / huge_page * huge_page);
}

void Buffer::Free::operator()(std::byte* memory) const {
  if (mapped_bytes == 0) return ::operator delete(memory - lead);
  os::unmap(memory - lead, mapped_bytes);
}

MutableBytes Buffer::resize(std::size_t byte_size) {
  if (byte_size > capacity_) {
    *this = Buffer();
    if (byte_size > SIZE_MAX - buffer_alignment) throw std::bad_alloc();
    // Aligned by hand, since glibc before 2.38 does not reuse a freed aligned block for the next one of its size.
    auto* memory = static_cast<std::byte*>(::operator new(byte_size + buffer_alignment));
    const std::size_t lead = gap_to_multiple(reinterpret_cast<std::uintptr_t>(memory), buffer_alignment);
    memory_ = {memory + lead, Free{lead, 0}};
    capacity_ = byte_size;
    if (byte_size > largest_spare_bytes) prefer_huge_pages(memory_.get(), byte_size);
  }
  size_ = byte_size;
  return bytes();
}

MutableBytes Buffer::resize_in_pages(std::size_t byte_size) {
  if (byte_size <= std::max(capacity_, huge_page)) return resize(byte_size);
  *this = Buffer();
  const std::size_t mapped_bytes = byte_size + huge_page;
  std::byte* pages = os::map_zeros(mapped_bytes);
  if (pages == nullptr) throw std::bad_alloc();
  const std::size_t lead = gap_to_multiple(reinterpret_cast<std::uintptr_t>(pages), huge_page);
  memory_ = {pages + lead, Free{lead, mapped_bytes}};
  size_ = capacity_ = byte_size;
  prefer_huge_pages(memory_.get(), byte_size);
  return bytes();
}

Scratch::Scratch() {
  auto& spares = os::per_thread<Spares>();
  if (spares.count > 0) buffer_ = std::exchange(spares.buffers[--spares.count], Buffer());
}

Scratch::~Scratch() {
  auto& spares = os::per_thread<Spares>();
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
