// What to read, from C's structs to those of the reader.
#pragma once

#include <vector>

#include "c_api/boundary.h"

namespace tensorctl::c_api {

[[nodiscard]] inline const Reader& reader_of(const tensorctl_reader* handle) {
  return required(handle, "reader")->reader;
}

/// Both throw Error: invalid_argument, unsupported.
[[nodiscard]] ReadOptions read_options(const tensorctl_read_options* given);
[[nodiscard]] std::vector<ReadRequest> read_requests(const tensorctl_request* given, std::size_t count);

[[nodiscard]] inline MutableBytes buffer_from_c(void* into, std::size_t byte_size) {
  return {static_cast<std::byte*>(byte_size == 0 ? into : required(into, "into")), byte_size};
}

}  // namespace tensorctl::c_api
