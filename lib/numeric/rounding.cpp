// Rounds values, widens them again, and sums the differences.
#include "numeric/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "numeric/kernels.h"
#include "numeric/numbers.h"
#include "numeric/toward_zero.h"
#include "pipeline/scan.h"

namespace tensorctl {
namespace {

class StepMeter {
 public:
  StepMeter(DType source, DType target, RoundingMode mode) : source_(source), target_(target), mode_(mode) {}

  RoundingError measure(const std::byte* values, std::size_t count) {
    convert_floats(source_, values, target_, narrow_.data(), count, mode_);
    if (source_ != DType::f64) {
      if (source_ != DType::f32) decode_f32(source_, values, bytes(exact_), count);
      convert_floats(target_, narrow_.data(), DType::f32, bytes(rounded_), count);
      const BlockRounding block = kernels().compare.measure_rounding_f32(source_ == DType::f32 ? values : bytes(exact_),
                                                                         bytes(rounded_), count);
      // Outside this range the squares overflow or vanish in f32, or there is an infinity or a NaN.
      if (std::isfinite(block.squared_error + block.squares) && (block.squares > 1e-20F || block.nonzero == 0)) {
        return {.nonzero = block.nonzero,
                .flushed_to_zero = block.nonzero - block.nonzero_rounded,
                .max_abs = block.max_abs,
                .squared_error = block.squared_error,
                .squares = block.squares};
      }
    }
    return measure_each(values, count);
  }

 private:
  using Doubles = std::array<double, elements_per_step>;

  static std::byte* bytes(Doubles& values) { return reinterpret_cast<std::byte*>(values.data()); }

  RoundingError measure_each(const std::byte* values, std::size_t count) {
    decode_f64(source_, values, std::span(exact_).first(count));
    decode_f64(target_, narrow_.data(), std::span(rounded_).first(count));
    RoundingError result;
    for (std::size_t index = 0; index < count; ++index) {
      const double exact = exact_[index];
      const double rounded = rounded_[index];
      if (std::isnan(exact) || (std::isinf(exact) && exact == rounded)) continue;
      if (!std::isfinite(rounded)) {
        if (result.overflowed++ == 0) result.first_overflowed = exact;
        continue;
      }
      if (exact != 0) ++result.nonzero;
      if (exact != 0 && rounded == 0) ++result.flushed_to_zero;
      result.max_abs = std::max(result.max_abs, std::abs(exact - rounded));
      result.squared_error += static_cast<long double>(exact - rounded) * (exact - rounded);
      result.squares += static_cast<long double>(exact) * exact;
    }
    return result;
  }

  DType source_;
  DType target_;
  RoundingMode mode_;
  // Left uninitialised, since a meter is made for each piece, however small. The first two also serve for f32.
  alignas(64) Doubles exact_;
  alignas(64) Doubles rounded_;
  alignas(64) std::array<std::byte, sizeof(Doubles)> narrow_;
};

}  // namespace

void RoundingError::add(const RoundingError& part) {
  if (overflowed == 0) first_overflowed = part.first_overflowed;
  nonzero += part.nonzero;
  flushed_to_zero += part.flushed_to_zero;
  overflowed += part.overflowed;
  max_abs = std::max(max_abs, part.max_abs);
  squared_error += part.squared_error;
  squares += part.squares;
}

RoundingError measure_rounding(Bytes values, DType dtype, DType target, RoundingMode mode) {
  const std::size_t count = values.size() / info(dtype).block_bytes * info(dtype).block_elements;
  StepMeter meter(dtype, target, mode);
  RoundingError error;
  for (std::size_t done = 0; done < count; done += elements_per_step)
    error.add(meter.measure(&values[bytes_of_elements(dtype, done)], std::min(elements_per_step, count - done)));
  return error;
}

std::vector<RoundingError> measure_rounding(std::span<const RoundingJob> jobs, DType target, unsigned threads,
                                            RoundingMode mode) {
  std::vector<ScanItem> items;
  items.reserve(jobs.size());
  for (const RoundingJob& job : jobs)
    items.push_back({job.tensor_name, {job.values, bytes_of_elements(job.dtype, elements_per_piece(job.dtype))}});

  std::vector<RoundingError> errors(jobs.size());
  const auto measure_piece = [&](const Piece& piece) {
    return measure_rounding(piece.first, jobs[piece.item].dtype, target, mode);
  };
  scan(items, {.threads = threads}, measure_piece,
       [&](const Piece& piece, const RoundingError& error) { errors[piece.item].add(error); });
  return errors;
}

void RoundingTotal::add(std::string_view tensor_name, std::uint64_t tensor_count, const RoundingError& error) {
  report_.tensors += tensor_count;
  report_.flushed_to_zero += error.flushed_to_zero;
  if (error.max_abs > report_.max_abs) {
    report_.max_abs = error.max_abs;
    report_.max_abs_tensor = tensor_name;
  }
  squared_error_ += error.squared_error;
  squares_ += error.squares;
}

Rounding RoundingTotal::report() const {
  Rounding report = report_;
  if (squares_ > 0) report.relative_l2 = static_cast<double>(std::sqrt(squared_error_ / squares_));
  return report;
}

}  // namespace tensorctl
