#include <cmath>
#include <map>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

template <class T>
IndexedSlices slices_of(std::vector<std::int64_t> indices, std::vector<T> values,
                        std::optional<std::int64_t> rows = 10) {
  const std::int64_t count = std::ssize(indices);
  const std::int64_t width = count == 0 ? 3 : std::ssize(values) / count;
  return {make_tensor("", {count}, std::move(indices)), make_tensor("", {count, width}, std::move(values)),
          rows ? std::optional(Shape{*rows, width}) : std::nullopt, "cuda:1"};
}

template <class T>
std::string cast_bytes(std::vector<T> values, DType dtype, RoundingMode mode = RoundingMode::nearest_even) {
  return bytes_of(slices_of({0}, std::move(values)).cast(dtype, mode).values());
}

TEST_CASE("indexed slices: random ones add up, coalesce and are saved as a plain loop says") {
  std::mt19937_64 random(3);
  for (int round = 0; round < 40; ++round) {
    CAPTURE(round);
    std::vector<std::int64_t> indices(random() % 15);
    for (std::int64_t& index : indices) index = static_cast<std::int64_t>(random() % 10);
    const std::vector<float> values = random_weights(3 * indices.size(), random());
    std::vector<float> dense(30);
    for (std::size_t index = 0; index < values.size(); ++index)
      dense[static_cast<std::size_t>(indices[index / 3]) * 3 + index % 3] += values[index];
    const IndexedSlices slices = slices_of(indices, values);
    CHECK((read_values<float>(slices.to_dense()) == dense));

    const IndexedSlices back =
        IndexedSlices::from_sparse(loaded(saved(checkpoint_of({slices.to_sparse("grad")}))).at("grad"));
    CHECK((back.read_indices() == indices && read_values<float>(back.values()) == values));
    CHECK((back.dense_shape() == slices.dense_shape() && back.device() == "cuda:1"));

    std::sort(indices.begin(), indices.end());
    indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
    for (const IndexedSlices& each : {slices.coalesce(), IndexedSlices::from_dense(make_tensor("", {10, 3}, dense))}) {
      CHECK((each.read_indices() == indices));
      CHECK((read_values<float>(each.to_dense()) == dense));
    }
  }
}

TEST_CASE("indexed slices: casts round, truncate or refuse") {
  const std::vector<float> halves = {-2.5F, -0.5F, 1.5F, 2.7F};
  CHECK(cast_bytes(halves, DType::i32) == raw<std::int32_t>({-2, 0, 2, 3}));
  CHECK(cast_bytes(halves, DType::qint16, RoundingMode::toward_zero) == raw<std::int16_t>({-2, 0, 1, 2}));
  CHECK(cast_bytes(halves, DType::i4) == "\x0E\x32");
  CHECK(cast_bytes(halves, DType::f4_e2m1) == "\x9C\x53");
  CHECK(cast_bytes<float>({0, -0.0F, NAN, 1e-30F}, DType::boolean) == raw<char>({0, 0, 1, 1}));
  CHECK(cast_bytes<float>({1.006F}, DType::bf16) == raw<std::uint16_t>({0x3F81}));
  CHECK(cast_bytes<float>({1.006F}, DType::bf16, RoundingMode::toward_zero) == raw<std::uint16_t>({0x3F80}));
  CHECK(cast_bytes<std::int8_t>({-3}, DType::c64) == raw<float>({-3, 0}));
  CHECK(cast_bytes<std::uint64_t>({INT64_MAX}, DType::i64) == raw<std::int64_t>({INT64_MAX}));
  // Going through a double would round this twice, down to 2^60.
  CHECK(cast_bytes<std::int64_t>({(1LL << 60) + (1LL << 36) + 1}, DType::f32) == raw<float>({0x1.000002p60F}));
  CHECK((read_strings(slices_of<float>({0}, {0.1F, 2, -INFINITY}).cast(DType::string).values()) ==
         std::vector<std::string>{"0.1", "2.0", "-inf"}));
  CHECK(read_strings(slices_of<std::complex<double>>({0}, {{1, -0.5}}).cast(DType::string).values()).front() ==
        "(1.0-0.5j)");

  check_error(ErrorCode::lossy, "u8 cannot hold -2.5, the value at position 0", [&] { cast_bytes(halves, DType::u8); });
  check_error(ErrorCode::lossy, "128", [] { cast_bytes<int>({127, 128}, DType::i8); });
  check_error(ErrorCode::lossy, "nan", [] { cast_bytes<float>({NAN}, DType::i64); });
  check_error(ErrorCode::lossy, "f16", [] { cast_bytes<float>({70'000}, DType::f16); });
  check_error(ErrorCode::lossy, "2.0j", [] { cast_bytes<std::complex<float>>({{1, 2}}, DType::f32); });
}

TEST_CASE("indexed slices: a bitcast changes the last dimension") {
  const IndexedSlices slices = slices_of<float>({4}, {1, 2});
  CHECK(slices.bitcast(DType::u8).dense_shape() == Shape{10, 8});
  CHECK(slices.bitcast(DType::f64).values().shape == Shape{1, 1});
  CHECK((read_values<std::uint32_t>(slices.bitcast(DType::u32).values()) ==
         std::vector<std::uint32_t>{0x3F800000, 0x40000000}));
  check_error(ErrorCode::invalid_argument, "no whole number of c128",
              [&] { std::ignore = slices.bitcast(DType::c128); });
}

TEST_CASE("indexed slices: becoming dense needs a shape, and indices inside it") {
  check_error(ErrorCode::invalid_argument, "the index 10 at position 1", [] {
    std::ignore = slices_of<int>({1, 10}, {1, 2}).to_dense();
  });
  const IndexedSlices shapeless = slices_of<int>({7}, {1}, std::nullopt);
  check_error(ErrorCode::invalid_argument, "without a dense shape", [&] { std::ignore = shapeless.to_dense(); });

  const TemporaryFolder folder;
  save(checkpoint_of({shapeless.to_sparse("grad")}), folder / "a.tckpt");
  CHECK(!IndexedSlices::from_sparse(load(folder / "a.tckpt").at("grad")).dense_shape());
  CHECK(contains(run_shell(folder, "tensorctl inspect a.tckpt").out, "1 indexed slice from cuda:1, no dense shape"));
  check_error(ErrorCode::unsupported, "no dense shape",
              [&] { convert(load(folder / "a.tckpt"), folder / "a.safetensors"); });
}

TEST_CASE("indexed slices: diff reads only the rows that either side has") {
  const auto huge = [](std::vector<std::int64_t> indices, std::vector<float> values) {
    return checkpoint_of({slices_of(std::move(indices), std::move(values), 1LL << 50).to_sparse("grad")});
  };
  CHECK(diff(huge({9, 5, 9}, {1, 2, 3, 4, 1, 1}), huge({5, 9}, {3, 4, 2, 3})).equal);
  const DiffReport report = diff(huge({5}, {1, 2}), huge({1LL << 40, 5}, {0, 8, 1, 3}));
  CHECK(report.tensors.at(0).mismatched == 2);
  CHECK(report.tensors.at(0).distance.value_or(Distance()).max_abs_at == Shape{1LL << 40, 1});
}

}  // namespace
}  // namespace tensorctl::testing
