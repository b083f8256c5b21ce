// One tensor of a model, and the updates that adapters have for it.
#pragma once

#include "ops/lora/adapter.h"
#include "storage/computed/updated_matrix.h"

namespace tensorctl::lora {

/// Each method checks the shapes, and throws Error: invalid_argument, unsupported.
class PendingWeight {
 public:
  /// `exact` has the values that updates are added to, and `dtype` is what the sum is rounded to.
  PendingWeight(Tensor exact, DType dtype) : exact_(std::move(exact)), dtype_(dtype) {}

  /// Without the updates.
  [[nodiscard]] const Tensor& exact() const { return exact_; }

  /// Earlier updates stay, on top of the new values.
  void replace(const Tensor& values, bool may_change_rows);
  void add_product(const Factors& factors, double strength, bool may_be_transposed);
  void add_bias(const Factors& factors, double strength);
  void replace_rows(const TokenRows& tokens);

  /// Lazy. Throws Error: limit.
  [[nodiscard]] Tensor result(std::string name) const;

 private:
  void require_floats() const;
  [[nodiscard]] bool is_transposed_for(const Factors& factors, bool may_be_transposed) const;

  Tensor exact_;
  DType dtype_;
  std::vector<MatrixUpdate> updates_;
};

}  // namespace tensorctl::lora
