// The few functions of the CUDA driver that we call, declared from its documented ABI.
#pragma once

#include <cstddef>

#include "tensorctl/cuda.h"

namespace tensorctl::cuda {

using Status = int;
using Handle = void*;

inline constexpr Status out_of_memory = 2;

struct Driver {
  Status (*init)(unsigned flags);
  Status (*error_name)(Status status, const char** name);
  Status (*device_count)(int* count);
  Status (*get_device)(int* device, int ordinal);
  Status (*retain_primary_context)(Handle* context, int device);
  Status (*push_context)(Handle context);
  Status (*pop_context)(Handle* context);
  Status (*exchange_capture_mode)(int* mode);
  Status (*allocate_pinned)(void** memory, std::size_t byte_size, unsigned flags);
  Status (*free_pinned)(void* memory);
  Status (*address_range)(Address* start, std::size_t* byte_size, Address address);
  Status (*copy_to_device)(Address to, const void* from, std::size_t byte_size, Handle stream);
  Status (*copy_to_host)(void* to, Address from, std::size_t byte_size, Handle stream);
  Status (*create_stream)(Handle* stream, unsigned flags);
  Status (*finish_stream)(Handle stream);
  Status (*make_stream_wait)(Handle stream, Handle event, unsigned flags);
  Status (*create_event)(Handle* event, unsigned flags);
  Status (*destroy_event)(Handle event);
  Status (*record_event)(Handle event, Handle stream);
  Status (*finish_event)(Handle event);
};

/// Loaded and initialised. Throws Error: unsupported, not_found.
[[nodiscard]] const Driver& driver();

/// Throws Error (io) for any status but success. `work` completes "the GPU could not".
void require_success(Status status, const char* work);

}  // namespace tensorctl::cuda
