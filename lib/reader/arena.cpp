// Bumps a pointer through a list of blocks.
#include "reader/arena.h"

#include <algorithm>

#include "core/checked.h"

// Weak, so that an app that is built with AddressSanitizer gets the checks from a library that was built without it.
// Mach-O has no weak references to symbols that the linker never sees, so there they take a sanitized build.
#if defined(__ELF__)
#define TENSORCTL_MAY_HAVE_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TENSORCTL_MAY_HAVE_ASAN
#endif
#endif

#ifdef TENSORCTL_MAY_HAVE_ASAN
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#endif

namespace tensorctl::embedded {
namespace {

constexpr std::size_t arena_alignment = 64;
constexpr std::uint64_t smallest_block = std::uint64_t{1} << 14;

void set_usable([[maybe_unused]] Bytes memory, [[maybe_unused]] bool is_usable) {
#ifdef TENSORCTL_MAY_HAVE_ASAN
  auto* const mark = is_usable ? __asan_unpoison_memory_region : __asan_poison_memory_region;
  if (mark != nullptr) mark(memory.data(), memory.size());
#endif
}

}  // namespace

Arena::~Arena() {
  clear();
  free_unused_blocks();
}

MutableBytes Arena::allocate(std::size_t byte_size) {
  // At least one byte lies unused after each, so that an overrun is caught too.
  const std::size_t padded = (byte_size / arena_alignment + 1) * arena_alignment;
  Block& block = block_with_room(padded);
  const MutableBytes bytes = block.memory.bytes().subspan(block.used, byte_size);
  block.used += padded;
  set_usable(bytes, true);
  return bytes;
}

void Arena::clear() noexcept {
  for (Block& block : blocks_) set_usable(block.memory.bytes().first(std::exchange(block.used, 0)), false);
}

void Arena::free_unused_blocks() noexcept {
  for (const Block& block : blocks_) {
    if (block.used == 0) set_usable(block.memory.bytes(), true);
  }
  std::erase_if(blocks_, [](const Block& block) { return block.used == 0; });
}

std::uint64_t Arena::reserved_bytes() const noexcept {
  std::uint64_t total = 0;
  for (const Block& block : blocks_) total += block.memory.capacity();
  return total;
}

Arena::Block& Arena::block_with_room(std::size_t byte_size) {
  for (Block& block : blocks_) {
    if (block.memory.capacity() - block.used >= byte_size) return block;
  }
  const std::uint64_t growth = std::max(smallest_block, std::min(reserved_bytes(), largest_growth_));
  // They have just proved too small, and requests that keep growing would pile them up.
  free_unused_blocks();
  Block block;
  block.memory.resize(std::max<std::uint64_t>(byte_size, growth / arena_alignment * arena_alignment));
  blocks_.push_back(std::move(block));
  set_usable(blocks_.back().memory.bytes(), false);
  return blocks_.back();
}

}  // namespace tensorctl::embedded
