#include <dlfcn.h>

#include <numeric>

#include "support/support.h"
#include "tensorctl/c_api.h"
#include "tensorctl/reader.h"

namespace tensorctl::testing {
namespace {

template <class Result = void, class... Arguments>
Result ask_stand_in(const char* name, Arguments... arguments) {
  static void* const library = dlopen(TENSORCTL_BIN_DIR "/../stand-in/libcuda.so.1", RTLD_NOW);
  REQUIRE(library != nullptr);
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

std::uint64_t count_in_driver(const char* name) { return ask_stand_in<std::uint64_t>("stand_in_count", name); }

/// It must be loaded before the library looks for a driver.
void use_stand_in() { CHECK(count_in_driver("queued") == 0); }

/// Memory that the stand-in takes for one allocation of the device.
class OnDevice {
 public:
  explicit OnDevice(std::span<std::int32_t> memory) : memory_(memory) { declare(memory.size_bytes()); }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { declare(0); }

 private:
  void declare(std::size_t byte_size) const {
    ask_stand_in("stand_in_declare_allocation", static_cast<void*>(memory_.data()), byte_size);
  }

  std::span<std::int32_t> memory_;
};

std::vector<std::int32_t> counting_from(std::int32_t first, std::size_t count) {
  std::vector<std::int32_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

cuda::Address address_on_device(const std::int32_t* values) { return reinterpret_cast<std::uintptr_t>(values); }

TEST_CASE("small neighbours travel to the GPU together, but never across two allocations") {
  constexpr std::size_t count = 2000;
  constexpr std::size_t length = 16;
  std::vector<std::int32_t> memory(count * length);
  const OnDevice first({memory.data(), 500 * length});
  const OnDevice second({&memory[500 * length], 1500 * length});
  std::vector<Tensor> tensors;
  std::vector<cuda::Address> addresses;
  for (std::size_t index = 0; index < count; ++index) {
    tensors.push_back(make_tensor("t", {length}, counting_from(static_cast<std::int32_t>(index * length), length)));
    addresses.push_back(address_on_device(&memory[index * length]));
  }
  const std::uint64_t copies_before = count_in_driver("cuMemcpyHtoDAsync");
  DeviceTarget target({}, addresses);
  transfer(tensors, target, 1);
  target.finish();
  CHECK(memory == counting_from(0, memory.size()));
  CHECK(count_in_driver("cuMemcpyHtoDAsync") - copies_before == 2);
}

TEST_CASE("pieces of any size arrive on many threads, through more than the pool holds") {
  use_stand_in();
  std::mt19937 random(7);
  std::vector<Tensor> tensors;
  std::vector<std::size_t> starts;
  std::size_t total = 0;
  while (total < (std::size_t{28} << 20)) {
    const std::size_t length = 1 + random() % (std::size_t{1} << (random() % 22));
    tensors.push_back(
        make_tensor("t", {static_cast<std::int64_t>(length)}, counting_from(static_cast<std::int32_t>(total), length)));
    starts.push_back(std::exchange(total, total + length));
  }
  std::vector<std::int32_t> memory(total);
  const OnDevice allocation(memory);
  std::vector<cuda::Address> addresses;
  addresses.reserve(starts.size());
  for (const std::size_t start : starts) addresses.push_back(address_on_device(&memory[start]));
  DeviceTarget target({}, addresses);
  transfer(tensors, target, 32);
  target.finish();
  CHECK(memory == counting_from(0, total));
  cuda::release_memory();
}

TEST_CASE("a C app reads whole tensors and slices to the GPU, and gets clear errors") {
  use_stand_in();
  const TemporaryFolder folder;
  constexpr std::size_t width = 600'000;
  Checkpoint model;
  model.add(make_tensor("wide", {3, width}, counting_from(0, 3 * width)));
  save(model, folder / "m.tckpt", {.sync = false});
  tensorctl_reader* reader = nullptr;
  const tensorctl_open_options open_options{.struct_size = sizeof open_options, .threads = 3};
  REQUIRE(tensorctl_open((folder / "m.tckpt").c_str(), &open_options, &reader, nullptr) == TENSORCTL_OK);

  std::vector<std::int32_t> whole(3 * width);
  std::vector<std::int32_t> column(3);
  const tensorctl_slice slice{1, 5, 6};
  const tensorctl_read_options sliced{.struct_size = sizeof sliced, .slices = &slice, .slice_count = 1};
  std::array<tensorctl_request, 2> requests = {
      {{"wide", nullptr, whole.data(), 12 * width}, {"wide", &sliced, column.data(), 12}}};
  ask_stand_in("stand_in_queue_fill", static_cast<void*>(&column), static_cast<void*>(whole.data()), 9,
               std::size_t{64});
  tensorctl_error error{};
  const auto read_to = [&](int device) {
    return tensorctl_read_many_to_cuda(reader, requests.data(), requests.size(), device, &column, &error);
  };
  CHECK(read_to(0) == TENSORCTL_OK);
  CHECK(whole == counting_from(0, 3 * width));
  CHECK(column == std::vector<std::int32_t>{5, width + 5, 2 * width + 5});
  CHECK(count_in_driver("queued") == 0);

  CHECK(read_to(3) == TENSORCTL_NOT_FOUND);
  CHECK(contains(error.message, "there is no GPU 3"));
  ask_stand_in("stand_in_fail", "cuMemcpyHtoDAsync", std::uint64_t{2}, 1);
  CHECK(read_to(0) == TENSORCTL_IO);
  CHECK(contains(error.message, "CUDA_ERROR_INVALID_VALUE"));
  CHECK(count_in_driver("pinned") + count_in_driver("queued") == 0);
  requests[1].byte_size = 8;
  CHECK(read_to(0) == TENSORCTL_INVALID_ARGUMENT);
  tensorctl_close(reader);
}

TEST_CASE("a piece that is larger than a pinned buffer arrives too") {
  use_stand_in();
  const std::vector<std::int32_t> values = counting_from(0, 700'001);
  std::vector<std::int32_t> memory(values.size());
  cuda::Upload upload({});
  const Bytes bytes = std::as_bytes(std::span(values));
  std::copy(bytes.begin(), bytes.end(), upload.buffer_for(address_on_device(memory.data()), bytes.size()).begin());
  upload.send();
  upload.finish();
  CHECK(memory == values);
}

}  // namespace
}  // namespace tensorctl::testing
