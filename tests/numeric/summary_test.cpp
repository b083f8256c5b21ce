#include "numeric/summary.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "numeric/kernels.h"
#include "numeric/numbers.h"
#include "numeric/toward_zero.h"
#include "numeric/widen.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

template <class T>
const std::byte* data_of(const std::vector<T>& values) {
  return std::as_bytes(std::span(values)).data();
}

template <class T>
void check_statistics_kernels(const StatisticsKernels& kernel, std::size_t count) {
  const std::vector<float> weights = random_weights(count, count);
  std::vector<T> values(weights.begin(), weights.end());
  values[count / 2] = 0;
  const BlockExtent extent = kernel.extent(data_of(values), count);
  CHECK(extent.min == *std::min_element(values.begin(), values.end()));
  CHECK(extent.max == *std::max_element(values.begin(), values.end()));
  CHECK(extent.sum == doctest::Approx(std::accumulate(values.begin(), values.end(), 0.0)).epsilon(1e-12));
  CHECK(extent.zeros == 1);

  std::vector<std::int32_t> bins(count);
  std::vector<std::int32_t> expected_bins;
  double expected_squares = 0;
  for (const double value : values) {
    expected_bins.push_back(static_cast<std::int32_t>(std::floor(value * 128)) + 16);
    expected_squares += (value - 0.5) * (value - 0.5);
  }
  CHECK(kernel.spread(data_of(values), count, 0.5, {128, -16}, bins.data()) ==
        doctest::Approx(expected_squares).epsilon(1e-12));
  CHECK(bins == expected_bins);
}

TEST_CASE("statistics: every target agrees with scalar code at every tail length") {
  for (const Kernels* target : supported_kernels()) {
    for (std::size_t count = 1; count < 40; ++count) {
      INFO(target->target, " with ", count);
      check_statistics_kernels<float>(target->statistics_f32, count);
      check_statistics_kernels<double>(target->statistics_f64, count);
    }
  }
}

TEST_CASE("statistics: the histogram counts every finite value, whatever its bits") {
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::f8_e4m3, DType::i64, DType::u64, DType::i4}) {
    for (const std::size_t count : {1U, 2U, 5000U}) {
      INFO(dtype, " with ", count);
      const std::string bytes = random_bytes(bytes_of_elements(dtype, count), count);
      const Statistics found = summarise_elements(dtype, std::as_bytes(std::span(bytes)).data(), count);
      CHECK(found.finite + found.nans + found.infinities == count);
      CHECK(std::accumulate(found.histogram.counts.begin(), found.histogram.counts.end(), 0UL) == found.finite);
    }
  }
}

TEST_CASE("statistics: the fast ways to widen integers agree with the general one") {
  const std::string bytes = random_bytes(800, 1) + std::string(800, 0);
  for (const DTypeInfo& type : all_dtypes()) {
    if (!is_integer(type.dtype)) continue;
    std::vector<double> found(bytes.size() / type.block_bytes);
    std::vector<double> expected(found.size());
    widen_to_f64(type.dtype, std::as_bytes(std::span(bytes)).data(), found);
    decode_f64(type.dtype, std::as_bytes(std::span(bytes)).data(), expected);
    CHECK_MESSAGE((found == expected), type.name);
  }
}

TEST_CASE("rounding toward zero: the result is the nearest value that is no larger") {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f8_e4m3, DType::f8_e5m2, DType::f8_e4m3fnuz}) {
    INFO(dtype);
    std::vector<float> inputs;
    std::vector<float> expected;
    const auto value_of = [&](std::uint16_t code) {
      double value = 0;
      decode_f64(dtype, std::as_bytes(std::span(&code, 1)).data(), {&value, 1});
      return static_cast<float>(value);
    };
    for (std::uint16_t code = 1; std::isfinite(value_of(code)); ++code) {
      inputs.insert(inputs.end(), {value_of(code), -std::nextafter(value_of(code), 0.0F)});
      expected.insert(expected.end(), {value_of(code), -value_of(code - 1)});
    }
    std::vector<std::byte> narrow(2 * inputs.size());
    std::vector<float> found(inputs.size());
    std::byte* output = std::as_writable_bytes(std::span(found)).data();
    convert_floats(DType::f32, data_of(inputs), dtype, narrow.data(), inputs.size(), RoundingMode::toward_zero);
    decode_f32(dtype, narrow.data(), output, inputs.size());
    CHECK((found == expected));
    for (const Kernels* target : supported_kernels()) {
      if (dtype != DType::f16) break;
      target->floats.truncate_f32(data_of(inputs), output, inputs.size(), half_format);
      CHECK_MESSAGE((found == expected), target->target);
    }
  }
}

}  // namespace
}  // namespace tensorctl::testing
