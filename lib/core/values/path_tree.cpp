// Grows the maps and lists that a path leads through.
#include "core/values/path_tree.h"

#include <algorithm>

namespace tensorctl {

bool PathTree::add(std::span<const Value> path, Value& leaf) {
  if (path.empty()) return false;
  PathTree* node = this;
  for (const Value& step : path) {
    const auto [entry, is_new] = node->position_of_key_.try_emplace(to_string(step), node->children_.size());
    if (is_new) {
      node->keys_.push_back(step);
      node->children_.emplace_back();
    }
    node = &node->children_[entry->second];
    if (node->leaf_) return false;
  }
  if (!node->children_.empty()) return false;
  node->leaf_ = std::move(leaf);
  return true;
}

Value PathTree::finish() && {
  if (leaf_) return std::move(*leaf_);
  const auto is_position = [&](const Value& key) {
    const auto* number = key.get_if<std::int64_t>();
    return number != nullptr && *number >= 0 && *number < std::ssize(keys_);
  };
  if (!keys_.empty() && std::all_of(keys_.begin(), keys_.end(), is_position)) {
    List list{std::vector<Value>(keys_.size())};
    for (std::size_t index = 0; index < keys_.size(); ++index) {
      list.items[static_cast<std::size_t>(*keys_[index].get_if<std::int64_t>())] = std::move(children_[index]).finish();
    }
    return list;
  }
  Map map;
  for (std::size_t index = 0; index < keys_.size(); ++index) {
    map.entries.push_back({std::move(keys_[index]), std::move(children_[index]).finish()});
  }
  return map;
}

}  // namespace tensorctl
