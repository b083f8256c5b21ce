#include "numeric/difference.h"

#include <cmath>

#include "core/checked.h"
#include "numeric/numbers.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

Difference compared(const std::vector<float>& a, const std::vector<float>& b, DType dtype = DType::f32) {
  const auto stored = [&](const std::vector<float>& values) {
    return bytes_of(cast(make_tensor("t", {std::ssize(values)}, values), dtype));
  };
  const std::string first = stored(a);
  const std::string second = stored(b);
  return compare_elements({dtype, as_bytes(first)}, {dtype, as_bytes(second)}, a.size(), std::nullopt);
}

TEST_CASE("difference: the peaks and their first places are those of a plain loop") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    std::vector<float> a = random_weights(5 * elements_per_step + seed, seed);
    std::vector<float> b = random_weights(a.size(), seed + 100);
    for (std::size_t index = 0; index < a.size(); ++index) {
      // Ties, near ties, subnormals, and differences that overflow an f32.
      if (seed % 5 == 1) a[index] = 2 * b[index];
      if (seed % 5 == 2) a[index] = 1.1F * b[index];
      if (seed % 5 == 3) b[index] *= 1e-38F;
      if (seed % 5 == 4 && index % 3001 == 3000) b[index] = -(a[index] = 3e38F + 1e33F * static_cast<float>(index));
    }
    Difference expected;
    for (std::size_t index = 0; index < a.size(); ++index) {
      const double error = std::abs(double{a[index]} - b[index]);
      const double relative = b[index] == 0 ? 0 : error / std::abs(b[index]);
      expected.mismatched += error != 0 ? 1U : 0U;
      if (error > expected.max_abs.value) expected.max_abs = {error, index};
      if (relative > expected.max_rel.value) expected.max_rel = {relative, index};
    }
    const Difference found = compared(a, b);
    CHECK(found.mismatched == expected.mismatched);
    CHECK(found.max_abs.value == expected.max_abs.value);
    CHECK(found.max_abs.index == expected.max_abs.index);
    CHECK(found.max_rel.value == expected.max_rel.value);
    CHECK(found.max_rel.index == expected.max_rel.index);
  }
}

TEST_CASE("difference: a later peak wins by less than an f32 can tell") {
  std::vector<float> a(3 * elements_per_step, 1);
  std::vector<float> b = a;
  b[1] = 0x1p-30F;
  b[5000] = 0x1p-31F;
  const Difference found = compared(a, b);
  CHECK(found.max_abs.value == 1 - 0x1p-31);
  CHECK(found.max_abs.index == 5000);
}

TEST_CASE("difference: bits decide in every width, with and without a NaN nearby") {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    std::vector<float> a(2 * elements_per_step + 3);
    std::vector<float> b = a;
    b[7] = b[3000] = b.back() = -0.0F;
    b[8] = 0x1p-24F;
    a[3001] = b[3001] = NAN;
    const Difference found = compared(a, b, dtype);
    CHECK(found.mismatched == 4);
    CHECK(found.max_abs.value == 0x1p-24);
    CHECK(found.max_abs.index == 8);
  }
}

}  // namespace
}  // namespace tensorctl::testing
