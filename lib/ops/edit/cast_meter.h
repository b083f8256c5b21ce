// Measures what a cast does to the values while the writer reads them, so that the input is read once.
#pragma once

#include <memory>
#include <unordered_map>

#include "numeric/rounding.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

class CastMeter {
 public:
  CastMeter(DType target, RoundingMode mode, unsigned threads) : target_(target), mode_(mode), threads_(threads) {}

  /// `view` is dense, and is what the tensor `name` holds before the cast.
  void add(const std::string& name, const Tensor& view);

  /// What to cast instead of `storage`, after all add() calls. Reading it throws Error (lossy) if a value overflows.
  [[nodiscard]] StoragePtr watched(const StoragePtr& storage) const;

  /// If a read met an overflow, throws Error (lossy) with the count for that whole tensor.
  void explain_overflow();

  /// Reads whatever has not been read by now, and adds each error to `total`, with `prefix` before its tensor's name.
  /// Throws Error: lossy (a value overflows), and what reading throws.
  void finish(RoundingTotal& total, const std::string& prefix);

 private:
  struct Job;
  class Watched;

  [[nodiscard]] std::vector<RoundingError> complete(std::span<const std::shared_ptr<Job>> jobs) const;

  DType target_;
  RoundingMode mode_;
  unsigned threads_;
  std::vector<std::shared_ptr<Job>> jobs_;
  std::unordered_map<const Storage*, std::shared_ptr<Watched>> watched_;
};

}  // namespace tensorctl
