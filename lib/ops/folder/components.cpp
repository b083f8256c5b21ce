// Adds and strips the prefixes of components, and gives each its own origin back.
#include "ops/folder/components.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/names.h"

namespace tensorctl {

void add_components(Checkpoint& checkpoint, std::span<const Part> parts) {
  if (!is_whole_model(checkpoint.origin)) return;
  const ModelFolder& model = *checkpoint.origin.model_folder;
  for (const Part& part : parts) {
    if (part.role != PartRole::component || (!model.has_main && part.is_folder)) continue;
    if (part.checkpoint) {
      add_with_prefix({part.name, *part.checkpoint}, checkpoint);
    } else if (part.problem) {
      checkpoint.origin.unread.push_back({(model.place / part.name).label(), part.problem->detail(), part.byte_size()});
    }
  }
}

std::vector<Component> split_into_components(const Checkpoint& whole) {
  std::vector<Component> components = whole.origin.model_folder->components;
  std::map<std::string, Checkpoint*, std::less<>> by_name;
  std::vector<std::string> names;
  for (Component& component : components) {
    by_name.emplace(component.name, &component.checkpoint);
    names.push_back(component.name);
    static_cast<void>(component.checkpoint.take_tensors());
  }
  // The longest name wins, since one component's may start with another's.
  const auto find_owner = [&](std::string_view name) {
    for (std::size_t dot = name.rfind('.'); dot != std::string_view::npos && dot != 0; dot = name.rfind('.', dot - 1)) {
      if (const auto owner = by_name.find(name.substr(0, dot)); owner != by_name.end()) return owner;
    }
    return by_name.end();
  };
  for (Tensor tensor : whole.tensors()) {
    const auto owner = find_owner(tensor.name);
    if (owner == by_name.end()) {
      in_tensor(tensor.name, [&] {
        fail(ErrorCode::invalid_argument, "in a folder its name must start with a component: {}", name_list(names));
      });
    }
    tensor.name.erase(0, owner->first.size() + 1);
    owner->second->add(std::move(tensor), no_limits);
  }
  for (const std::string& name : whole.origin.left_out) {
    if (const auto owner = find_owner(name); owner != by_name.end())
      owner->second->origin.left_out.push_back(name.substr(owner->first.size() + 1));
  }
  for (Component& component : components) {
    Checkpoint& own = component.checkpoint;
    own.metadata = without_tensors(own.metadata, [&](const TensorRef& each) { return own.find(each.name) == nullptr; });
  }
  std::erase_if(components, [](const Component& component) {
    return component.checkpoint.tensors().empty() && !component.checkpoint.origin.left_out.empty();
  });
  return components;
}

void narrow_to_component(Checkpoint& checkpoint, std::string_view path) {
  const std::shared_ptr<const ModelFolder> model = checkpoint.origin.model_folder;
  if (!model || model->has_main) return;
  for (const Component& component : model->components) {
    if (!path_from(component.name, std::string(path))) continue;
    const Checkpoint& own = component.checkpoint;
    const std::string prefix = component.name + ".";
    std::vector<std::string> left_out;
    for (const std::string& name : checkpoint.origin.left_out) {
      if (name.starts_with(prefix)) left_out.push_back(name.substr(prefix.size()));
    }
    checkpoint.origin = own.origin;
    checkpoint.origin.left_out = std::move(left_out);
    if (path != component.name) return;
    checkpoint.metadata = own.metadata;
    checkpoint.graph = own.graph;
    checkpoint.residue = own.residue;
    return;
  }
}

bool has_settings(const Value& settings) {
  const Value only_framework = Map{{{"format", "pt"}}};
  return !settings.is_null() && settings != Value(Map{}) && settings != only_framework;
}

}  // namespace tensorctl
