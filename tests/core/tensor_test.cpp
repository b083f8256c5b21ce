#include "support/support.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("dtype: names and numbers lead back to the table") {
  for (const DTypeInfo& type : all_dtypes()) {
    CHECK(find_dtype(type.name) == type.dtype);
    CHECK(find_dtype(static_cast<std::uint64_t>(type.dtype)) == type.dtype);
  }
  CHECK_FALSE(find_dtype("f33"));
  CHECK_FALSE(find_dtype(std::uint64_t{258}));
  CHECK(dtype_of<std::uint16_t>() == DType::u16);
  CHECK(dtype_of<std::int8_t>() == DType::i8);
}

TEST_CASE("tensor: sizes of whole, packed and block dtypes") {
  CHECK(byte_size(DType::c128, Shape{2, 3}) == 96);
  CHECK(byte_size(DType::f32, Shape{}) == 4);
  CHECK(byte_size(DType::i4, Shape{3}) == 2);
  CHECK(byte_size(DType::f6_e2m3, Shape{8}) == 6);
  CHECK(byte_size(DType::q4_k, Shape{2, 256}) == 288);
  CHECK(byte_size(DType::f32, Shape{5, 0}) == 0);
}

TEST_CASE("tensor: sizes that overflow are refused") {
  check_error(ErrorCode::corrupt, "overflows", [] { (void)element_count(Shape{1LL << 32, 1LL << 32}); });
  check_error(ErrorCode::corrupt, "overflows", [] { (void)element_count(Shape{0, 1LL << 32, 1LL << 32}); });
  check_error(ErrorCode::corrupt, "overflows", [] { (void)byte_size(DType::f32, Shape{1LL << 62}); });
  check_error(ErrorCode::corrupt, "negative", [] { (void)element_count(Shape{-1}); });
}

TEST_CASE("tensor: a view must lie inside its storage") {
  const Tensor base = make_tensor("base", {12}, counting(12));
  const ByteRange range = view_of(base, "v", {2, 2}, {-4, 2}, 5).viewed_range();
  CHECK(range.begin == 4);
  CHECK(range.end == 32);
  check_error(ErrorCode::corrupt, "tensor \"v\": the view ends at byte 52",
              [&] { validate(view_of(base, "v", {4}, {4}, 0)); });
  check_error(ErrorCode::corrupt, "starts 4 bytes outside", [&] { validate(view_of(base, "v", {2}, {-1}, 0)); });
  check_error(ErrorCode::corrupt, "overflows", [&] { validate(view_of(base, "v", {3}, {INT64_MIN}, 0)); });
  check_error(ErrorCode::corrupt, "do not fit the shape", [&] { validate(view_of(base, "v", {2, 2}, {1}, 0)); });
  check_error(ErrorCode::limit, "max_rank", [&] { validate(view_of(base, "v", Shape(65, 1), {}, 0)); });
  check_error(ErrorCode::invalid_argument, "needs 12 bytes, but 8", [] { (void)make_tensor<float>("v", {3}, {1, 2}); });
}

TEST_CASE("tensor: its extras must fit its shape") {
  const Checkpoint sound = every_feature();
  for (const char* name : {"coo", "csr", "quantized", "flagged", "blocks"}) {
    Tensor tensor = sound.at(name);
    tensor.shape.insert(tensor.shape.begin(), 1);
    if (tensor.dtype == DType::q8_0) tensor.shape = {2, 16};
    check_error(ErrorCode::corrupt, name, [&] { validate(tensor); });
  }
}

TEST_CASE("checkpoint: finds tensors by name, and keeps names distinct") {
  Checkpoint checkpoint;
  for (int index = 0; index < 500; ++index) checkpoint.add(make_tensor<int>(std::to_string(index), {}, {index}));
  for (int index = 0; index < 500; ++index)
    CHECK(read_values<int>(checkpoint.at(std::to_string(index))) == std::vector{index});
  CHECK(checkpoint.find("500") == nullptr);
  check_error(ErrorCode::not_found, "\"x\"", [&] { (void)checkpoint.at("x"); });
  check_error(ErrorCode::invalid_argument, "duplicate", [&] { checkpoint.add(checkpoint.at("7")); });

  const Tensor renamed = checkpoint.add_with_unique_name(checkpoint.at("7"));
  CHECK(renamed.name == "7#2");
  CHECK(renamed.original_name == "7");
  CHECK(checkpoint.storage_ids().back() == 7U);
}

}  // namespace
}  // namespace tensorctl::testing
