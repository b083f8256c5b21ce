// How dicts and nn.Modules lie in a pickle, in every version of Python and torch.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "containers/pickle/pickle_parser.h"

namespace tensorctl::pytorch {

[[nodiscard]] bool is_dict_class(std::string_view name);
/// True for a dict, and for a call of one of those classes.
[[nodiscard]] bool is_dict(const pickle::Node& node);
/// Its keys and values by turns, both those that it was made with and those that were set afterwards.
[[nodiscard]] std::vector<const pickle::Node*> entries_of(const pickle::Node& dict);

/// True for the `__dict__` of a module.
[[nodiscard]] bool is_module_state(const pickle::Node* state);
/// True for the keys of the three tables in it that state_dict() lists.
[[nodiscard]] bool is_module_table(std::string_view key);
/// Most of a module's state is tables of hooks that nobody registered.
[[nodiscard]] bool is_unused_table(std::string_view key, const pickle::Node& value);
/// The buffers that state_dict() leaves out.
[[nodiscard]] std::unordered_set<std::string_view> non_persistent_buffers(const pickle::Node& state);
/// True for a class of module whose state dict is computed, so that its attributes may be its weights.
[[nodiscard]] bool computes_its_state_dict(std::string_view class_name);
/// A torch.fx.GraphModule is a call whose arguments include its state. Null for any other node.
[[nodiscard]] const pickle::Node* find_graph_module_state(const pickle::Node& node);
[[nodiscard]] bool is_script_class(std::string_view class_name);

}  // namespace tensorctl::pytorch
