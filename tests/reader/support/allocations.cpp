#include "reader/support/allocations.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

#ifdef _WIN32
void* allocate_aligned(std::size_t size, std::size_t alignment) { return ::_aligned_malloc(size, alignment); }
void free_aligned(void* memory) { ::_aligned_free(memory); }
#else
void* allocate_aligned(std::size_t size, std::size_t alignment) {
  void* memory = nullptr;
  return ::posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
}
void free_aligned(void* memory) { std::free(memory); }
#endif

}  // namespace

tensorctl::testing::Allocations& tensorctl::testing::allocations() {
  thread_local Allocations of_this_thread;
  return of_this_thread;
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  tensorctl::testing::Allocations& made = tensorctl::testing::allocations();
  const std::size_t boundary = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
  void* memory = made.count < made.fail_from ? allocate_aligned(size, boundary) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  ++made.count;
  made.bytes += size;
  return memory;
}

void* operator new(std::size_t size) { return operator new (size, std::align_val_t{alignof(std::max_align_t)}); }

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}

void operator delete(void* memory) noexcept { free_aligned(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { free_aligned(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { free_aligned(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  free_aligned(memory);
}
