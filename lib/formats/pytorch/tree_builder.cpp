#include "formats/pytorch/tree_builder.h"

#include <algorithm>
#include <unordered_set>

#include "core/checked.h"
#include "core/storages.h"
#include "formats/common/numpy_array.h"
#include "formats/pytorch/attributes.h"
#include "formats/pytorch/python_values.h"
#include "formats/pytorch/torch_names.h"

namespace tensorctl::pytorch {
namespace {

using pickle::Kind;
using Item = pickle::Node;
using Items = std::span<const Item* const>;

enum Mark : std::uint8_t { open_mark = 1, cyclic_mark = 2 };

// One opcode can give one value, so this much comes from a pickle that repeats nothing.
constexpr std::uint64_t bytes_for_each_pickled_byte = 2 * sizeof(Value);

bool is_dict_class(std::string_view name) {
  return name == "collections.OrderedDict" || name == "collections.Counter" || name == "collections.defaultdict" ||
         name == "builtins.dict";
}

bool is_module_part(std::string_view key) { return key == "_parameters" || key == "_buffers" || key == "_modules"; }

/// Most of a module's state is tables of hooks that nobody registered.
bool is_unused_table(std::string_view key, const Item& value) {
  const bool is_empty =
      value.kind == Kind::none ||
      ((value.kind == Kind::dict || value.kind == Kind::set || is_dict_class(value.callee())) && value.items.empty());
  return key.starts_with('_') && is_empty;
}

class TreeBuilder {
 public:
  TreeBuilder(const pickle::PicklePtr& pickle, const StorageSource& source, std::string path, const Limits& limits,
              Unpickled& into)
      : rebuilder_(pickle, source, limits),
        limits_(limits),
        into_(into),
        path_(std::move(path)),
        at_root_(path_.empty()),
        allowance_(pickle->byte_size * bytes_for_each_pickled_byte) {}

  Value convert(const Item& node) {
    charge(sizeof(Value) + node.text.size());
    if (node.kind < Kind::tuple || node.kind == Kind::global)
      return find_leaf_value(node, rebuilder_).value_or(Value());
    // Spelling out again what is part of a cycle could take exponential time.
    if ((node.marks & (open_mark | cyclic_mark)) != 0) {
      ++references_;
      return with_exact_type(text("<{} again>", node.callee().empty() ? "container" : node.callee()), exact::reference);
    }
    check_limit(++depth_, limits_.max_nesting, "the depth of nesting in the pickle", "max_nesting");
    const std::uint64_t references_before = references_;
    node.marks = open_mark;
    Value value = convert_composite(node);
    node.marks = references_ == references_before ? 0 : cyclic_mark;
    --depth_;
    return value;
  }

 private:
  void charge(std::uint64_t bytes) {
    spent_ += bytes;
    if (spent_ > allowance_ && spent_ - allowance_ > limits_.max_repeated_bytes) {
      check_limit(spent_ - allowance_, limits_.max_repeated_bytes,
                  "the pickle multiplies itself through shared references: the memory that it takes",
                  "max_repeated_bytes");
    }
  }

  Value convert_below(std::string_view step, const Item& node) {
    const std::size_t length = path_.size();
    const bool was_at_root = std::exchange(at_root_, false);
    path_.append(was_at_root ? "" : ".").append(step);
    charge(step.size());
    Value value = convert(node);
    path_.resize(length);
    at_root_ = was_at_root;
    return value;
  }

  std::vector<Value> convert_items(Items items) {
    std::vector<Value> values;
    values.reserve(items.size());
    for (const Item* item : items) values.push_back(convert_below(std::to_string(values.size()), *item));
    return values;
  }

  void add_entry(Map& map, const Item& key_node, const Item& value_node) {
    // A tensor can be a key, as in the state of an optimizer.
    Value key =
        key_node.kind == Kind::text ? convert(key_node) : convert_below(text("key{}", map.entries.size()), key_node);
    const std::string step = key.get_if<TensorRef>() != nullptr ? std::to_string(map.entries.size()) : key_text(key);
    map.entries.push_back({std::move(key), convert_below(step, value_node)});
  }

  void add_entries(Map& map, Items keys_and_values) {
    if (map.entries.empty()) map.entries.reserve(keys_and_values.size() / 2);
    for (std::size_t index = 0; index < keys_and_values.size(); index += 2) {
      add_entry(map, *keys_and_values[index], *keys_and_values[index + 1]);
    }
  }

  Value convert_composite(const Item& node) {
    switch (node.kind) {
      case Kind::tuple: return Tuple{convert_items(node.items)};
      case Kind::list: return List{convert_items(node.items)};
      case Kind::set:
      case Kind::frozenset:
        return with_exact_type(List{convert_items(node.items)},
                               node.kind == Kind::set ? "builtins.set" : "builtins.frozenset");
      case Kind::dict: {
        Map map;
        add_entries(map, node.items);
        return map;
      }
      default: break;
    }
    const std::string_view name = at_root_ ? lone_tensor_name : path_;
    if (auto rebuilt = in_tensor(name, [&] { return rebuilder_.find(node); }))
      return add_tensor(std::move(*rebuilt), std::string(name));
    if (node.kind == Kind::persistent_id) return Object{"persistent id", convert_items(node.items), nullptr};
    if (std::optional<Value> leaf = find_leaf_value(node, rebuilder_)) {
      const auto* blob = leaf->get_if<Blob>();
      const auto* string = leaf->get_if<std::string>();
      charge(blob != nullptr ? blob->bytes.size() : string != nullptr ? string->size() : 0);
      return std::move(*leaf);
    }
    return convert_call(node);
  }

  Value add_tensor(RebuiltTensor rebuilt, std::string name) {
    charge(sizeof(Tensor) + 2 * name.size() + 16 * rebuilt.tensor.shape.size());
    rebuilt.tensor.name = std::move(name);
    const TensorRef reference{into_.checkpoint.add_with_unique_name(std::move(rebuilt.tensor), limits_).name};
    if (!rebuilt.subclass.empty() && subclasses_.insert(rebuilt.subclass).second) {
      into_.checkpoint.origin.notes.push_back(text("tensors of the class {}, such as {}, are read as plain tensors",
                                                   quote(rebuilt.subclass), quote(reference.name)));
    }
    keep_attributes(rebuilt.attributes, reference.name);
    return reference;
  }

  void keep_attributes(const Item* attributes, const std::string& owner) {
    if (attributes == nullptr) return;
    Value kept = without_tensors(state_of(nullptr, attributes));
    const auto* map = kept.get_if<Map>();
    charge(owner.size());
    if (map != nullptr && !map->entries.empty()) into_.attributes.entries.push_back({owner, std::move(kept)});
  }

  Value convert_dict_call(const Item& node) {
    Map map;
    const Items arguments = node.arguments(0);
    const Item* initial = arguments.empty() || node.callee() == "collections.defaultdict" ? nullptr : arguments[0];
    if (initial != nullptr && initial->kind == Kind::dict) {
      add_entries(map, initial->items);
    } else if (initial != nullptr) {
      for (const Item* pair : initial->as_sequence()) add_entries(map, pair->as_sequence(2).first(2));
    }
    add_entries(map, node.items);
    keep_attributes(node.call->state, std::string(path_));
    return with_exact_type(std::move(map), node.callee() == "builtins.dict" ? "" : node.callee());
  }

  Value convert_call(const Item& node) {
    const std::string_view callee = node.callee();
    const Items arguments = node.arguments(0);
    if (is_dict_class(callee)) return convert_dict_call(node);
    if (callee == "torch.Size") return with_exact_type(Tuple{convert_items(node.as_sequence())}, callee);
    if (callee == "builtins.set" || callee == "builtins.frozenset") {
      return with_exact_type(List{convert_items(arguments.empty() ? Items() : arguments[0]->as_sequence())}, callee);
    }
    // These only wrap their first argument. A parameter that comes here is around something opaque.
    if ((callee.starts_with("torch.jit._pickle.") || callee == "torch._utils._rebuild_parameter") &&
        !arguments.empty()) {
      return convert(*arguments[0]);
    }
    if (callee == meta_tensor && !std::exchange(has_noted_meta_, true)) {
      into_.checkpoint.origin.notes.push_back(
          text("meta tensors, such as {}, have no values and are not listed", quote(path_)));
    }
    if (callee == "copyreg._reconstructor" && arguments.size() == 3 && arguments[2]->kind == Kind::none) {
      return convert_object(arguments[0]->text, {}, node, node.call->state);
    }
    if (callee == "torch._tensor._rebuild_from_type_v2" && arguments.size() == 4) {
      return convert_object(arguments[1]->text, arguments.subspan(2, 1), node, arguments[3]);
    }
    const Item& callable = *node.call->callable;
    // The legacy format names the class of a module by an id that also holds its source.
    if (callable.kind == Kind::persistent_id) {
      return convert_object(callable.items[0]->as_sequence(2)[1]->text, arguments, node, node.call->state);
    }
    if (callable.kind == Kind::global) return convert_object(callee, arguments, node, node.call->state);
    const std::array<const Item*, 2> parts = {&callable, node.call->arguments};
    return convert_object("call", parts, node, node.call->state);
  }

  Value convert_object(std::string_view class_name, Items arguments, const Item& node, const Item* state) {
    charge(class_name.size());
    Object object{std::string(class_name), convert_items(arguments), nullptr};
    if (node.call->keywords != nullptr) {
      object.arguments.push_back(convert_below(std::to_string(arguments.size()), *node.call->keywords));
    }
    if (state != nullptr || !node.items.empty() || !node.call->appended.empty()) {
      object.state = std::make_shared<Value>(state_of(&node, state));
    }
    const bool is_module =
        class_name.starts_with("__torch__.") || (state != nullptr && state->find("_modules") != nullptr);
    return with_exact_type(std::move(object), is_module ? exact::module : "");
  }

  /// The attributes of an object and the items that it holds as a dict or a list, in one value where they fit.
  Value state_of(const Item* object, const Item* state) {
    std::vector<const Item*> dicts;
    if (object != nullptr && !object->items.empty()) dicts.push_back(object);
    const auto is_dict_or_none = [](const Item* part) { return part->kind == Kind::dict || part->kind == Kind::none; };
    // With __slots__ the state is a pair: the dict, and the slots.
    const bool has_slots = state != nullptr && state->kind == Kind::tuple && state->items.size() == 2 &&
                           std::all_of(state->items.begin(), state->items.end(), is_dict_or_none);
    if (has_slots) dicts.insert(dicts.end(), state->items.begin(), state->items.end());
    if (state != nullptr && state->kind == Kind::dict) dicts.push_back(state);
    const bool has_other_state = state != nullptr && !has_slots && state->kind != Kind::dict;
    const Items appended = object != nullptr ? Items(object->call->appended) : Items();
    if (dicts.empty() && appended.empty()) return has_other_state ? convert(*state) : Value();
    if (dicts.empty() && !has_other_state) return List{convert_items(appended)};

    Map map;
    for (const Item* item : appended) {
      map.entries.push_back({map.entries.size(), convert_below(std::to_string(map.entries.size()), *item)});
    }
    add_attributes(map, dicts);
    if (has_other_state) map.entries.push_back({"__state__", convert_below("__state__", *state)});
    return map;
  }

  void add_attributes(Map& map, Items dicts) {
    // A dict that doubles as a namespace has each value twice.
    std::unordered_map<std::string_view, const Item*> seen;
    for (const Item* dict : dicts) {
      const bool is_module = dict->kind == Kind::dict && dict->find("_modules") != nullptr;
      for (std::size_t index = 0; index < dict->items.size(); index += 2) {
        const Item& key = *dict->items[index];
        const Item& value = *dict->items[index + 1];
        charge(sizeof(Value));
        if (dicts.size() > 1 && key.kind == Kind::text && std::exchange(seen[key.text], &value) == &value) continue;
        if (is_module && is_module_part(key.text) &&
            (value.kind == Kind::dict || (is_dict_class(value.callee()) && !value.items.empty()))) {
          // So that the paths are the names in the module's state dict.
          add_entries(map, value.items);
        } else if (!is_module || !is_unused_table(key.text, value)) {
          add_entry(map, key, value);
        }
      }
    }
  }

  TensorRebuilder rebuilder_;
  const Limits& limits_;
  Unpickled& into_;
  std::string path_;
  bool at_root_;
  std::uint64_t allowance_;
  std::uint64_t spent_ = 0;
  std::uint64_t depth_ = 0;
  std::uint64_t references_ = 0;
  bool has_noted_meta_ = false;
  std::unordered_set<std::string_view> subclasses_;
};

}  // namespace

Value build_tree(const pickle::PicklePtr& pickle, const StorageSource& source, const std::string& path,
                 const Limits& limits, Unpickled& into) {
  std::vector<std::string>& globals = into.checkpoint.origin.globals;
  std::vector<std::string> merged;
  std::set_union(globals.begin(), globals.end(), pickle->globals.begin(), pickle->globals.end(),
                 std::back_inserter(merged));
  globals = std::move(merged);
  return TreeBuilder(pickle, source, path, limits, into).convert(*pickle->root);
}

Checkpoint Unpickled::finish() && {
  checkpoint.residue = residue_of(std::move(attributes));
  return std::move(checkpoint);
}

}  // namespace tensorctl::pytorch
