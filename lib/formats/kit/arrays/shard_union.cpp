// Opens each shard, and merges their tensors and their trees.
#include "formats/kit/arrays/shard_union.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "containers/json_tree/json_tree.h"
#include "core/fail.h"
#include "formats/kit/tree_field.h"
#include "io/read_hints.h"

namespace tensorctl {
namespace {

/// Where both have a value that is no map, the first stays.
void merge_trees(Value& into, Value other) {
  auto* ours = std::get_if<Map>(&into.data);
  auto* theirs = std::get_if<Map>(&other.data);
  if (into.is_null()) into = std::move(other);
  if (ours == nullptr || theirs == nullptr) return;
  std::unordered_map<std::string, std::size_t> positions;
  for (const MapEntry& entry : ours->entries) positions.emplace(key_text(entry.key), positions.size());
  for (MapEntry& entry : theirs->entries) {
    if (const auto known = positions.find(key_text(entry.key)); known != positions.end()) {
      merge_trees(ours->entries[known->second].value, std::move(entry.value));
    } else {
      ours->entries.push_back(std::move(entry));
    }
  }
}

void add_shard(Checkpoint shard, const Limits& limits, Checkpoint& whole) {
  for (Tensor& tensor : shard.take_tensors()) {
    if (whole.find(tensor.name) != nullptr)
      fail(ErrorCode::corrupt, "an earlier shard also has {} (files from different saves?)", quote(tensor.name));
    whole.add(std::move(tensor), limits);
  }
  merge_trees(whole.metadata, std::move(shard.metadata));
  const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
  append(whole.origin.files, shard.origin.files);
  append(whole.origin.unread, shard.origin.unread);
  append(whole.origin.notes, shard.origin.notes);
  append(whole.origin.warnings, shard.origin.warnings);
}

}  // namespace

Checkpoint open_shard_union(const Input& index, const ShardRules& rules) {
  const Value tree = read_json_tree(*index.file, index.options.limits);
  const TreeField weight_map = TreeField(tree, "the index")["weight_map"];
  std::set<std::string> files;
  for (const MapEntry& entry : weight_map.as_entries()) {
    const std::vector<Value>* several = entry.value.find_items();
    for (const Value& file : several != nullptr ? std::span(*several) : std::span(&entry.value, 1))
      files.insert(weight_map.child(file).as_text());
  }
  if (files.empty()) fail(ErrorCode::corrupt, "the index lists no tensors");
  if (index.place.is_nowhere())
    fail(ErrorCode::invalid_argument, "a shard index must be opened by its path, beside its shards");

  const Location folder = index.place.folder();
  const std::vector<StoragePtr> ahead = open_ahead(folder, std::vector(files.begin(), files.end()));
  Checkpoint whole;
  for (const std::string& name : files) {
    const Location place = folder.inside(name);
    if (place.is_missing()) fail(ErrorCode::not_found, "its shard {} is missing (incomplete download?)", quote(name));
    const Input shard = index.open_other(place);
    in_file(shard.label, [&] { add_shard(rules.open(shard), index.options.limits, whole); });
  }
  std::vector<std::string> names;
  for (const Tensor& tensor : whole.tensors()) names.push_back(tensor.name);
  std::sort(names.begin(), names.end());
  for (const MapEntry& entry : weight_map.as_entries()) {
    if (rules.has_listed != nullptr && !rules.has_listed(names, key_text(entry.key)))
      fail(ErrorCode::corrupt, "it lists {}, which no shard has (files from different saves?)",
           quote(key_text(entry.key)));
  }
  return whole;
}

}  // namespace tensorctl
