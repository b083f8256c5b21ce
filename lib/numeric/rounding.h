// Measures what narrowing floats would cost.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tensorctl/rounding.h"
#include "tensorctl/rounding_mode.h"
#include "tensorctl/storage.h"

namespace tensorctl {

struct RoundingJob {
  std::string_view tensor_name;
  StoragePtr values;
  DType dtype;
};

struct RoundingError {
  std::uint64_t nonzero = 0;
  std::uint64_t flushed_to_zero = 0;
  /// Values that the target cannot hold: finite ones that become infinite, or any that become NaN.
  std::uint64_t overflowed = 0;
  double first_overflowed = 0;
  double max_abs = 0;
  /// Wide enough for the square of any f64.
  long double squared_error = 0;
  long double squares = 0;

  /// Adds the error of values that come after these.
  void add(const RoundingError& part);
};

/// Of whole elements or blocks of `dtype`.
[[nodiscard]] RoundingError measure_rounding(Bytes values, DType dtype, DType target, RoundingMode mode);

/// One result for each job.
[[nodiscard]] std::vector<RoundingError> measure_rounding(std::span<const RoundingJob> jobs, DType target,
                                                          unsigned threads,
                                                          RoundingMode mode = RoundingMode::nearest_even);

/// Adds up errors into the report that users see.
class RoundingTotal {
 public:
  void add(std::string_view tensor_name, std::uint64_t tensor_count, const RoundingError& error);
  [[nodiscard]] Rounding report() const;

 private:
  Rounding report_;
  long double squared_error_ = 0;
  long double squares_ = 0;
};

}  // namespace tensorctl
