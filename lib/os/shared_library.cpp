// A file of its own, so that only a program that loads a library links the loader.
#include "os/shared_library.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace tensorctl::os {

#ifdef _WIN32

void* load_shared_library(const char* /*posix_name*/, const char* windows_name) {
  return ::LoadLibraryExA(windows_name, nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
}

AnyFunction find_function(void* library, const char* name) {
  return reinterpret_cast<AnyFunction>(::GetProcAddress(static_cast<HMODULE>(library), name));
}

#else

void* load_shared_library(const char* posix_name, const char* /*windows_name*/) {
  return ::dlopen(posix_name, RTLD_NOW | RTLD_LOCAL);
}

AnyFunction find_function(void* library, const char* name) {
  return reinterpret_cast<AnyFunction>(::dlsym(library, name));
}

#endif

}  // namespace tensorctl::os
