// Computes moments and a histogram, and merges those of two runs.
#include "numeric/summary.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "numeric/kernels.h"
#include "numeric/numbers.h"
#include "numeric/widen.h"

namespace tensorctl {
namespace {

constexpr int lowest_bin_exponent = -1022;

/// Has the range for the square of any f64.
using WideReal = long double;

/// Outside this range the squares of a step, or even its sum, may not fit an f64.
bool is_extreme(double magnitude) { return magnitude > 1e140 || (magnitude < 1e-120 && magnitude != 0); }

WideReal deviations_of(const Statistics& values) {
  const WideReal sum = values.squared_deviations;
  return values.deviations_exponent == 0 ? sum : std::ldexp(sum, values.deviations_exponent);
}

void set_deviations(Statistics& values, WideReal sum) {
  values.deviations_exponent = 0;
  if (sum != 0 && !std::isnormal(static_cast<double>(sum))) sum = std::frexp(sum, &values.deviations_exponent);
  values.squared_deviations = static_cast<double>(sum);
}

void redo_moments_widely(std::span<const double> finite_values, Statistics& step) {
  WideReal sum = 0;
  for (const double value : finite_values) sum += value;
  const WideReal mean = std::clamp<WideReal>(sum / static_cast<WideReal>(finite_values.size()), step.min, step.max);
  WideReal squares = 0;
  for (const double value : finite_values) squares += (value - mean) * (value - mean);
  step.mean = static_cast<double>(mean);
  set_deviations(step, squares);
}

std::int64_t bin_of(double value, int exponent) {
  const auto bin = static_cast<std::int64_t>(std::floor(std::ldexp(value, -exponent)));
  return value < 0 ? std::min<std::int64_t>(bin, -1) : bin;
}

/// Empty bins for these values, no narrower than 2^exponent.
Histogram bins_covering(double min, double max, int exponent) {
  // Bin numbers must be exact in f64.
  if (const double largest = std::max(-min, max); largest != 0) exponent = std::max(exponent, std::ilogb(largest) - 52);
  if (const double half_range = max / 2 - min / 2; half_range != 0)
    exponent = std::max(exponent, std::ilogb(half_range) - 5);
  while (bin_of(max, exponent) - bin_of(min, exponent) >= std::int64_t{Histogram::most_bins}) ++exponent;
  const std::int64_t first = bin_of(min, exponent);
  return {exponent, first, static_cast<std::size_t>(bin_of(max, exponent) - first + 1)};
}

void pour(const Histogram& from, Histogram& into) {
  const int shift = std::min(into.exponent - from.exponent, 63);
  for (std::size_t index = 0; index < from.bin_count; ++index) {
    const std::int64_t bin = (from.first_bin + static_cast<std::int64_t>(index)) >> shift;
    into.counts.at(static_cast<std::size_t>(bin - into.first_bin)) += from.counts[index];
  }
}

void count_bins(std::span<const std::int32_t> bins, Histogram& histogram) {
  // Neighbours often fall in one bin. With several tables, an increment need not wait for the one before.
  constexpr std::size_t ways = 8;
  std::array<std::array<std::uint32_t, Histogram::most_bins>, ways> tables{};
  std::size_t done = 0;
  for (; done + ways <= bins.size(); done += ways) {
    for (std::size_t way = 0; way < ways; ++way) ++tables[way][static_cast<std::uint32_t>(bins[done + way])];
  }
  for (; done < bins.size(); ++done) ++tables[0][static_cast<std::uint32_t>(bins[done])];
  for (const auto& table : tables) {
    for (std::size_t bin = 0; bin < table.size(); ++bin) histogram.counts[bin] += table[bin];
  }
}

/// Goes through each step twice while it is in the L1 cache: for its range and mean, then for its spread and bins.
class Summariser {
 public:
  explicit Summariser(DType dtype) : dtype_(dtype) {}

  Statistics summarise(const std::byte* elements, std::size_t count) {
    Statistics step;
    const StatisticsKernels* kernel = decodes_to_f32(dtype_) ? &kernels().statistics_f32 : &kernels().statistics_f64;
    const std::byte* values = decoded(elements, count);
    BlockExtent extent = kernel->extent(values, count);
    if (!std::isfinite(extent.sum)) {
      count = keep_finite(elements, count, step);
      if (count == 0) return step;
      kernel = &kernels().statistics_f64;
      values = spare();
      extent = kernel->extent(values, count);
    }
    step.finite = count;
    step.zeros = extent.zeros;
    step.min = extent.min;
    step.max = extent.max;
    step.mean = std::clamp(extent.sum / static_cast<double>(count), step.min, step.max);
    step.histogram = bins_covering(step.min, step.max, is_integer(dtype_) ? 0 : lowest_bin_exponent);
    const Binning binning{std::ldexp(1.0, -step.histogram.exponent), static_cast<double>(step.histogram.first_bin)};
    step.squared_deviations = kernel->spread(values, count, step.mean, binning, bins_.data());
    count_bins(std::span(bins_).first(count), step.histogram);
    // Only f64 values can be extreme.
    if (is_extreme(std::max(-step.min, step.max))) {
      std::memmove(spare(), values, count * sizeof(double));
      redo_moments_widely(std::span(spare_).first(count), step);
    }
    return step;
  }

 private:
  std::byte* spare() { return reinterpret_cast<std::byte*>(spare_.data()); }

  const std::byte* decoded(const std::byte* elements, std::size_t count) {
    if (dtype_ == DType::f32 || dtype_ == DType::f64) return elements;
    if (decodes_to_f32(dtype_)) {
      decode_f32(dtype_, elements, spare(), count);
    } else {
      widen_to_f64(dtype_, elements, std::span(spare_).first(count));
    }
    return spare();
  }

  std::size_t keep_finite(const std::byte* elements, std::size_t count, Statistics& step) {
    decode_f64(dtype_, elements, std::span(spare_).first(count));
    std::size_t kept = 0;
    for (const double value : std::span(spare_).first(count)) {
      if (std::isfinite(value)) {
        spare_[kept++] = value;
      } else {
        ++(std::isnan(value) ? step.nans : step.infinities);
      }
    }
    return kept;
  }

  DType dtype_;
  // Left uninitialised, since a summariser is made for each piece, however small.
  alignas(64) std::array<double, elements_per_step> spare_;
  alignas(64) std::array<std::int32_t, elements_per_step> bins_;
};

}  // namespace

double Histogram::start() const { return std::ldexp(static_cast<double>(first_bin), exponent); }

double Histogram::bin_width() const { return std::ldexp(1.0, exponent); }

double Statistics::standard_deviation() const {
  return static_cast<double>(std::sqrt(deviations_of(*this) / static_cast<WideReal>(finite)));
}

void Statistics::add(const Statistics& other) {
  zeros += other.zeros;
  nans += other.nans;
  infinities += other.infinities;
  if (other.finite == 0) return;
  if (finite == 0) {
    min = other.min;
    max = other.max;
    mean = other.mean;
    histogram = {.exponent = other.histogram.exponent};
  }
  // Chan's update, which stays accurate where the mean is far larger than the spread.
  const WideReal share = static_cast<WideReal>(other.finite) / static_cast<WideReal>(finite + other.finite);
  const WideReal shift = WideReal{other.mean} - mean;
  set_deviations(*this,
                 deviations_of(*this) + deviations_of(other) + shift * shift * share * static_cast<WideReal>(finite));
  mean = static_cast<double>(mean + shift * share);
  finite += other.finite;
  min = std::min(min, other.min);
  max = std::max(max, other.max);

  Histogram merged = bins_covering(min, max, std::max(histogram.exponent, other.histogram.exponent));
  pour(histogram, merged);
  pour(other.histogram, merged);
  histogram = merged;
}

Statistics summarise_elements(DType dtype, const std::byte* elements, std::size_t count) {
  Summariser summariser(dtype);
  Statistics total;
  for (std::size_t done = 0; done < count; done += elements_per_step) {
    total.add(
        summariser.summarise(elements + bytes_of_elements(dtype, done), std::min(elements_per_step, count - done)));
  }
  return total;
}

}  // namespace tensorctl
