#include "codec/planes.h"

#include "core/checked.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

/// Returns the stored share of the input, after checking that it comes back.
double ratio_of(const std::string& input, DType dtype) {
  std::vector<std::byte> stored(input.size());
  const std::optional<PlaneEncoding> encoding = compress_planes(as_bytes(input), plane_layout_for(dtype), stored);
  if (!encoding) return 1;
  std::vector<std::byte> output(input.size());
  decompress_planes(Bytes(stored).first(encoding->stored_size()), *encoding, output);
  CHECK((as_text(output) == input));
  return static_cast<double>(encoding->stored_size()) / static_cast<double>(input.size());
}

TEST_CASE("planes: weights get close to their entropy") {
  const Tensor weights = make_tensor("w", {1 << 19}, random_weights(1 << 19, 1));
  const Tensor brain = cast(weights, DType::bf16);
  CHECK(ratio_of(bytes_of(brain), DType::bf16) < 0.663);
  CHECK(ratio_of(bytes_of(weights), DType::f32) < 0.832);
  CHECK(ratio_of(bytes_of(cast(brain, DType::f32)), DType::f32) < 0.333);
  CHECK(ratio_of(bytes_of(cast(weights, DType::f16)), DType::f16) < 0.86);
}

TEST_CASE("planes: exponents are paired while few are rare, and the rare ones come back") {
  constexpr std::size_t count = 100'000;
  for (const std::size_t step : {9973U, 101U}) {
    std::vector<float> values = random_weights(count, step);
    const std::array rare = {0.0F, -1e30F, std::numeric_limits<float>::quiet_NaN(), 1e-40F, 1e-20F};
    for (std::size_t index = 0; index < count; index += step)
      values[count - 1 - index] = index == 0 ? rare[1] : index < 4 * step ? rare[1 + index / step] : rare[0];
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const std::string input = bytes_of(cast(make_tensor("w", {count}, values), dtype));
      CHECK(ratio_of(input, dtype) < 0.84);
      std::vector<std::byte> stored(input.size());
      const PlaneEncoding encoding = compress_planes(as_bytes(input), plane_layout_for(dtype), stored).value();
      REQUIRE(encoding.recoding == (step > 1024 ? Recoding::exponent_pairs : Recoding::none));
      if (step < 1024) continue;
      stored.resize(encoding.stored_size());
      stored.back() = std::byte{0xFF};
      std::vector<std::byte> output(input.size());
      check_error(ErrorCode::corrupt, "rare exponent", [&] { decompress_planes(stored, encoding, output); });
    }
  }
}

TEST_CASE("planes: masks and counters shrink through matches, and noise is left alone") {
  std::vector<float> mask;
  std::vector<std::int64_t> counter;
  for (int index = 0; index < 256 * 256; ++index) {
    mask.push_back(index % 256 <= index / 256 ? 1 : 0);
    counter.push_back(index);
  }
  CHECK(ratio_of(raw(mask), DType::f32) < 0.02);
  CHECK(ratio_of(raw(counter), DType::i64) < 0.02);
  CHECK(ratio_of(std::string(1001, 'a'), DType::f32) < 0.05);
  CHECK(ratio_of(random_bytes(100000, 1), DType::f32) == 1);
  CHECK(ratio_of(random_bytes(100000, 1), DType::u8) == 1);
}

TEST_CASE("planes: any size comes back") {
  const std::string bytes = raw(random_weights(70000, 2));
  for (const std::size_t size : {8U, 255U, 256U, 264U, 4096U, 16392U, 262152U}) {
    for (const DType dtype : {DType::u8, DType::bf16, DType::f32, DType::c128})
      CHECK(ratio_of(bytes.substr(0, size), dtype) <= 1);
  }
}

TEST_CASE("planes: a frame that is damaged or of the wrong size is an error") {
  const std::string input(1000, 'a');
  std::vector<std::byte> stored(input.size());
  const PlaneEncoding encoding = compress_planes(as_bytes(input), {}, stored).value();
  stored.resize(encoding.stored_size());
  std::vector<std::byte> output(input.size() + 1);
  check_error(ErrorCode::corrupt, "1000 bytes instead of 1001", [&] { decompress_planes(stored, encoding, output); });
  stored[0] = std::byte{0};
  check_error(ErrorCode::corrupt, "damaged", [&] { decompress_planes(stored, encoding, output); });
}

}  // namespace
}  // namespace tensorctl::testing
