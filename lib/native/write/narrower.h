// Storing floats in 16 bits.
#pragma once

#include <optional>
#include <vector>

#include "core/quantization_state.h"
#include "native/layout.h"
#include "numeric/rounding.h"
#include "tensorctl/roles.h"
#include "tensorctl/save_options.h"
#include "tensorctl/storage_manager.h"

namespace tensorctl::native {

/// Decides which storages go to 16 bits under SaveOptions::store_as, and keeps count of what that cost.
class Narrower {
 public:
  /// Throws Error: invalid_argument.
  explicit Narrower(const SaveOptions& options);

  /// Replaces the bytes of the storages that can bear it, and returns what was done to each storage of the plan.
  [[nodiscard]] std::vector<std::optional<Narrowing>> narrow(StoragePlan& plan);

  void fill_in(SaveReport& report) const;

 private:
  /// What speaks against narrowing before any value is read. Empty if nothing does.
  [[nodiscard]] std::string objection(const PlannedStorage& storage, const StoragePlan& plan) const;
  [[nodiscard]] std::string objection(const RoundingError& error) const;
  void keep(const PlannedStorage& storage, const StoragePlan& plan, const std::string& reason);

  std::optional<DType> target_;
  RoundingMode mode_;
  std::vector<std::string> keep_precision_;
  unsigned threads_;
  QuantizationFinder quantization_;
  /// Of the tensors of the plan at hand.
  std::vector<Role> roles_;
  RoundingTotal total_;
  std::vector<KeptTensor> kept_;
};

}  // namespace tensorctl::native
