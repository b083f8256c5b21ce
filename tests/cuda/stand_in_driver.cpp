// A CUDA driver over host memory. It puts off all queued work for as long as the rules allow, so that a missing wait
// gives wrong values, and it fails on request.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <iterator>
#include <map>
#include <mutex>
#include <string>

namespace {

constexpr int invalid_value = 1;
constexpr int invalid_context = 201;
constexpr int not_found = 500;
constexpr int unsupported_during_capture = 900;

struct FakeStream {
  std::deque<std::function<void()>> queued;
  std::uint64_t done = 0;

  [[nodiscard]] std::uint64_t end() const { return done + queued.size(); }
  void run_to(std::uint64_t position) {
    while (done < position) {
      const std::function<void()> work = std::move(queued.front());
      queued.pop_front();
      ++done;
      work();
    }
  }
};

struct FakeEvent {
  FakeStream* stream = nullptr;
  std::uint64_t position = 0;

  void finish() const {
    if (stream != nullptr) stream->run_to(position);
  }
};

using Ranges = std::map<std::uintptr_t, std::size_t>;

struct Machine {
  std::mutex mutex;
  std::map<void*, FakeStream> streams;
  Ranges pinned;
  Ranges allocations;
  std::map<std::string, std::uint64_t> calls;
  std::string failing;
  std::uint64_t calls_before_failing = 0;
  int failure = 0;
};

Machine& machine() {
  static auto* const one = new Machine;
  return *one;
}

constexpr int relaxed_capture = 2;

thread_local int context_depth = 0;
thread_local int capture_mode = 0;

std::uintptr_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
void* pointer_to(std::uint64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

Ranges::const_iterator find_range(const Ranges& ranges, std::uintptr_t address) {
  const auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return ranges.end();
  const auto range = std::prev(after);
  return address < range->first + range->second ? range : ranges.end();
}

int serve(const char* name, const std::function<int()>& work, bool needs_context = true) {
  Machine& state = machine();
  const std::lock_guard lock(state.mutex);
  ++state.calls[name];
  if (needs_context && context_depth == 0) return invalid_context;
  // As if another thread were capturing a graph.
  if (needs_context && capture_mode != relaxed_capture) return unsupported_during_capture;
  if (state.failing == name && state.calls_before_failing-- == 0) {
    state.failing.clear();
    return state.failure;
  }
  return work();
}

int copy(void* to, const void* from, std::size_t byte_size, std::uint64_t on_device, const void* on_host,
         void* handle) {
  Machine& state = machine();
  const auto allocation = find_range(state.allocations, on_device);
  if (allocation != state.allocations.end() && on_device + byte_size > allocation->first + allocation->second)
    return invalid_value;
  FakeStream& stream = state.streams[handle];
  stream.queued.emplace_back([=] { std::memcpy(to, from, byte_size); });
  if (find_range(state.pinned, number_of(on_host)) == state.pinned.end()) stream.run_to(stream.end());
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's
extern "C" {

int cuInit(unsigned /*flags*/) {
  return serve(
      "cuInit", [] { return 0; }, false);
}

int cuGetErrorName(int status, const char** name) {
  *name = status == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : status == invalid_value ? "CUDA_ERROR_INVALID_VALUE" : nullptr;
  return *name == nullptr ? invalid_value : 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  *context = &machine();
  return 0;
}

int cuCtxPushCurrent_v2(void* context) {
  if (context != &machine()) return invalid_context;
  ++context_depth;
  return 0;
}

int cuCtxPopCurrent_v2(void** /*context*/) {
  --context_depth;
  return 0;
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return 0;
}

int cuMemHostAlloc(void** memory, std::size_t byte_size, unsigned /*flags*/) {
  return serve("cuMemHostAlloc", [&] {
    *memory = std::aligned_alloc(4096, (byte_size + 4095) / 4096 * 4096);
    machine().pinned[number_of(*memory)] = byte_size;
    return 0;
  });
}

int cuMemFreeHost(void* memory) {
  return serve("cuMemFreeHost", [&] {
    machine().pinned.erase(number_of(memory));
    std::free(memory);
    return 0;
  });
}

int cuMemGetAddressRange_v2(std::uint64_t* start, std::size_t* byte_size, std::uint64_t address) {
  return serve("cuMemGetAddressRange", [&] {
    const auto range = find_range(machine().allocations, address);
    if (range == machine().allocations.end()) return not_found;
    *start = range->first;
    *byte_size = range->second;
    return 0;
  });
}

int cuMemcpyHtoDAsync_v2(std::uint64_t to, const void* from, std::size_t byte_size, void* stream) {
  return serve("cuMemcpyHtoDAsync", [&] { return copy(pointer_to(to), from, byte_size, to, from, stream); });
}

int cuMemcpyDtoHAsync_v2(void* to, std::uint64_t from, std::size_t byte_size, void* stream) {
  return serve("cuMemcpyDtoHAsync", [&] { return copy(to, pointer_to(from), byte_size, from, to, stream); });
}

int cuStreamCreate(void** stream, unsigned /*flags*/) {
  return serve("cuStreamCreate", [&] {
    *stream = pointer_to(0x10000 + machine().streams.size());
    machine().streams[*stream];
    return 0;
  });
}

int cuStreamSynchronize(void* handle) {
  return serve("cuStreamSynchronize", [&] {
    FakeStream& stream = machine().streams[handle];
    stream.run_to(stream.end());
    return 0;
  });
}

int cuStreamWaitEvent(void* stream, void* event, unsigned /*flags*/) {
  return serve("cuStreamWaitEvent", [&] {
    machine().streams[stream].queued.emplace_back([as_now = *static_cast<FakeEvent*>(event)] { as_now.finish(); });
    return 0;
  });
}

int cuEventCreate(void** event, unsigned /*flags*/) {
  return serve("cuEventCreate", [&] {
    *event = new FakeEvent;
    return 0;
  });
}

int cuEventDestroy_v2(void* event) {
  return serve("cuEventDestroy", [&] {
    delete static_cast<FakeEvent*>(event);
    return 0;
  });
}

int cuEventRecord(void* event, void* handle) {
  return serve("cuEventRecord", [&] {
    FakeStream& stream = machine().streams[handle];
    *static_cast<FakeEvent*>(event) = {&stream, stream.end()};
    return 0;
  });
}

int cuEventSynchronize(void* event) {
  return serve("cuEventSynchronize", [&] {
    static_cast<FakeEvent*>(event)->finish();
    return 0;
  });
}

// ---- For the tests ----

/// Stands for a kernel that has been launched, and has not run yet.
void stand_in_queue_fill(void* stream, void* memory, int byte, std::size_t byte_size) {
  const std::lock_guard lock(machine().mutex);
  machine().streams[stream].queued.emplace_back([=] { std::memset(memory, byte, byte_size); });
}

/// No copy may run over its end. A size of 0 frees it.
void stand_in_declare_allocation(void* memory, std::size_t byte_size) {
  const std::lock_guard lock(machine().mutex);
  machine().allocations[number_of(memory)] = byte_size;
  if (byte_size == 0) machine().allocations.erase(number_of(memory));
}

void stand_in_fail(const char* name, std::uint64_t calls_before, int status) {
  const std::lock_guard lock(machine().mutex);
  machine().failing = name;
  machine().calls_before_failing = calls_before;
  machine().failure = status;
}

/// How often the function was called, or for "pinned" the bytes that are, or for "queued" the work that has not run.
std::uint64_t stand_in_count(const char* name) {
  const std::lock_guard lock(machine().mutex);
  std::uint64_t total = 0;
  if (name == std::string("pinned")) {
    for (const auto& range : machine().pinned) total += range.second;
  } else if (name == std::string("queued")) {
    for (const auto& stream : machine().streams) total += stream.second.queued.size();
  }
  return total + machine().calls[name];
}
}
// NOLINTEND(readability-identifier-naming)
