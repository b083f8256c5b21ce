#include "ops/renaming.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "ops/metadata_paths.h"

namespace tensorctl {
namespace {

class TreeRenamer {
 public:
  /// Without `moves`, references stay where they are.
  TreeRenamer(const NewNames& names, bool moves) : names_(names), moves_(moves) {}

  void rename(Value& tree) const {
    Homeless homeless;
    rename_under(tree, "", homeless);
  }

 private:
  /// References whose new names do not lie under their old parent. The nearest map that fits takes them in.
  using Homeless = std::vector<Value>;

  /// `prefix` is the path of the value with a final dot. Returns false if nothing is left of the value.
  bool rename_under(Value& value, const std::string& prefix, Homeless& homeless) const {
    if (auto* reference = std::get_if<TensorRef>(&value.data)) {
      const auto found = names_.find(reference->name);
      if (found == names_.end()) return true;
      const bool is_named_by_path = reference->name + "." == prefix;
      reference->name = found->second;
      if (!moves_ || !is_named_by_path) return true;
      homeless.push_back(std::exchange(value, Value()));
      return false;
    }
    if (auto* map = std::get_if<Map>(&value.data)) return rename_entries(*map, prefix, homeless);
    if (auto* list = std::get_if<List>(&value.data)) return rename_items(list->items, prefix, homeless);
    if (auto* tuple = std::get_if<Tuple>(&value.data)) return rename_items(tuple->items, prefix, homeless);
    if (auto* object = std::get_if<Object>(&value.data)) {
      rename_items(object->arguments, prefix, homeless);
      if (Value* state = own_state(*object)) rename_under(*state, prefix, homeless);
    }
    return true;
  }

  bool rename_items(std::vector<Value>& items, const std::string& prefix, Homeless& homeless) const {
    bool any_left = items.empty();
    for (std::size_t index = 0; index < items.size(); ++index)
      any_left = rename_under(items[index], prefix + std::to_string(index) + ".", homeless) || any_left;
    return any_left;
  }

  bool rename_entries(Map& map, const std::string& prefix, Homeless& homeless) const {
    if (map.entries.empty()) return true;
    bool has_new_keys = false;
    for (MapEntry& entry : std::exchange(map.entries, {})) {
      Homeless from_entry;
      if (rename_under(entry.value, prefix + key_text(entry.key) + ".", from_entry))
        map.entries.push_back(std::move(entry));
      for (Value& reference : from_entry) {
        const std::string name = std::get<TensorRef>(reference.data).name;
        if (name.starts_with(prefix)) {
          map.entries.push_back({name.substr(prefix.size()), std::move(reference)});
          has_new_keys = true;
        } else {
          homeless.push_back(std::move(reference));
        }
      }
    }
    if (has_new_keys) require_distinct_keys(map, prefix);
    return !map.entries.empty();
  }

  static void require_distinct_keys(const Map& map, const std::string& prefix) {
    std::unordered_set<std::string_view> keys;
    for (const MapEntry& entry : map.entries) {
      if (const auto* key = entry.key.get_if<std::string>(); key != nullptr && !keys.insert(*key).second)
        fail(ErrorCode::invalid_argument, "the new name {} collides with a key of the metadata", quote(prefix + *key));
    }
  }

  const NewNames& names_;
  bool moves_;
};

class GraphRenamer {
 public:
  explicit GraphRenamer(const NewNames& names) : names_(names) {}

  void rename(Graph& graph) {
    for (auto* edges : {&graph.inputs, &graph.outputs, &graph.tensors}) rename_edges(*edges);
    for (Graph& function : graph.functions) rename(function);
    for (Node& node : graph.nodes) {
      rename_edges(node.inputs);
      rename_edges(node.outputs);
      for (Attribute& attribute : node.attributes) {
        TreeRenamer(names_, false).rename(attribute.value);
        for (Graph& nested : attribute.graphs) rename(nested);
      }
    }
  }

 private:
  void rename_edges(std::vector<std::string>& edges) {
    for (std::string& edge : edges) {
      const auto found = names_.find(edge);
      const std::string& name = found == names_.end() ? edge : found->second;
      const std::string& owner = old_name_of_.try_emplace(name, edge).first->second;
      if (owner != edge) {
        fail(ErrorCode::invalid_argument, "{} and {} would collide in the graph as {}", quote(owner), quote(edge),
             quote(name));
      }
      edge = name;
    }
  }

  const NewNames& names_;
  std::unordered_map<std::string, std::string> old_name_of_;
};

}  // namespace

void rename_tensors(Checkpoint& checkpoint, const NewNames& names) {
  if (names.empty()) return;
  std::vector<std::string> old_names;
  for (Tensor& tensor : checkpoint.take_tensors()) {
    old_names.push_back(tensor.name);
    if (const auto found = names.find(tensor.name); found != names.end()) {
      if (found->second.empty())
        fail(ErrorCode::invalid_argument, "renaming would leave {} without a name", quote(tensor.name));
      tensor.name = found->second;
      tensor.original_name.reset();
    }
    if (const Tensor* other = checkpoint.find(tensor.name)) {
      fail(ErrorCode::invalid_argument, "{} and {} would collide as {}",
           quote(old_names[static_cast<std::size_t>(other - checkpoint.tensors().data())]), quote(old_names.back()),
           quote(tensor.name));
    }
    checkpoint.add(std::move(tensor), no_limits);
  }
  if (checkpoint.graph) GraphRenamer(names).rename(*checkpoint.graph);
  TreeRenamer(names, true).rename(checkpoint.metadata);
}

}  // namespace tensorctl
