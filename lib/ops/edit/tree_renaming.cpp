// Moves the leaves, and the maps around them.
#include "ops/edit/tree_renaming.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "core/names.h"
#include "ops/edit/metadata_paths.h"

namespace tensorctl {
namespace {

/// The old and the new path of a value, each with a final dot. Both are empty at the root.
struct Prefixes {
  std::string before;
  std::string after;

  [[nodiscard]] Prefixes below(const std::string& step) const { return {before + step + ".", after + step + "."}; }
};

std::string without_dot(const std::string& prefix) { return prefix.substr(0, prefix.size() - 1); }

class PathRenamer {
 public:
  PathRenamer(const NewNames& names, const RenamingRule& rule) : names_(names), rule_(rule) {}

  NewNames rename(Value& tree) && {
    Homeless homeless;
    rename_under(tree, {}, homeless);
    return std::move(maps_);
  }

 private:
  /// Values whose new paths do not lie under their parent, with those paths. The nearest map that fits takes them in.
  using Homeless = std::vector<std::pair<std::string, Value>>;

  /// Returns false if nothing is left of the value.
  bool rename_under(Value& value, const Prefixes& at, Homeless& homeless) {
    if (auto* reference = std::get_if<TensorRef>(&value.data)) {
      const bool is_named_by_path = reference->name + "." == at.before;
      reference->name = new_name(reference->name);
      if (!is_named_by_path || reference->name + "." == at.after) return true;
      std::string path = reference->name;
      homeless.emplace_back(std::move(path), std::exchange(value, Value()));
      return false;
    }
    if (auto* map = std::get_if<Map>(&value.data)) return rename_entries(*map, is_state_dict(value), at, homeless);
    if (auto* list = std::get_if<List>(&value.data)) return rename_items(list->items, at, homeless);
    if (auto* tuple = std::get_if<Tuple>(&value.data)) return rename_items(tuple->items, at, homeless);
    if (auto* object = std::get_if<Object>(&value.data)) {
      rename_items(object->arguments, at, homeless);
      if (Value* state = own_state(*object)) rename_under(*state, at, homeless);
    }
    return true;
  }

  bool rename_items(std::vector<Value>& items, const Prefixes& at, Homeless& homeless) {
    bool any_left = items.empty();
    for (std::size_t index = 0; index < items.size(); ++index)
      any_left = rename_under(items[index], at.below(std::to_string(index)), homeless) || any_left;
    return any_left;
  }

  bool rename_entries(Map& map, bool is_of_modules, const Prefixes& at, Homeless& homeless) {
    maps_.emplace(without_dot(at.before), without_dot(at.after));
    if (map.entries.empty()) return true;
    bool has_new_keys = false;
    for (MapEntry& entry : std::exchange(map.entries, {})) {
      Prefixes place = at.below(key_text(entry.key));
      const std::optional<std::string> path = new_path_as_a_whole(entry, is_of_modules, place);
      if (path) place.after = *path + ".";
      Homeless from_entry;
      const bool is_left = rename_under(entry.value, place, from_entry);
      if (is_left && path) from_entry.emplace(from_entry.begin(), *path, std::move(entry.value));
      if (is_left && !path) map.entries.push_back(std::move(entry));
      for (auto& [new_path, value] : from_entry) {
        if (new_path.starts_with(at.after)) {
          map.entries.push_back({new_path.substr(at.after.size()), std::move(value)});
          has_new_keys = true;
        } else {
          homeless.emplace_back(std::move(new_path), std::move(value));
        }
      }
    }
    if (has_new_keys) require_distinct_keys(map, at.after);
    return !map.entries.empty();
  }

  /// Nothing where the entry keeps its key, or only its tensors move.
  [[nodiscard]] std::optional<std::string> new_path_as_a_whole(const MapEntry& entry, bool is_of_modules,
                                                               const Prefixes& place) const {
    if (entry.value.get_if<TensorRef>() != nullptr || is_attached(entry)) return std::nullopt;
    const std::string path = renamed_path(without_dot(place.before), rule_);
    if (path.empty() || path + "." == place.after) return std::nullopt;
    bool has_tensors = false;
    bool all_follow = true;
    for_each_leaf(entry.value, [&](const std::string& /*steps*/, const Value& leaf) {
      const auto* reference = leaf.get_if<TensorRef>();
      if (reference == nullptr || !reference->name.starts_with(place.before)) return;
      has_tensors = true;
      all_follow = all_follow && new_name(reference->name).starts_with(path + ".");
    });
    return (has_tensors ? all_follow : is_of_modules) ? std::optional(path) : std::nullopt;
  }

  [[nodiscard]] std::string new_name(const std::string& name) const {
    const auto found = names_.find(name);
    return found == names_.end() ? name : found->second;
  }

  static void require_distinct_keys(const Map& map, const std::string& prefix) {
    std::unordered_set<std::string_view> keys;
    for (const MapEntry& entry : map.entries) {
      if (const auto* key = entry.key.get_if<std::string>(); key != nullptr && !keys.insert(*key).second)
        fail(ErrorCode::invalid_argument, "the new name {} collides with a key of the metadata", quote(prefix + *key));
    }
  }

  const NewNames& names_;
  const RenamingRule& rule_;
  NewNames maps_;
};

}  // namespace

void rename_references(Value& tree, const NewNames& names) {
  const auto rename_items = [&](std::vector<Value>& items) {
    for (Value& item : items) rename_references(item, names);
  };
  if (auto* reference = std::get_if<TensorRef>(&tree.data)) {
    if (const auto found = names.find(reference->name); found != names.end()) reference->name = found->second;
  } else if (auto* map = std::get_if<Map>(&tree.data)) {
    for (MapEntry& entry : map->entries) rename_references(entry.value, names);
  } else if (auto* list = std::get_if<List>(&tree.data)) {
    rename_items(list->items);
  } else if (auto* tuple = std::get_if<Tuple>(&tree.data)) {
    rename_items(tuple->items);
  } else if (auto* object = std::get_if<Object>(&tree.data)) {
    rename_items(object->arguments);
    if (Value* state = own_state(*object)) rename_references(*state, names);
  }
}

NewNames rename_paths(Value& tree, const NewNames& names, const RenamingRule& rule) {
  return PathRenamer(names, rule).rename(tree);
}

std::string renamed_path(const std::string& path, const RenamingRule& rule) {
  const std::string dotted = path.empty() ? path : path + ".";
  const std::string renamed = rule(dotted);
  return renamed != dotted && (renamed.empty() || renamed.ends_with('.')) ? without_dot(renamed) : rule(path);
}

}  // namespace tensorctl
