// Walks a pickle's nodes, and names each tensor by its path.
#include "formats/pytorch/tree_builder.h"

#include <algorithm>
#include <unordered_set>

#include "containers/unread_bytes.h"
#include "core/checked.h"
#include "core/storages.h"
#include "formats/pytorch/attributes.h"
#include "formats/pytorch/pickled_arrays.h"
#include "formats/pytorch/pickled_modules.h"
#include "formats/pytorch/python_values.h"
#include "formats/pytorch/torch_names.h"
#include "formats/pytorch/unplaced.h"

namespace tensorctl::pytorch {
namespace {

using pickle::Kind;
using Item = pickle::Node;
using Items = std::span<const Item* const>;
using NameSet = std::unordered_set<std::string_view>;

enum Mark : std::uint8_t { open_mark = 1, cyclic_mark = 2 };

// One opcode can give one value, so this much comes from a pickle that repeats nothing.
constexpr std::uint64_t bytes_for_each_pickled_byte = 2 * sizeof(Value);

/// Where a value lies with respect to the nearest module above it.
enum class Place : std::uint8_t { outside_modules, state_dict, module_attribute };

/// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

/// The legacy formats name the class of a module by an id that also holds its source. Empty for any other id.
std::string_view class_in_id(const Item& persistent_id) {
  const Item& id = *persistent_id.items.front();
  if (id.kind != Kind::tuple || id.items.size() < 2) return {};
  const Item& named = *id.items[id.items[0]->text == "module" ? 1 : 0];
  return named.kind == Kind::global ? named.text : "";
}

class TreeBuilder {
 public:
  TreeBuilder(const pickle::PicklePtr& pickle, const StorageSource& source, std::string path, const Limits& limits,
              Unpickled& into)
      : rebuilder_(pickle, source, limits),
        source_(source),
        limits_(limits),
        into_(into),
        path_(std::move(path)),
        at_root_(path_.empty()),
        allowance_(pickle->byte_size * bytes_for_each_pickled_byte) {}

  Value build(const pickle::Pickle& pickle) {
    Value tree = convert(*pickle.root);
    std::vector<Unread>& unread = into_.checkpoint.origin.unread;
    unknown_arrays_.report(source_.file_label, "array", "of a dtype or class that no tensor can stand for", unread);
    outside_objects_.report(source_.file_label, "object", "that the pickle only refers to, by a persistent id", unread);
    report_unplaced(pickle, rebuilder_, source_.file_label, into_.checkpoint);
    return tree;
  }

 private:
  Value convert(const Item& node) {
    charge(sizeof(Value) + node.text.size());
    if (node.kind < Kind::tuple || node.kind == Kind::global)
      return find_leaf_value(node, rebuilder_).value_or(Value());
    if (node.marks != 0 && place_ == Place::outside_modules && node.call != nullptr &&
        is_module_state(node.call->state))
      spell_out_again(node);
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

  /// For modules and their tables, which a state dict lists under each of their names, whatever refers back to them.
  void spell_out_again(const Item& node) const {
    if (node.marks == cyclic_mark && !source_.as_first_release) node.marks = 0;
  }

  void charge(std::uint64_t bytes) {
    spent_ += bytes;
    if (spent_ > allowance_ && spent_ - allowance_ > limits_.max_repeated_bytes) {
      check_limit(spent_ - allowance_, limits_.max_repeated_bytes,
                  "the pickle multiplies itself through shared references: the memory that it takes",
                  "max_repeated_bytes");
    }
  }

  template <class Convert>
  Value below(std::string_view step, const Convert& convert_there) {
    const std::size_t length = path_.size();
    const bool was_at_root = std::exchange(at_root_, false);
    path_.append(was_at_root ? "" : ".").append(step);
    charge(step.size());
    Value value = convert_there();
    path_.resize(length);
    at_root_ = was_at_root;
    return value;
  }

  Value convert_below(std::string_view step, const Item& node) {
    return below(step, [&] { return convert(node); });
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
    if (is_distributed_tensor(node) && !source_.as_first_release) return add_distributed(node, std::string(name));
    if (auto rebuilt = in_tensor(name, [&] { return rebuilder_.find(node); }))
      return add_tensor(std::move(*rebuilt), std::string(name));
    if (node.kind == Kind::persistent_id) {
      if (class_in_id(node).empty()) outside_objects_.add(std::string(name), 0);
      return Object{"persistent id", convert_items(node.items), nullptr};
    }
    if (is_array(node)) return convert_other_array(node, std::string(name));
    if (std::optional<Value> leaf = find_leaf_value(node, rebuilder_)) {
      const auto* blob = leaf->get_if<Blob>();
      const auto* string = leaf->get_if<std::string>();
      charge(blob != nullptr ? blob->bytes.size() : string != nullptr ? string->size() : 0);
      return std::move(*leaf);
    }
    return convert_call(node);
  }

  /// An array of objects becomes nested lists. Any other stays the call that it is, and counts as unread.
  Value convert_other_array(const Item& node, std::string name) {
    const bool is_first_visit = !std::exchange(node.is_accounted_for, true);
    const std::optional<ArrayParts> parts = find_array_parts(node);
    if (parts && parts->holds_objects() && !source_.as_first_release) {
      check_limit(parts->shape->as_sequence().size(), limits_.max_rank, "the rank", "max_rank");
      const Shape shape = parts->shape->as_integers();
      if (element_count(shape) != parts->data->items.size())
        fail(ErrorCode::corrupt, "an array of {} cannot have {} objects", shape_text(shape), parts->data->items.size());
      Value nested = convert_objects(parts->data->items, shape);
      return shape.empty() ? nested : with_exact_type(std::move(nested), "numpy.ndarray");
    }
    const StoragePtr data = parts ? rebuilder_.find_bytes(*parts->data) : nullptr;
    if (is_first_visit && (!data || data->size() != 0)) unknown_arrays_.add(std::move(name), data ? data->size() : 0);
    return convert_call(node);
  }

  Value convert_objects(Items objects, std::span<const std::int64_t> shape) {
    if (shape.empty()) return convert(*objects.front());
    charge(sizeof(Value));
    const Scoped depth(depth_, depth_ + 1);
    check_limit(depth_, limits_.max_nesting, "the depth of nesting in the pickle", "max_nesting");
    List rows;
    while (!objects.empty()) {
      const Items row = objects.first(element_count(shape.subspan(1)));
      objects = objects.subspan(row.size());
      rows.items.push_back(
          below(std::to_string(rows.items.size()), [&] { return convert_objects(row, shape.subspan(1)); }));
    }
    return rows;
  }

  Value add_tensor(RebuiltTensor rebuilt, std::string name) {
    charge(sizeof(Tensor) + 2 * name.size() + 16 * rebuilt.tensor.shape.size());
    rebuilt.tensor.name = std::move(name);
    if (!attribute_role_.empty()) rebuilt.tensor.residue = {std::string(format_name), std::string(attribute_role_)};
    const TensorRef reference{into_.checkpoint.add_with_unique_name(std::move(rebuilt.tensor), limits_).name};
    if (!rebuilt.subclass.empty() && subclasses_.insert(rebuilt.subclass).second) {
      into_.checkpoint.origin.notes.push_back(text("tensors of the class {}, such as {}, are read as plain tensors",
                                                   quote(rebuilt.subclass), quote(reference.name)));
    }
    keep_attributes(rebuilt.attributes, reference.name);
    return with_exact_type(reference, place_ == Place::module_attribute ? exact::module_attribute : "");
  }

  Value add_distributed(const Item& node, std::string name) {
    RankPieces found = in_tensor(name, [&] { return read_rank_pieces(node, rebuilder_, limits_, seen_in_meshes_); });
    charge(found.pieces.size() * (sizeof(Tensor) + 48 * found.whole.shape.size()));
    Value reference = add_tensor({found.whole}, std::move(name));
    into_.pieces.emplace(reference.get_if<TensorRef>()->name, std::move(found));
    return reference;
  }

  void keep_attributes(const Item* attributes, const std::string& owner) {
    if (attributes == nullptr) return;
    const Scoped in_attributes(attribute_role_,
                               place_ == Place::outside_modules ? role::attribute : role::attribute_in_module);
    Value kept = without_tensors(state_of(nullptr, attributes));
    const auto* map = kept.get_if<Map>();
    charge(owner.size());
    if (map != nullptr && !map->entries.empty()) into_.attributes.entries.push_back({owner, std::move(kept)});
  }

  Value convert_dict_call(const Item& node) {
    Map map;
    add_entries(map, entries_of(node));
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
    if (callee == "copyreg._reconstructor" && arguments.size() == 3) {
      if (std::optional<Value> object = convert_reconstructed(node)) return std::move(*object);
    }
    if (const Item* state = find_graph_module_state(node); state != nullptr && !source_.as_first_release)
      return convert_object(callee, {}, node, state);
    if (callee == "torch._tensor._rebuild_from_type_v2" && arguments.size() == 4) {
      return convert_object(arguments[1]->text, arguments.subspan(2, 1), node, arguments[3]);
    }
    const Item& callable = *node.call->callable;
    if (callable.kind == Kind::persistent_id)
      return convert_object(class_in_id(callable), arguments, node, node.call->state);
    if (callable.kind == Kind::global) return convert_object(callee, arguments, node, node.call->state);
    const std::array<const Item*, 2> parts = {&callable, node.call->arguments};
    return convert_object("call", parts, node, node.call->state);
  }

  /// Before protocol 2, an instance is made from its class, a built-in base class, and its content as one of those.
  std::optional<Value> convert_reconstructed(const Item& node) {
    const Items arguments = node.arguments(3);
    const Item& content = *arguments[2];
    const bool is_container = (content.kind == Kind::dict || content.kind == Kind::list) && !source_.as_first_release;
    if (content.kind != Kind::none && !is_container) return std::nullopt;
    pickle::Call call = *node.call;
    Item filled{.kind = Kind::call, .items = node.items, .call = &call};
    std::vector<const Item*>& items = content.kind == Kind::dict ? filled.items : call.appended;
    items.insert(items.begin(), content.items.begin(), content.items.end());
    const Item& type = *arguments[0];
    return convert_object(type.kind == Kind::persistent_id ? class_in_id(type) : type.text, {}, filled, call.state);
  }

  Value convert_object(std::string_view class_name, Items arguments, const Item& node, const Item* state) {
    charge(class_name.size());
    const bool is_script = is_script_class(class_name);
    const bool is_module = is_script || is_module_state(state);
    const std::string_view exact_type = place_ == Place::module_attribute ? exact::held_module : exact::module;
    // Where we cannot tell what a module's state dict lists, we take it to list everything.
    const StateNames* declared =
        is_script && source_.find_script_state ? source_.find_script_state(class_name) : nullptr;
    const bool knows_state_dict = is_script ? declared != nullptr : !computes_its_state_dict(class_name);
    const Scoped place(place_, !is_module ? place_ : knows_state_dict ? Place::module_attribute : Place::state_dict);

    Object object{std::string(class_name), convert_items(arguments), nullptr};
    if (node.call->keywords != nullptr) {
      object.arguments.push_back(convert_below(std::to_string(arguments.size()), *node.call->keywords));
    }
    if (declared != nullptr && state != nullptr && state->kind == Kind::dict) {
      object.state = std::make_shared<Value>(script_state(*state, *declared));
    } else if (state != nullptr || !node.items.empty() || !node.call->appended.empty()) {
      object.state = std::make_shared<Value>(state_of(&node, state));
    }
    return with_exact_type(std::move(object), is_module ? exact_type : "");
  }

  /// TorchScript keeps parameters, buffers, children and plain attributes side by side.
  Map script_state(const Item& state, const StateNames& declared) {
    Map map;
    for (std::size_t index = 0; index < state.items.size(); index += 2) {
      const Item& key = *state.items[index];
      const Item& value = *state.items[index + 1];
      const bool is_listed = declared.contains(key.text) || is_script_class(value.callee());
      const Scoped place(place_, is_listed ? Place::state_dict : Place::module_attribute);
      add_entry(map, key, value);
    }
    return map;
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
      const bool is_module = dict->kind == Kind::dict && is_module_state(dict);
      for (std::size_t index = 0; index < dict->items.size(); index += 2) {
        const Item& key = *dict->items[index];
        const Item& value = *dict->items[index + 1];
        charge(sizeof(Value));
        if (dicts.size() > 1 && key.kind == Kind::text && std::exchange(seen[key.text], &value) == &value) continue;
        if (is_module && is_module_table(key.text) && is_dict(value)) {
          add_module_table(map, value, key.text == "_buffers" ? non_persistent_buffers(*dict) : NameSet());
        } else if (!is_module || !is_unused_table(key.text, value)) {
          add_entry(map, key, value);
        }
      }
    }
  }

  /// Its entries stand directly in the module's state, so that their paths are the names in the state dict.
  void add_module_table(Map& map, const Item& table, const NameSet& unlisted) {
    charge(unlisted.size() * sizeof(Value));
    const std::vector<const Item*> entries = entries_of(table);
    for (std::size_t index = 0; index < entries.size(); index += 2) {
      const Scoped place(place_, unlisted.contains(entries[index]->text) ? Place::module_attribute : Place::state_dict);
      spell_out_again(*entries[index + 1]);
      add_entry(map, *entries[index], *entries[index + 1]);
    }
  }

  TensorRebuilder rebuilder_;
  const StorageSource& source_;
  const Limits& limits_;
  Unpickled& into_;
  std::string path_;
  bool at_root_;
  std::uint64_t allowance_;
  std::uint64_t spent_ = 0;
  std::uint64_t depth_ = 0;
  std::uint64_t references_ = 0;
  Place place_ = Place::outside_modules;
  /// Set among the Python attributes of a tensor or a dict.
  std::string_view attribute_role_;
  UnreadGroup unknown_arrays_;
  UnreadGroup outside_objects_;
  bool has_noted_meta_ = false;
  std::unordered_set<std::string_view> subclasses_;
  SeenNodes seen_in_meshes_;
};

}  // namespace

Value build_tree(const pickle::PicklePtr& pickle, const StorageSource& source, const std::string& path,
                 const Limits& limits, Unpickled& into) {
  std::vector<std::string>& globals = into.checkpoint.origin.globals;
  std::vector<std::string> merged;
  std::set_union(globals.begin(), globals.end(), pickle->globals.begin(), pickle->globals.end(),
                 std::back_inserter(merged));
  globals = std::move(merged);
  return TreeBuilder(pickle, source, path, limits, into).build(*pickle);
}

Checkpoint Unpickled::finish() && {
  checkpoint.residue = residue_of(std::move(attributes));
  return std::move(checkpoint);
}

}  // namespace tensorctl::pytorch
