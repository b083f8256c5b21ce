// From flat paths back to a tree.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorctl/value.h"

namespace tensorctl {

/// Puts a nested metadata tree together again from the paths of its leaves.
class PathTree {
 public:
  /// Each step is text for a map, or an integer for a list. Returns false, and leaves `leaf` as it is, if the path is
  /// empty, is taken, or goes through another leaf.
  bool add(std::span<const Value> path, Value& leaf);
  [[nodiscard]] Value finish() &&;

 private:
  std::optional<Value> leaf_;
  std::vector<Value> keys_;
  std::vector<PathTree> children_;
  std::map<std::string, std::size_t> position_of_key_;
};

}  // namespace tensorctl
