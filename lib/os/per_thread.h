// An object for each thread, destroyed when the thread ends.
#pragma once

#if defined(__MINGW32__) && !defined(__clang__)
#include <cxxabi.h>

#include <new>
#endif

namespace tensorctl::os {

/// Use it instead of `thread_local` for a type with a destructor. There is one for each type.
template <class T>
[[nodiscard]] T& per_thread() {
#if defined(__MINGW32__) && !defined(__clang__)
  // GCC for Windows frees the memory of a thread's variables before it runs their destructors.
  thread_local T* own = nullptr;
  if (own == nullptr) {
    own = new T();
    abi::__cxa_thread_atexit([](void* object) { delete static_cast<T*>(object); }, own, nullptr);
  }
  return *own;
#else
  thread_local T own;
  return own;
#endif
}

}  // namespace tensorctl::os
