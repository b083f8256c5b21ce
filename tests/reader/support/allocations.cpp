#include "reader/support/allocations.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

tensorctl::testing::Allocations& tensorctl::testing::allocations() {
  thread_local Allocations of_this_thread;
  return of_this_thread;
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  tensorctl::testing::Allocations& made = tensorctl::testing::allocations();
  void* memory = nullptr;
  const std::size_t boundary = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
  if (made.count >= made.fail_from || ::posix_memalign(&memory, boundary, size) != 0) throw std::bad_alloc();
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

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
