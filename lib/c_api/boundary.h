// What every C function needs: exceptions turned into statuses, and arguments into C++ types.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "core/fail.h"
#include "tensorctl/c_api.h"
#include "tensorctl/reader.h"

// NOLINTBEGIN(readability-identifier-naming)
struct tensorctl_reader {
  tensorctl::Reader reader;
};
// NOLINTEND(readability-identifier-naming)

namespace tensorctl::c_api {

/// The status of the exception that is being handled. Allocates nothing.
[[nodiscard]] tensorctl_status report_exception(tensorctl_error* error) noexcept;

template <class Work>
[[nodiscard]] tensorctl_status guarded(tensorctl_error* error, const Work& work) noexcept {
  try {
    work();
    return TENSORCTL_OK;
  } catch (...) {
    return report_exception(error);
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, "the argument \"{}\" is null", name);
  return pointer;
}

/// Stores the handle that `make` returns, or null if it throws.
template <class Handle, class Make>
[[nodiscard]] tensorctl_status make_handle(Handle** result, tensorctl_error* error, const Make& make) noexcept {
  return guarded(error, [&] {
    if (result == nullptr) fail(ErrorCode::invalid_argument, "the place for the result is null");
    *result = nullptr;
    *result = make();
  });
}

/// Throws unless `struct_size` is plausible for a struct that had `first_size` bytes in the first release.
void check_struct_size(std::size_t struct_size, std::size_t first_size);

/// Copies the caller's options, which may come from an older or a newer header than ours.
void copy_options(const void* given, std::size_t first_size, MutableBytes ours);

template <class Options>
[[nodiscard]] Options options_or_defaults(const Options* given, std::size_t first_size) {
  Options options{};
  if (given != nullptr) copy_options(given, first_size, std::as_writable_bytes(std::span(&options, 1)));
  return options;
}

[[nodiscard]] DType dtype_from_c(tensorctl_dtype number);
[[nodiscard]] Bytes bytes_from_c(const void* data, std::size_t byte_size, std::string_view name);

[[nodiscard]] inline tensorctl_string to_c(const std::string& text) { return {text.c_str(), text.size()}; }

[[nodiscard]] inline tensorctl_view to_c(const TensorView& view) {
  return {static_cast<tensorctl_dtype>(view.dtype), static_cast<std::uint32_t>(view.shape.size()), view.shape.data(),
          view.bytes.data(), view.bytes.size()};
}

}  // namespace tensorctl::c_api
