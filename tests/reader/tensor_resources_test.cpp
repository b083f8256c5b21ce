#include "tensorctl/tensor_resources.h"

#include <dlpack/dlpack.h>

#include "reader/support/allocations.h"
#include "reader/support/model.h"
#include "tensorctl/dlpack.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace tensorctl::testing {
namespace {

void count_release(void* counter) { ++*static_cast<int*>(counter); }

/// Six floats, as another library would hand them over.
struct ForeignOutput {
  ForeignOutput() {
    managed.dl_tensor = {values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
    managed.manager_ctx = &releases;
    managed.deleter = [](DLManagedTensor* self) { count_release(self->manager_ctx); };
  }

  std::vector<float> values = counting(6);
  Shape shape = {2, 3};
  int releases = 0;
  DLManagedTensor managed{};
};

TEST_CASE("resources: buffers are aligned zeros, and a tensor must fit its buffer") {
  TensorResources resources;
  resources.make_buffer<std::int32_t>(3)[1] = 7;
  resources.clear_tensors();
  CHECK(resources.make_buffer<std::int32_t>(3)[1] == 0);
  const std::span<float> buffer = resources.make_buffer<float>(6);
  CHECK(reinterpret_cast<std::uintptr_t>(buffer.data()) % TensorResources::alignment == 0);
  CHECK(resources.make_tensor({2, 3}, buffer).values<float>().data() == buffer.data());
  CHECK(resources.make_tensor(DType::bf16, {2, 5}).bytes.size() == 20);
  CHECK(resources.live_bytes() == 12 + 24 + 20);
  check_error(ErrorCode::invalid_argument, "f32 [2, 4] needs 32 bytes, but the buffer has 24", [&] {
    (void)resources.make_tensor({2, 4}, buffer);
  });
  check_error(ErrorCode::invalid_argument, "negative", [&] { (void)resources.make_tensor(DType::f32, {-1}); });
  check_error(ErrorCode::invalid_argument, "overflows", [&] {
    (void)resources.make_tensor(DType::f32, {INT64_MAX, 2});
  });
  check_error(ErrorCode::invalid_argument, "is i64, not f32",
              [&] { (void)resources.make_tensor(DType::i64, {}).values<float>(); });
}

TEST_CASE("resources: tensors from scalars, strings and nested vectors") {
  TensorResources resources;
  const MutableTensorView scalar = resources.make_tensor_from(2.5F);
  CHECK((scalar.shape.empty() && scalar.values<float>()[0] == 2.5F));
  CHECK(resources.make_tensor_from("one").view().strings() == std::vector<std::string_view>{"one"});
  CHECK(text_in(resources.make_tensor_from(std::vector<bool>{true, true}).bytes) == "\1\1");

  const auto ids = resources.make_tensor_from(std::vector<std::vector<std::int64_t>>{{1, 2, 3}, {4, 5, 6}});
  CHECK(shape_text(ids.shape) == "[2, 3]");
  CHECK(text_in(ids.bytes) == raw<std::int64_t>({1, 2, 3, 4, 5, 6}));
  const auto words = resources.make_tensor_from(std::vector<std::vector<std::string>>{{"a"}, {""}});
  CHECK(words.view().strings() == std::vector<std::string_view>{"a", ""});
  CHECK(shape_text(resources.make_tensor_from(std::vector<std::vector<float>>()).shape) == "[0, 0]");

  const std::vector<std::vector<std::vector<int>>> ragged = {{{1, 2}, {3, 4}}, {{5, 6}, {7}}};
  check_error(ErrorCode::invalid_argument, "the vector at [1, 1] has 1 item, but the one at [0, 0] has 2",
              [&] { (void)resources.make_tensor_from(ragged); });
}

TEST_CASE("resources: outputs are released once, and apart from the tensors that it made") {
  ForeignOutput output;
  {
    TensorResources resources;
    const MutableTensorView input = resources.make_tensor_from(7);
    CHECK(resources.adopt_output(&output.managed).values<float>().data() == output.values.data());
    resources.clear_outputs();
    CHECK((output.releases == 1 && input.values<int>()[0] == 7 && resources.live_bytes() == 4));
    const TensorView adopted = resources.adopt_output(DType::f32, {6}, std::as_bytes(std::span(output.values)),
                                                      count_release, &output.releases);
    resources.clear_tensors();
    CHECK((output.releases == 1 && adopted.shape[0] == 6 && resources.live_bytes() == 24));
  }
  CHECK(output.releases == 2);
}

TEST_CASE("resources: DLPack outputs with strides are copied, and refused ones are released") {
  ForeignOutput output;
  TensorResources resources;
  Shape strides = {-1, 2};
  output.managed.dl_tensor.strides = strides.data();
  output.managed.dl_tensor.byte_offset = sizeof(float);
  CHECK(text_in(resources.adopt_output(&output.managed).bytes) == raw<float>({1, 3, 5, 0, 2, 4}));
  output.managed.dl_tensor.dtype.lanes = 4;
  check_error(ErrorCode::unsupported, "4 lanes", [&] { resources.adopt_output(&output.managed); });
  output.managed.dl_tensor.device.device_type = kDLCUDA;
  check_error(ErrorCode::unsupported, "copy it to the CPU", [&] { resources.adopt_output(&output.managed); });
  CHECK(output.releases == 2);
  CHECK(text_in(resources.adopt_output(to_dlpack(Reader::open(model_path("plain")).get("ids"))).bytes) ==
        raw<std::int64_t>({5, 6}));
}

TEST_CASE("resources: the budget covers what is made and what is adopted") {
  ForeignOutput output;
  TensorResources resources(100);
  (void)resources.make_buffer<float>(20);
  check_error(ErrorCode::limit, "budget of 100 bytes, of which 80", [&] { (void)resources.make_buffer<float>(6); });
  check_error(ErrorCode::limit, "budget", [&] { resources.adopt_output(&output.managed); });
  CHECK(output.releases == 1);
  resources.clear_tensors();
  CHECK(resources.make_buffer<float>(25).size() == 25);
  resources.clear_tensors();
  resources.trim();
  CHECK(resources.reserved_bytes() == 0);
}

TEST_CASE("resources: a steady serving loop allocates nothing") {
  ForeignOutput output;
  const std::vector<std::vector<std::string>> words = {{"some", "words"}};
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    TensorResources resources;
    const auto serve = [&] {
      std::mt19937_64 random(seed);
      for (int count = 0; count < 20; ++count) {
        (void)resources.make_tensor(DType::f32, {static_cast<std::int64_t>(random() % (1U << random() % 18)), 2});
      }
      (void)resources.make_tensor_from(words);
      resources.adopt_output(&output.managed);
      resources.clear_outputs();
      resources.clear_tensors();
    };
    CAPTURE(seed);
    CHECK(allocations_of(serve).count > 0);
    CHECK(allocations_of(serve).count == 0);
  }
}

#ifdef __SANITIZE_ADDRESS__
TEST_CASE("resources: AddressSanitizer sees an overrun, and a use after a clear") {
  TensorResources resources;
  const std::span<float> buffer = resources.make_buffer<float>(16);
  CHECK(__asan_region_is_poisoned(buffer.data(), buffer.size_bytes()) == nullptr);
  CHECK(__asan_address_is_poisoned(buffer.data() + buffer.size()) == 1);
  resources.clear_tensors();
  CHECK(__asan_address_is_poisoned(buffer.data()) == 1);
}
#endif

}  // namespace
}  // namespace tensorctl::testing
