// Compares graphs, ties and metadata trees.
#include "ops/diff/diff_structure.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/format.h"
#include "core/names.h"
#include "tensorctl/text.h"

namespace tensorctl {
namespace {

/// Both sides are turned into facts under keys, so that one comparison serves all and order plays no part.
struct Fact {
  Value value;
  /// The key of the fact that this one is a detail of. When that is added or removed, this one goes without saying.
  std::string owner{};
  /// How many facts have asked for this key.
  std::size_t uses = 1;
};

using Facts = std::map<std::string, Fact>;

std::string add_fact(Facts& facts, const std::string& key, Value value, const std::string& owner) {
  const auto taken = facts.find(key);
  std::string unique = taken == facts.end() ? key : text("{} #{}", key, ++taken->second.uses);
  facts.try_emplace(unique, Fact{std::move(value), owner});
  return unique;
}

std::string shown(const Value& value) { return printable(to_string(value), 80); }

std::vector<std::string> compare_facts(const Facts& a, const Facts& b) {
  std::vector<std::string> changes;
  for (const auto& [key, fact] : a) {
    const auto other = b.find(key);
    if (other == b.end()) {
      if (fact.owner.empty() || b.contains(fact.owner))
        changes.push_back(text("removed {}: {}", printable(key, 200), shown(fact.value)));
    } else if (fact.value != other->second.value) {
      const std::string before = shown(fact.value);
      const std::string after = shown(other->second.value);
      changes.push_back(
          text("changed {}{}", printable(key, 200), before == after ? "" : text(": {} -> {}", before, after)));
    }
  }
  for (const auto& [key, fact] : b) {
    if (!a.contains(key) && (fact.owner.empty() || a.contains(fact.owner))) {
      changes.push_back(text("added {}: {}", printable(key, 200), shown(fact.value)));
    }
  }
  return changes;
}

Value names_value(const std::vector<std::string>& names) { return List{{names.begin(), names.end()}}; }

/// The value with the entries of its maps, and the items of its sets, in one fixed order.
Value in_fixed_order(Value value) {
  if (auto* list = std::get_if<List>(&value.data)) {
    for (Value& item : list->items) item = in_fixed_order(std::move(item));
    if (value.exact_type == "set") {
      std::sort(list->items.begin(), list->items.end(),
                [](const Value& left, const Value& right) { return to_string(left) < to_string(right); });
    }
  } else if (auto* tuple = std::get_if<Tuple>(&value.data)) {
    for (Value& item : tuple->items) item = in_fixed_order(std::move(item));
  } else if (auto* map = std::get_if<Map>(&value.data)) {
    for (MapEntry& entry : map->entries) entry.value = in_fixed_order(std::move(entry.value));
    std::stable_sort(map->entries.begin(), map->entries.end(), [](const MapEntry& left, const MapEntry& right) {
      return key_text(left.key) < key_text(right.key);
    });
  }
  return value;
}

/// What each node is known by. Names may be absent or repeated, but outputs are unique. An omitted one is empty.
std::vector<std::pair<std::string, const Node*>> labelled_nodes(const Graph& graph) {
  std::unordered_map<std::string_view, std::size_t> uses;
  for (const Node& node : graph.nodes) ++uses[node.name];
  std::vector<std::pair<std::string, const Node*>> nodes;
  for (const Node& node : graph.nodes) {
    const auto output =
        std::find_if(node.outputs.begin(), node.outputs.end(), [](const std::string& name) { return !name.empty(); });
    const bool name_tells = !node.name.empty() && uses[node.name] == 1;
    nodes.emplace_back(name_tells || output == node.outputs.end() ? node.name : *output, &node);
  }
  // Nodes that still have one label are numbered, by their content and not by their place.
  std::stable_sort(nodes.begin(), nodes.end(), [](const auto& left, const auto& right) {
    return std::tie(left.first, left.second->op, left.second->inputs) <
           std::tie(right.first, right.second->op, right.second->inputs);
  });
  return nodes;
}

void add_graph_facts(const Graph& graph, const std::string& owner, Facts& facts) {
  const std::string prefix = owner.empty() ? "" : owner + " ";
  add_fact(facts, prefix + "inputs", names_value(graph.inputs), owner);
  add_fact(facts, prefix + "outputs", names_value(graph.outputs), owner);
  for (const auto& [label, node] : labelled_nodes(graph)) {
    const std::string key = add_fact(facts, text("{}node \"{}\"", prefix, label),
                                     node->domain.empty() ? node->op : node->domain + "." + node->op, owner);
    add_fact(facts, key + " inputs", names_value(node->inputs), key);
    add_fact(facts, key + " outputs", names_value(node->outputs), key);
    for (const Attribute& attribute : node->attributes) {
      const std::string attribute_key =
          add_fact(facts, text("{} attribute \"{}\"", key, attribute.name), in_fixed_order(attribute.value), key);
      for (const Graph& nested : attribute.graphs) {
        add_graph_facts(nested, add_fact(facts, attribute_key + " graph", nested.name, attribute_key), facts);
      }
    }
  }
  for (const Graph& function : graph.functions) {
    add_graph_facts(function, add_fact(facts, text("{}function \"{}\"", prefix, function.name), function.name, owner),
                    facts);
  }
}

Facts metadata_facts(const Value& metadata) {
  Facts facts;
  const Value settings = without_tensors(metadata);
  if (settings.is_null() || (settings.get_if<Map>() != nullptr && settings.get_if<Map>()->entries.empty()))
    return facts;
  for_each_leaf(settings, [&](const std::string& path, const Value& leaf) { add_fact(facts, path, leaf, ""); });
  return facts;
}

/// The class of each object, under the path that for_each_leaf() gives its content.
void add_class_facts(const Value& value, const std::string& path, Facts& facts) {
  const auto add_items = [&](const std::vector<Value>& items) {
    for (std::size_t index = 0; index < items.size(); ++index)
      add_class_facts(items[index], path_below(path, std::to_string(index)), facts);
  };
  if (const auto* object = value.get_if<Object>()) {
    add_fact(facts, path.empty() ? "the class" : "the class of " + path, object->class_name, "");
    add_items(object->arguments);
    if (object->state) add_class_facts(*object->state, path, facts);
  } else if (const auto* map = value.get_if<Map>()) {
    for (const MapEntry& entry : map->entries) {
      if (entry.value.get_if<TensorRef>() == nullptr)
        add_class_facts(entry.value, path_below(path, key_text(entry.key)), facts);
    }
  } else if (const std::vector<Value>* items = value.find_items()) {
    add_items(*items);
  }
}

/// An object that only one side has is reported by its content.
std::vector<std::string> diff_classes(const Value& a, const Value& b) {
  Facts classes_a;
  Facts classes_b;
  add_class_facts(a, "", classes_a);
  add_class_facts(b, "", classes_b);
  std::erase_if(classes_a, [&](const auto& fact) { return !classes_b.contains(fact.first); });
  std::erase_if(classes_b, [&](const auto& fact) { return !classes_a.contains(fact.first); });
  return compare_facts(classes_a, classes_b);
}

}  // namespace

std::vector<std::string> diff_graphs(const Graph& a, const Graph& b) {
  Facts facts_a;
  Facts facts_b;
  add_graph_facts(a, "", facts_a);
  add_graph_facts(b, "", facts_b);
  return compare_facts(facts_a, facts_b);
}

const Tensor* find_namesake(const Checkpoint& own, const Tensor& tensor, const Checkpoint& other) {
  // Both usually have one order, and with very many tensors each search waits for memory.
  const auto position = static_cast<std::size_t>(&tensor - own.tensors().data());
  if (position < other.tensors().size() && other.tensors()[position].name == tensor.name)
    return &other.tensors()[position];
  return other.find(tensor.name);
}

std::vector<std::string> diff_sharing(const Checkpoint& a, const Checkpoint& b) {
  // For each storage, the first tensor on it among those that both sides have.
  using Leaders = std::unordered_map<const Storage*, const Tensor*>;
  const auto leader_of = [](Leaders& leaders, const Tensor& tensor, const Tensor& named) {
    const Storage* storage = (tensor.sparse ? tensor.sparse->values : tensor).storage.get();
    return storage == nullptr ? &named : leaders.try_emplace(storage, &named).first->second;
  };
  Leaders leaders_a(a.tensors().size());
  Leaders leaders_b(b.tensors().size());
  std::vector<std::string> changes;
  for (const Tensor& tensor : a.tensors()) {
    const Tensor* other = find_namesake(a, tensor, b);
    if (other == nullptr) continue;
    const Tensor* before = leader_of(leaders_a, tensor, tensor);
    const Tensor* after = leader_of(leaders_b, *other, tensor);
    if (before == after) continue;
    changes.push_back(after == &tensor
                          ? text("{} no longer shares memory with {}", quote(tensor.name), quote(before->name))
                          : text("{} now shares memory with {}", quote(tensor.name), quote(after->name)));
  }
  return changes;
}

std::vector<std::string> diff_metadata(const Value& a, const Value& b) {
  if (a == b) return {};
  std::vector<std::string> changes = diff_classes(a, b);
  for (std::string& change : compare_facts(metadata_facts(a), metadata_facts(b))) changes.push_back(std::move(change));
  return changes;
}

}  // namespace tensorctl
