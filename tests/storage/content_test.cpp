#include <algorithm>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

std::string gather_plainly(const Tensor& view, const std::string& storage) {
  const std::int64_t width = info(view.dtype).block_bytes;
  std::string dense;
  for (std::int64_t flat = 0; flat < static_cast<std::int64_t>(view.element_count()); ++flat) {
    auto offset = static_cast<std::int64_t>(view.byte_offset);
    std::int64_t rest = flat;
    for (std::size_t axis = view.shape.size(); axis-- > 0; rest /= view.shape[axis])
      offset += rest % view.shape[axis] * view.strides[axis] * width;
    dense.append(storage, static_cast<std::size_t>(offset), static_cast<std::size_t>(width));
  }
  return dense;
}

void check_any_range(const Tensor& tensor, const std::string& expected, std::mt19937_64& random) {
  CHECK((bytes_of(tensor) == expected));
  const StoragePtr content = content_of(tensor);
  for (int round = 0; round < 4; ++round) {
    const std::size_t offset = random() % expected.size();
    const std::size_t size = random() % (expected.size() - offset + 1);
    CHECK((bytes_of(*slice_storage(content, offset, size)) == expected.substr(offset, size)));
  }
}

TEST_CASE("content: random views equal a plain gather, in any byte range") {
  const std::string bytes = random_bytes(40000, 0);
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    Tensor view{.dtype = std::array{DType::u8, DType::f16, DType::f32, DType::i64, DType::c128}[random() % 5],
                .storage = seed % 2 == 0 ? mapped(bytes) : unmapped(bytes),
                .byte_offset = 20000 + random() % 4};
    for (std::uint64_t rank = 1 + random() % 4; rank > 0; --rank) {
      view.shape.push_back(1 + static_cast<std::int64_t>(random() % 6));
      view.strides.push_back(static_cast<std::int64_t>(random() % 3 == 0 ? 20 + random() % 3 : random() % 41) - 20);
    }
    check_any_range(view, gather_plainly(view, bytes), random);
  }
}

TEST_CASE("content: views that span more than a chunk") {
  const std::string bytes = random_bytes(std::size_t{16} * 600 * 500, 1);
  std::mt19937_64 random(1);
  for (const StoragePtr& storage : {mapped(bytes), unmapped(bytes)}) {
    const Tensor base = make_tensor("base", DType::c128, {600, 500}, storage);
    for (const Tensor& view :
         {view_of(base, "transposed", {250, 600}, {2, 500}, 1), view_of(base, "column", {600}, {500}, 7),
          view_of(base, "broadcast", {3, 600, 2}, {0, -500, 3}, 299500)}) {
      CAPTURE(view.name);
      check_any_range(view, gather_plainly(view, bytes), random);
    }
  }
}

TEST_CASE("content: the conjugate and negate flags are applied") {
  using Complex = std::complex<float>;
  Tensor tensor = make_tensor<Complex>("z", {1}, {{1, 2}});
  tensor.conjugate = true;
  CHECK(read_values<Complex>(tensor)[0] == Complex(1, -2));
  tensor.negate = true;
  CHECK(read_values<Complex>(tensor)[0] == Complex(-1, 2));

  Tensor integers = make_tensor<std::int16_t>("i", {3}, {256, -1, 0});
  integers.negate = true;
  CHECK(read_values<std::int16_t>(integers) == std::vector<std::int16_t>{-256, 1, 0});
}

Tensor sparse_tensor(Shape shape, Sparse parts) {
  return {.name = "s",
          .dtype = parts.values.dtype,
          .shape = std::move(shape),
          .sparse = std::make_shared<Sparse>(std::move(parts))};
}

TEST_CASE("content: sparse tensors become dense, and repeated indices add up") {
  std::mt19937_64 random(2);
  const Tensor rows = make_tensor<float>("", {3, 2}, {1, 2, 3, 4, 10, 20});
  const Tensor slices =
      sparse_tensor({3, 2}, {SparseLayout::coo, rows, make_tensor<std::int64_t>("", {1, 3}, {2, 0, 2})});
  check_any_range(slices, raw<float>({3, 4, 0, 0, 11, 22}), random);

  const Tensor values = make_tensor<int>("", {2}, {5, 6});
  const Tensor indices = make_tensor<int>("", {2}, {1, 0});
  const Tensor starts = make_tensor<int>("", {3}, {0, 2, 2});
  CHECK(read_values<int>(sparse_tensor({2, 2}, {SparseLayout::csr, values, indices, starts})) ==
        std::vector{6, 5, 0, 0});
  CHECK(read_values<int>(sparse_tensor({2, 2}, {SparseLayout::csc, values, indices, starts})) ==
        std::vector{6, 0, 5, 0});
  const Tensor blocks = make_tensor<int>("", {2, 2, 1}, {1, 2, 3, 4});
  CHECK(read_values<int>(sparse_tensor({4, 2}, {SparseLayout::bsr, blocks, indices, starts})) ==
        std::vector{3, 1, 4, 2, 0, 0, 0, 0});

  check_error(ErrorCode::corrupt, "index 1 is out of range", [&] {
    (void)bytes_of(sparse_tensor({2, 1}, {SparseLayout::csr, values, indices, starts}));
  });
  const Tensor falling = make_tensor<int>("", {3}, {0, 2, 1});
  check_error(ErrorCode::corrupt, "do not rise", [&] {
    (void)bytes_of(sparse_tensor({2, 2}, {SparseLayout::csr, values, indices, falling}));
  });
}

TEST_CASE("content: typed reads check the dtype, and cast changes it") {
  const Tensor tensor = make_tensor<float>("w", {2}, {1.5F, -0.1F});
  check_error(ErrorCode::invalid_argument, "its dtype is f32, not f64", [&] { (void)read_values<double>(tensor); });
  CHECK(read_values<double>(cast(cast(tensor, DType::bf16), DType::f64)) == std::vector{1.5, -0.10009765625});
  CHECK(read_values<float>(cast(make_tensor("w", DType::f4_e2m1, {3}, mapped("\xf1\x04")), DType::f32)) ==
        std::vector<float>{0.5, -6, 2});
  check_error(ErrorCode::unsupported, "cannot cast f32 to i8", [&] { (void)cast(tensor, DType::i8); });

  const std::vector<std::string> strings = {"", std::string("a\0b", 3)};
  CHECK(read_strings(make_string_tensor("s", {2}, strings)) == strings);
  check_error(ErrorCode::corrupt, "cut off",
              [] { (void)read_strings(make_tensor("s", DType::string, {1}, mapped(raw<std::uint64_t>({9})))); });
}

}  // namespace
}  // namespace tensorctl::testing
