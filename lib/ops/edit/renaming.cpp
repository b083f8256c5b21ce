// Renames in the list of tensors, the graph, the metadata and the residue.
#include "ops/edit/renaming.h"

#include <unordered_set>

#include "catalog/formats.h"
#include "core/fail.h"
#include "core/names.h"
#include "ops/edit/metadata_paths.h"
#include "ops/edit/selector.h"
#include "ops/edit/tree_renaming.h"

namespace tensorctl {
namespace {

void move_residue_paths(Residue& residue, const PathChange& of_owner, const PathChange& of_module) {
  for (const TreeHooks* hooks : all_tree_hooks()) hooks->move_paths(residue, of_owner, of_module);
}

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
        rename_references(attribute.value, names_);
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

void rename_in_list_and_graph(Checkpoint& checkpoint, const NewNames& names) {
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
}

}  // namespace

void rename_tensors(Checkpoint& checkpoint, const NewNames& names, const RenamingRule& rule) {
  if (names.empty()) return;
  std::unordered_set<std::string> unchanged;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (!checkpoint.residue.bytes.empty() && !names.contains(tensor.name)) unchanged.insert(tensor.name);
  }
  rename_in_list_and_graph(checkpoint, names);
  const NewNames maps = rename_paths(checkpoint.metadata, names, rule);
  const auto of_owner = [&](const std::string& path) -> std::optional<std::string> {
    if (const auto map = maps.find(path); map != maps.end()) return map->second;
    if (const auto tensor = names.find(path); tensor != names.end()) return tensor->second;
    return unchanged.contains(path) ? std::optional(path) : std::nullopt;
  };
  move_residue_paths(checkpoint.residue, of_owner, [&](const std::string& path) { return renamed_path(path, rule); });
}

void strip_path(Checkpoint& checkpoint, const NewNames& names, const std::string& path) {
  // Metadata without tensors in it, such as that of safetensors, describes the file and not a part of it.
  if (holds_references(checkpoint.metadata)) {
    const std::string holder = keep_subtree(checkpoint.metadata, path);
    const auto stripped = [&](const std::string& old) { return path_from(path, old); };
    move_residue_paths(
        checkpoint.residue, [&](const std::string& owner) { return owner == holder ? "" : stripped(owner); }, stripped);
  }
  keep_tensors(checkpoint, [&](const std::string& name) { return names.contains(name); });
  rename_references(checkpoint.metadata, names);
  rename_in_list_and_graph(checkpoint, names);
}

}  // namespace tensorctl
