// Loads libcuda, and puts its statuses into words.
#include "cuda/driver.h"

#include <cerrno>

#include "core/fail.h"
#include "os/shared_library.h"

namespace tensorctl::cuda {
namespace {

std::string name_of(const Driver& functions, Status status) {
  const char* name = nullptr;
  return functions.error_name(status, &name) == 0 && name != nullptr ? name : text("status {}", status);
}

Driver load_driver() {
  void* const library = os::load_shared_library("libcuda.so.1", "nvcuda.dll");
  if (library == nullptr)
    fail(ErrorCode::unsupported, "there is no NVIDIA driver here: its library libcuda does not load");
  Driver loaded{};
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(os::find_function(library, name));
    if (function == nullptr) fail(ErrorCode::unsupported, "the NVIDIA driver is too old: it lacks {}", name);
  };
  find(loaded.init, "cuInit");
  find(loaded.error_name, "cuGetErrorName");
  find(loaded.device_count, "cuDeviceGetCount");
  find(loaded.get_device, "cuDeviceGet");
  find(loaded.retain_primary_context, "cuDevicePrimaryCtxRetain");
  find(loaded.push_context, "cuCtxPushCurrent_v2");
  find(loaded.pop_context, "cuCtxPopCurrent_v2");
  find(loaded.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  find(loaded.allocate_pinned, "cuMemHostAlloc");
  find(loaded.free_pinned, "cuMemFreeHost");
  find(loaded.address_range, "cuMemGetAddressRange_v2");
  find(loaded.copy_to_device, "cuMemcpyHtoDAsync_v2");
  find(loaded.copy_to_host, "cuMemcpyDtoHAsync_v2");
  find(loaded.create_stream, "cuStreamCreate");
  find(loaded.finish_stream, "cuStreamSynchronize");
  find(loaded.make_stream_wait, "cuStreamWaitEvent");
  find(loaded.create_event, "cuEventCreate");
  find(loaded.destroy_event, "cuEventDestroy_v2");
  find(loaded.record_event, "cuEventRecord");
  find(loaded.finish_event, "cuEventSynchronize");
  constexpr Status no_device = 100;
  const Status status = loaded.init(0);
  if (status == no_device) fail(ErrorCode::not_found, "the NVIDIA driver sees no GPU (is CUDA_VISIBLE_DEVICES set?)");
  if (status != 0) fail(ErrorCode::unsupported, "the NVIDIA driver does not start: {}", name_of(loaded, status));
  return loaded;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

void require_success(Status status, const char* work) {
  if (status == 0) return;
  throw Error(ErrorCode::io, text("the GPU could not {}: {}", work, name_of(driver(), status)),
              status == out_of_memory ? ENOMEM : 0);
}

}  // namespace tensorctl::cuda
