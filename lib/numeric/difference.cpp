// Counts mismatches and measures distances, a block at a time.
#include "numeric/difference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstring>

#include "numeric/kernels.h"
#include "numeric/numbers.h"
#include "numeric/real_parts.h"
#include "numeric/widen.h"

namespace tensorctl {
namespace {

void raise_to(Peak& peak, double value, std::uint64_t index) {
  if (!std::isnan(peak.value) && !(value <= peak.value)) peak = {value, index};
}

bool is_complex(DType dtype) { return info(dtype).kind == DTypeKind::complex; }

bool fits_one_f64(DType dtype) { return !is_complex(dtype) && dtype != DType::i64 && dtype != DType::u64; }

std::uint64_t count_unequal_bits(const DTypeInfo& type, const std::byte* a, const std::byte* b, std::size_t count) {
  const auto count_unequal = kernels().compare.count_unequal;
  if (type.block_elements == 1 || type.block_bytes != 1) {
    const std::size_t blocks = count / type.block_elements;
    const std::size_t whole_bytes = blocks * type.block_bytes;
    const std::size_t last_bytes = bytes_of_elements(type.dtype, count) - whole_bytes;
    const bool last_differs = std::memcmp(a + whole_bytes, b + whole_bytes, last_bytes) != 0;
    return count_unequal(a, b, blocks, type.block_bytes) * type.block_elements +
           (last_differs ? count % type.block_elements : 0);
  }
  const DTypeInfo& fields = info(type.block_elements == 2 ? DType::u4 : DType::u2);
  std::uint64_t unequal = 0;
  for (std::size_t index = 0; index < count; ++index) {
    if (integer_at(fields, a, index) != integer_at(fields, b, index)) ++unequal;
  }
  return unequal;
}

/// True where squares may have been too small for an f64.
bool may_have_vanished(const BlockComparison& block) {
  constexpr double least_safe_sum = 1e-280;
  return std::min(block.squares_a, block.squares_b) < least_safe_sum ||
         (block.max_abs != 0 && block.squared_error < least_safe_sum);
}

/// Works through the elements a step at a time: with vectors where all are finite and exact in f64, else one by one.
class Comparer {
 public:
  Comparer(ElementRun a, ElementRun b, std::size_t count, const std::optional<Tolerance>& tolerance)
      : a_(a), b_(b), count_(count), tolerance_(tolerance.value_or(Tolerance())), counts_bits_(!tolerance) {}

  Difference compare() {
    Difference total;
    for (std::size_t start = 0; start < count_; start += elements_per_step)
      total.append(compare_step(start, total), start);
    locate(total.max_abs, [](double x, double y) { return std::abs(x - y); });
    locate(total.max_rel, [](double x, double y) { return y == 0 ? 0 : std::abs(x - y) / std::abs(y); });
    return total;
  }

  /// For runs with the same bits, of which only the norm is unknown.
  Difference measure_equal() {
    Difference total;
    for (std::size_t start = 0; start < count_; start += elements_per_step) {
      const double squares =
          decodes_to_f32(a_.dtype) ? kernels().compare.sum_squares_f32(as_f32(a_, start, x_), size_at(start)) : NAN;
      total.append(std::isfinite(squares) ? Difference{.squares_a = squares} : compare_values(start), start);
    }
    total.squares_b = total.squares_a;
    return total;
  }

 private:
  // Twice a step, for the two parts of complex numbers.
  using Doubles = std::array<double, 2 * elements_per_step>;

  static std::byte* bytes(Doubles& values) { return reinterpret_cast<std::byte*>(values.data()); }
  static const std::byte* at(ElementRun run, std::size_t index) {
    return run.bytes.data() + bytes_of_elements(run.dtype, index);
  }
  [[nodiscard]] std::size_t size_at(std::size_t start) const { return std::min(elements_per_step, count_ - start); }

  const std::byte* as_f32(ElementRun run, std::size_t start, Doubles& spare) const {
    if (run.dtype == DType::f32) return at(run, start);
    decode_f32(run.dtype, at(run, start), bytes(spare), size_at(start));
    return bytes(spare);
  }

  const std::byte* as_f64(ElementRun run, std::size_t start, Doubles& spare) const {
    widen_to_f64(real_part_of(run.dtype), at(run, start),
                 std::span(spare).first(size_at(start) * real_parts_in(run.dtype)));
    return bytes(spare);
  }

  /// Few steps raise a peak, and only those need theirs worked out.
  std::optional<Difference> survey_step(std::size_t start, const Difference& so_far) {
    const BlockSurvey block =
        kernels().compare.survey_f32(as_f32(a_, start, x_), as_f32(b_, start, y_), size_at(start));
    if (!std::isfinite(block.squared_error + block.squares_a + block.squares_b)) return std::nullopt;
    const bool may_raise = block.max_abs_bound > so_far.max_abs.value || block.max_rel_bound > so_far.max_rel.value;
    const Difference peaks = may_raise ? compare_values(start) : Difference();
    return Difference{block.unequal_bits,  peaks.max_abs,   peaks.max_rel,
                      block.squared_error, block.squares_a, block.squares_b};
  }

  Difference compare_step(std::size_t start, const Difference& so_far) {
    // Widening keeps the finite values of these types apart, so their bits can be counted as f32.
    if (counts_bits_ && (a_.dtype == DType::f32 || a_.dtype == DType::f16 || a_.dtype == DType::bf16)) {
      if (const std::optional<Difference> surveyed = survey_step(start, so_far)) return *surveyed;
    }
    Difference step = compare_values(start);
    if (counts_bits_)
      step.mismatched = count_unequal_bits(info(a_.dtype), at(a_, start), at(b_, start), size_at(start));
    return step;
  }

  Difference compare_values(std::size_t start) {
    const std::optional<Difference> by_vectors = compare_vectors(start);
    return by_vectors ? *by_vectors : compare_each(start);
  }

  /// Its peaks are put at the start of the step, for locate() to move.
  std::optional<Difference> compare_vectors(std::size_t start) {
    if (!fits_one_f64(a_.dtype) || !fits_one_f64(b_.dtype)) return std::nullopt;
    const auto [atol, rtol] = is_integer(a_.dtype) && is_integer(b_.dtype) ? Tolerance() : tolerance_;
    const CompareKernels& compare = kernels().compare;
    const BlockComparison block =
        decodes_to_f32(a_.dtype) && decodes_to_f32(b_.dtype)
            ? compare.compare_f32(as_f32(a_, start, x_), as_f32(b_, start, y_), size_at(start), atol, rtol)
            : compare.compare_f64(as_f64(a_, start, x_), as_f64(b_, start, y_), size_at(start), atol, rtol);
    if (!std::isfinite(block.squared_error + block.squares_a + block.squares_b)) return std::nullopt;
    if ((a_.dtype == DType::f64 || b_.dtype == DType::f64) && may_have_vanished(block)) return std::nullopt;
    return Difference{block.beyond_tolerance, {block.max_abs, 0}, {block.max_rel, 0},
                      block.squared_error,    block.squares_a,    block.squares_b};
  }

  /// Moves a peak that vectors found to the first element of its step that has it.
  template <class Measure>
  void locate(Peak& peak, const Measure& measure) {
    const std::size_t start = peak.index;
    if (peak.value == 0 || start % elements_per_step != 0 || !compare_vectors(start)) return;
    as_f64(a_, start, x_);
    as_f64(b_, start, y_);
    for (std::size_t index = 0; index < size_at(start); ++index) {
      if (measure(x_[index], y_[index]) != peak.value) continue;
      peak.index += index;
      return;
    }
  }

  Difference compare_each(std::size_t start) {
    as_f64(a_, start, x_);
    as_f64(b_, start, y_);
    Difference result;
    if (is_complex(a_.dtype) || is_complex(b_.dtype)) {
      compare_complex(size_at(start), result);
    } else if (is_integer(a_.dtype) || is_integer(b_.dtype)) {
      compare_with_integers(start, result);
    } else {
      for (std::size_t index = 0; index < size_at(start); ++index) compare_reals(index, result);
    }
    return result;
  }

  void compare_reals(std::size_t index, Difference& result) const {
    const double x = x_[index];
    const double y = y_[index];
    if (std::isfinite(x) && std::isfinite(y)) {
      const double error = std::abs(x - y);
      add_finite(index, std::abs(x), std::abs(y), std::isinf(error) ? std::abs(SumOfSquares{x} - y) : error, false,
                 result);
    } else {
      add_non_finite(index, x, y, result);
    }
  }

  void compare_with_integers(std::size_t start, Difference& result) const {
    const DTypeInfo& type_a = info(a_.dtype);
    const DTypeInfo& type_b = info(b_.dtype);
    const bool a_is_integer = is_integer(a_.dtype);
    const bool b_is_integer = is_integer(b_.dtype);
    for (std::size_t index = 0; index < size_at(start); ++index) {
      const double x = x_[index];
      const double y = y_[index];
      // Doubles this large are whole numbers, and an integer may have been rounded to become one.
      const auto is_large = [](double value) { return std::abs(value) >= 0x1p53 && std::abs(value) <= 0x1p64; };
      double error = std::abs(x - y);
      if (is_large(x) && is_large(y)) {
        const WideInteger exact =
            (a_is_integer ? integer_at(type_a, a_.bytes.data(), start + index) : static_cast<WideInteger>(x)) -
            (b_is_integer ? integer_at(type_b, b_.bytes.data(), start + index) : static_cast<WideInteger>(y));
        error = std::abs(static_cast<double>(exact));
      }
      if (std::isfinite(error)) {
        add_finite(index, std::abs(x), std::abs(y), error, a_is_integer && b_is_integer, result);
      } else {
        compare_reals(index, result);
      }
    }
  }

  void compare_complex(std::size_t count, Difference& result) const {
    const auto number = [](ElementRun run, const Doubles& parts, std::size_t index) {
      return is_complex(run.dtype) ? std::complex(parts[2 * index], parts[2 * index + 1]) : std::complex(parts[index]);
    };
    for (std::size_t index = 0; index < count; ++index) {
      const std::complex<double> x = number(a_, x_, index);
      const std::complex<double> y = number(b_, y_, index);
      if (const double error = std::abs(x - y); std::isfinite(error)) {
        add_finite(index, std::abs(x), std::abs(y), error, false, result);
      } else {
        add_non_finite(index, x, y, result);
      }
    }
  }

  static bool same_value(double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); }

  static void add_non_finite(std::size_t index, std::complex<double> x, std::complex<double> y, Difference& result) {
    ++result.non_finite_pairs;
    if (same_value(x.real(), y.real()) && same_value(x.imag(), y.imag())) return;
    ++result.mismatched;
    raise_to(result.max_abs, std::abs(x - y), index);
    const auto is_nan = [](std::complex<double> z) { return std::isnan(z.real()) || std::isnan(z.imag()); };
    const auto is_finite = [](std::complex<double> z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); };
    if (is_nan(y)) {
      if (!is_nan(x)) ++result.non_finite.new_nans;
    } else if (!is_finite(y)) {
      ++result.non_finite.new_infinities;
    } else if (!is_finite(x)) {
      ++result.non_finite.now_finite;
    }
  }

  /// The error of two finite values may itself be too large for an f64.
  void add_finite(std::size_t index, double size_a, double size_b, SumOfSquares wide_error, bool is_exact,
                  Difference& result) const {
    const auto error = static_cast<double>(wide_error);
    if (error > (is_exact ? 0 : tolerance_.atol + tolerance_.rtol * size_b)) ++result.mismatched;
    raise_to(result.max_abs, error, index);
    if (size_b != 0)
      raise_to(result.max_rel, std::isinf(error) ? static_cast<double>(wide_error / size_b) : error / size_b, index);
    result.squared_error += wide_error * wide_error;
    result.squares_a += SumOfSquares{size_a} * size_a;
    result.squares_b += SumOfSquares{size_b} * size_b;
  }

  ElementRun a_;
  ElementRun b_;
  std::size_t count_;
  Tolerance tolerance_;
  bool counts_bits_;
  // Left uninitialised, since a comparer is made for each piece, however small.
  alignas(64) Doubles x_;
  alignas(64) Doubles y_;
};

}  // namespace

void Difference::append(const Difference& next, std::uint64_t first_index) {
  mismatched += next.mismatched;
  raise_to(max_abs, next.max_abs.value, first_index + next.max_abs.index);
  raise_to(max_rel, next.max_rel.value, first_index + next.max_rel.index);
  squared_error += next.squared_error;
  squares_a += next.squares_a;
  squares_b += next.squares_b;
  non_finite_pairs += next.non_finite_pairs;
  non_finite.add(next.non_finite);
}

bool are_comparable(DType a, DType b) {
  return (decodes_to_f64(a) || is_complex(a)) && (decodes_to_f64(b) || is_complex(b));
}

Difference compare_elements(ElementRun a, ElementRun b, std::size_t count, const std::optional<Tolerance>& tolerance) {
  if (count == 0) return {};
  const bool has_values = are_comparable(a.dtype, b.dtype);
  Comparer comparer(a, b, count, tolerance);
  if (a.dtype == b.dtype && std::memcmp(a.bytes.data(), b.bytes.data(), a.bytes.size()) == 0) {
    return has_values ? comparer.measure_equal() : Difference();
  }
  if (has_values) return comparer.compare();
  return {.mismatched = count_unequal_bits(info(a.dtype), a.bytes.data(), b.bytes.data(), count)};
}

}  // namespace tensorctl
