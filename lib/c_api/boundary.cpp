// Checks the arguments of C calls, and fills in the caller's error.
#include "c_api/boundary.h"

#include <new>
#include <stdexcept>

#include "core/checked.h"
#include "tensorctl/version.h"

namespace tensorctl::c_api {
namespace {

static_assert(TENSORCTL_INVALID_ARGUMENT == static_cast<int>(ErrorCode::invalid_argument) &&
              TENSORCTL_NOT_FOUND == static_cast<int>(ErrorCode::not_found) &&
              TENSORCTL_CORRUPT == static_cast<int>(ErrorCode::corrupt) &&
              TENSORCTL_UNSUPPORTED == static_cast<int>(ErrorCode::unsupported) &&
              TENSORCTL_IO == static_cast<int>(ErrorCode::io) && TENSORCTL_LIMIT == static_cast<int>(ErrorCode::limit));

tensorctl_status report(tensorctl_status status, std::string_view message, tensorctl_error* error) {
  if (error == nullptr) return status;
  char* next = error->message;
  if (message.size() >= sizeof error->message) {
    // The cause comes last, so a long message loses its start, up to a whole character.
    constexpr std::string_view ellipsis = "...";
    next = std::copy(ellipsis.begin(), ellipsis.end(), next);
    message.remove_prefix(message.size() + ellipsis.size() + 1 - sizeof error->message);
    while (!message.empty() && (message.front() & 0xc0) == 0x80) message.remove_prefix(1);
  }
  *std::copy(message.begin(), message.end(), next) = '\0';
  return status;
}

}  // namespace

tensorctl_status report_exception(tensorctl_error* error) noexcept {
  try {
    throw;
  } catch (const Error& failure) {
    return report(static_cast<tensorctl_status>(failure.code()), failure.what(), error);
  } catch (const std::bad_alloc&) {
    return report(TENSORCTL_OUT_OF_MEMORY, "out of memory", error);
  } catch (const std::length_error&) {
    return report(TENSORCTL_OUT_OF_MEMORY, "out of memory", error);
  } catch (const std::exception& failure) {
    return report(TENSORCTL_INTERNAL, failure.what(), error);
  } catch (...) {
    return report(TENSORCTL_INTERNAL, "an unknown exception", error);
  }
}

void check_struct_size(std::size_t struct_size, std::size_t first_size) {
  constexpr std::size_t largest_struct = 4096;
  if (struct_size < first_size || struct_size > largest_struct) {
    fail(ErrorCode::invalid_argument, "struct_size is {}; set it to the size of the struct", struct_size);
  }
}

void copy_options(const void* given, std::size_t first_size, MutableBytes ours) {
  const auto* first = static_cast<const std::byte*>(given);
  const Bytes theirs(first, load_unaligned<std::size_t>(first));
  check_struct_size(theirs.size(), first_size);
  const std::size_t shared = std::min(theirs.size(), ours.size());
  if (as_text(theirs).find_first_not_of('\0', shared) != std::string_view::npos) {
    fail(ErrorCode::unsupported, "an option is set that needs a newer tensorctl than {}", version());
  }
  std::memcpy(ours.data(), theirs.data(), shared);
}

DType dtype_from_c(tensorctl_dtype number) {
  const std::optional<DType> dtype = find_dtype(static_cast<std::uint64_t>(number));
  if (!dtype) fail(ErrorCode::invalid_argument, "{} is not a dtype", number);
  return *dtype;
}

Bytes bytes_from_c(const void* data, std::size_t byte_size, std::string_view name) {
  return {static_cast<const std::byte*>(byte_size == 0 ? data : required(data, name)), byte_size};
}

}  // namespace tensorctl::c_api

// The names below are string literals, so a NUL follows each.

uint32_t tensorctl_api_version() { return TENSORCTL_API_VERSION; }

const char* tensorctl_version() { return tensorctl::version().data(); }

const char* tensorctl_status_name(tensorctl_status status) {
  switch (status) {
    case TENSORCTL_OK: return "ok";
    case TENSORCTL_OUT_OF_MEMORY: return "out_of_memory";
    case TENSORCTL_INTERNAL: return "internal";
    default: return to_string(static_cast<tensorctl::ErrorCode>(status)).data();
  }
}

const char* tensorctl_dtype_name(tensorctl_dtype dtype) {
  const auto found = tensorctl::find_dtype(static_cast<std::uint64_t>(dtype));
  return found ? to_string(*found).data() : "";
}

tensorctl_dtype tensorctl_find_dtype(const char* name) {
  const auto found = tensorctl::find_dtype(name == nullptr ? "" : name);
  return found ? static_cast<tensorctl_dtype>(*found) : 0;
}
