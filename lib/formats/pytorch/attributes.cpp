// Pickles the table of attributes, and moves its entries when paths change.
#include "formats/pytorch/attributes.h"

#include <unordered_map>

#include "core/checked.h"
#include "core/names.h"
#include "formats/pytorch/torch_names.h"
#include "formats/pytorch/tree_builder.h"
#include "formats/pytorch/write/value_writer.h"

namespace tensorctl::pytorch {
namespace {

void move_modules(Map& modules, const std::string& owner, const std::string& new_owner, const PathChange& of_module) {
  std::unordered_map<std::string, std::size_t> positions;
  for (MapEntry& module : std::exchange(modules.entries, {})) {
    const std::optional<std::string> path = of_module(path_below(owner, key_text(module.key)));
    if (!path) continue;
    const std::string key = path_from(new_owner, *path).value_or(key_text(module.key));
    // Where a wrapper is stripped, the module inside it comes later and takes its place.
    const auto [known, is_new] = positions.try_emplace(key, modules.entries.size());
    (is_new ? modules.entries.emplace_back() : modules.entries[known->second]) = MapEntry{key, std::move(module.value)};
  }
}

}  // namespace

Residue residue_of(Map attributes) {
  return {std::string(format_name), attributes.entries.empty() ? "" : pickle_of(Value(std::move(attributes)))};
}

Map attributes_in(const Residue& residue) {
  if (residue.format != format_name || residue.bytes.empty()) return {};
  const StorageSource none{.open = [](const StorageName& /*name*/) -> StoragePtr {
    fail(ErrorCode::corrupt, "the PyTorch residue is damaged");
  }};
  Unpickled unused;
  const Limits limits;
  const Value table = without_tensors(
      build_tree(pickle::parse(*borrow_storage(as_bytes(residue.bytes)), 0, limits), none, "", limits, unused));
  return table.get_if<Map>() != nullptr ? *table.get_if<Map>() : Map();
}

void move_attributes(Residue& residue, const PathChange& of_owner, const PathChange& of_module) {
  if (residue.format != format_name) return;
  Map moved;
  for (MapEntry& entry : attributes_in(residue).entries) {
    const std::string owner = key_text(entry.key);
    const std::optional<std::string> new_owner = of_owner(owner);
    auto* attributes = std::get_if<Map>(&entry.value.data);
    if (!new_owner || attributes == nullptr) continue;
    for (MapEntry& attribute : attributes->entries) {
      auto* modules = std::get_if<Map>(&attribute.value.data);
      if (modules != nullptr && key_text(attribute.key) == "_metadata")
        move_modules(*modules, owner, *new_owner, of_module);
    }
    moved.entries.push_back({*new_owner, std::move(entry.value)});
  }
  residue = residue_of(std::move(moved));
}

}  // namespace tensorctl::pytorch
