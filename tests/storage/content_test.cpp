#include <algorithm>
#include <atomic>

#include "core/checked.h"
#include "storage/gathered.h"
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

/// Counts the bytes that are read from it.
class CountingStorage final : public Storage {
 public:
  CountingStorage(std::string_view bytes, bool is_sequential) : bytes_(bytes), is_sequential_(is_sequential) {}

  [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }
  [[nodiscard]] bool is_sequential() const override { return is_sequential_; }
  /// How many times over it has been read.
  [[nodiscard]] double passes() const { return static_cast<double>(bytes_read_) / static_cast<double>(size()); }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    bytes_read_ += into.size();
    bytes_.copy(reinterpret_cast<char*>(into.data()), into.size(), offset);
  }

  std::string_view bytes_;
  bool is_sequential_;
  mutable std::atomic<std::uint64_t> bytes_read_ = 0;
};

std::string read_in_pieces(const Storage& storage, std::size_t piece_bytes) {
  std::string bytes(storage.size(), '-');
  const MutableBytes all = std::as_writable_bytes(std::span(bytes));
  for (std::size_t at = 0; at < all.size(); at += piece_bytes)
    storage.read(at, all.subspan(at, std::min(piece_bytes, all.size() - at)));
  return bytes;
}

TEST_CASE("content: column views take a pass for each band, however many views there are") {
  constexpr std::int64_t bands = 3;
  const std::string bytes = random_bytes(1 << 20, 2);
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const auto between = [&](std::int64_t least, std::int64_t most) {
      return least + static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(most - least + 1));
    };
    const std::int64_t rows = between(70, 100);
    const std::int64_t width = between(1, 5);
    const std::int64_t columns = between(64, 256) * width;
    const std::int64_t byte_size = rows * columns * 8;
    const auto source = std::make_shared<CountingStorage>(
        std::string_view(bytes).substr(0, static_cast<std::size_t>(byte_size)), false);
    const Tensor matrix = make_tensor("matrix", DType::i64, {rows, columns}, source);

    std::vector<std::pair<Tensor, StoragePtr>> views;
    for (std::int64_t first = 0; first < columns; first += width) {
      const auto offset = static_cast<std::uint64_t>(first);
      const Tensor view = seed % 2 == 0 ? view_of(matrix, "columns", {rows, width}, {columns, 1}, offset)
                                        : view_of(matrix, "transposed", {width, rows}, {1, columns}, offset);
      views.emplace_back(view, gathered_within(view, byte_size / bands));
    }
    if (seed % 4 < 2) std::reverse(views.begin(), views.end());
    for (const auto& [view, content] : views)
      CHECK((read_in_pieces(*content, 100 + random() % 900) == gather_plainly(view, bytes)));
    CHECK(source->passes() <= bands + 1);
  }
}

TEST_CASE("content: a large transpose takes a pass for each band, however small the reads are") {
  const std::string bytes = random_bytes(std::size_t{16} * 700 * 800, 3);
  std::mt19937_64 random(3);
  for (const bool is_sequential : {false, true}) {
    // Only a source that cannot go back cheaply gets bands of less than 4 MiB.
    const std::int64_t band_bytes = is_sequential ? 1 << 20 : 4 << 20;
    const Tensor base = make_tensor("base", DType::c128, {700, 800}, unmapped(bytes));
    for (Tensor view :
         {view_of(base, "transposed", {800, 700}, {1, 800}, 0), view_of(base, "flipped", {800, 700}, {-1, 800}, 799),
          view_of(base, "permuted", {800, 7, 100}, {1, 800, 5600}, 0),
          view_of(base, "batched", {2, 800, 350}, {280000, 1, 800}, 0)}) {
      CAPTURE(view.name);
      CAPTURE(is_sequential);
      const auto source = std::make_shared<CountingStorage>(bytes, is_sequential);
      view.storage = source;
      const std::string expected = gather_plainly(view, bytes);
      const StoragePtr content = gathered_within(view, band_bytes);
      CHECK((read_in_pieces(*content, 50'000 + random() % 50'000) == expected));
      CHECK(source->passes() <= static_cast<double>(bytes.size()) / static_cast<double>(band_bytes) + 2);
      const std::size_t offset = random() % (expected.size() - 70'000);
      CHECK((bytes_of(*slice_storage(content, offset, 70'000)) == expected.substr(offset, 70'000)));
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
