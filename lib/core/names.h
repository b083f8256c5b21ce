// What tensor names tell us.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_set>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// Shell-style matching, in which `*` also crosses "." and "/". A name always matches itself, brackets or not.
[[nodiscard]] bool matches_glob(const std::string& glob, const std::string& name);
[[nodiscard]] bool matches_any_glob(std::span<const std::string> globs, const std::string& name);

/// The name up to its last "." or "/".
[[nodiscard]] std::string module_of(const std::string& name);
/// Joins two paths with a dot, unless one is empty.
[[nodiscard]] std::string path_below(const std::string& parent, const std::string& rest);
/// The reverse. Nothing where `path` is neither `parent` nor under it.
[[nodiscard]] std::optional<std::string> path_from(const std::string& parent, const std::string& path);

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
