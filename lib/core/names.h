// What tensor names tell us.
#pragma once

#include <span>
#include <string>
#include <unordered_set>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// Shell-style matching, in which `*` also crosses "." and "/". A name always matches itself, brackets or not.
[[nodiscard]] bool matches_glob(const std::string& glob, const std::string& name);
[[nodiscard]] bool matches_any_glob(std::span<const std::string> globs, const std::string& name);

/// Recognises the scales of 8-bit and narrower float weights, which must keep their precision.
class ScaleFinder {
 public:
  void notice(const Tensor& tensor);
  /// True if the last part of the name has "scale" in it, and the module before it holds such a weight.
  [[nodiscard]] bool is_scale(const std::string& name) const;

 private:
  std::unordered_set<std::string> quantized_modules_;
};

}  // namespace tensorctl
