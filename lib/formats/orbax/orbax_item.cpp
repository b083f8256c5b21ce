// Gives each leaf of the tree its array, number or text.
#include "formats/orbax/orbax_item.h"

#include <unordered_map>

#include "containers/json_tree/json_tree.h"
#include "containers/unread_bytes.h"
#include "core/fail.h"
#include "core/names.h"
#include "core/values/path_tree.h"
#include "formats/kit/arrays/msgpack_tree.h"
#include "formats/kit/file_names.h"
#include "formats/kit/tree_field.h"
#include "formats/orbax/ocdbt.h"
#include "formats/orbax/orbax_folders.h"
#include "formats/orbax/plain_files.h"
#include "formats/orbax/zarr.h"
#include "io/read_hints.h"
#include "tensorctl/content.h"

namespace tensorctl::orbax {
namespace {

class ItemReader {
 public:
  ItemReader(const Input& tree, const std::string& path, Checkpoint& into)
      : tree_(tree), folder_(tree.place.folder()), path_(path), into_(into), blocked_(folder_.label()) {}

  Value read() && {
    const Value description = read_json(tree_name);
    const TreeField root(description, tree_name);
    stores_every_chunk_ = root["store_array_data_equal_to_fill_value"].is_true();
    open_values(root["use_ocdbt"].is_true());
    const Value strings = read_json("_strings.json");
    for (const MapEntry& entry : TreeField(strings, "_strings.json").as_entries())
      strings_.emplace(key_text(entry.key), entry.value);

    Value tree = (folder_ / aggregate_name).is_file() ? read_aggregate() : read_leaves(root["tree_metadata"]);
    blocked_.describe(into_.origin);
    UnreadGroup unused;
    for (const auto& [key, value] : values_) {
      if (!value.is_used) unused.add(key, value.bytes->size());
    }
    unused.report(folder_.label(), "stored value", "that no leaf of the tree refers to", into_.origin.unread);
    return tree;
  }

 private:
  [[nodiscard]] const Limits& limits() const { return tree_.options.limits; }

  Input open(std::string_view name) { return tree_.place.name() == name ? tree_ : tree_.open_other(folder_ / name); }

  /// Null if there is no such file.
  Value read_json(std::string_view name) {
    if (!(folder_ / name).is_file()) return {};
    const Input file = open(name);
    into_.origin.files.push_back(file.source_file(false));
    return in_file(file.label, [&] { return read_json_tree(*file.file, limits()); });
  }

  void open_values(bool must_be_ocdbt) {
    if ((folder_ / manifest_name).is_file()) {
      values_ = read_ocdbt(open(manifest_name), into_.origin);
      return;
    }
    if (must_be_ocdbt && (folder_ / "ocdbt.process_0").is_folder())
      fail(ErrorCode::not_found, "the Orbax checkpoint is incomplete: its file {} is missing", quote(manifest_name));
    values_ = list_plain_values(folder_, tree_.options, into_.origin);
    std::vector<std::string> descriptions;
    for (const auto& [key, value] : values_) {
      if (key.ends_with("/.zarray") || key.ends_with("/zarr.json")) descriptions.push_back(key);
    }
    fetched_ahead_ = open_ahead(folder_, descriptions);
  }

  Tensor array_named(const std::string& key) {
    return read_zarr_array({values_, stores_every_chunk_, tree_.options, blocked_}, key, path_below(path_, key));
  }

  Value add(Tensor tensor) { return TensorRef{into_.add_with_unique_name(std::move(tensor), limits()).name}; }

  /// A Python number is stored as an array without dimensions.
  Value read_number(const std::string& key) {
    Tensor tensor = array_named(key);
    try {
      if (tensor.shape.empty() && tensor.dtype == DType::i64) return read_values<std::int64_t>(tensor).front();
      if (tensor.shape.empty() && tensor.dtype == DType::f64) return read_values<double>(tensor).front();
      if (tensor.shape.empty() && tensor.dtype == DType::boolean) {
        std::byte flag{};
        read_into(tensor, {&flag, 1});
        return flag != std::byte{0};
      }
    } catch (const Error& error) {
      if (error.code() == ErrorCode::io) throw;
      // As a tensor it blocks only itself.
    }
    return add(std::move(tensor));
  }

  Value read_leaf(const std::string& key, const TreeField& described) {
    const std::string& type = described["value_type"].as_text();
    if (type == "None") return {};
    if (type == "Dict") return Map{};
    if (type == "List") return List{};
    if (type == "Tuple" || type == "NamedTuple") return Tuple{};
    if (const auto found = strings_.find(key); found != strings_.end()) return found->second;
    if (type == "string") fail(ErrorCode::not_found, "the text of {} is missing from \"_strings.json\"", quote(key));
    return type == "scalar" ? read_number(key) : add(array_named(key));
  }

  Value read_leaves(const TreeField& leaves) {
    constexpr std::int64_t index_key = 1;
    if (!leaves.is_set()) fail(ErrorCode::corrupt, "its {} describes no tree", quote(tree_name));
    PathTree tree;
    for (const MapEntry& entry : leaves.as_entries()) {
      const TreeField keys = leaves.child(entry.value)["key_metadata"];
      check_limit(keys.as_items().size(), limits().max_nesting, "the depth of nesting", "max_nesting");
      std::vector<Value> steps;
      std::string name;
      for (const Value& item : keys.as_items()) {
        const std::string step = key_text(keys.child(item)["key"].as_value());
        name.append(steps.empty() ? "" : ".").append(step);
        const auto index =
            keys.child(item)["key_type"].as_integer() == index_key ? find_number_between(step, "", "") : std::nullopt;
        steps.push_back(index ? Value(*index) : Value(step));
      }
      Value leaf = read_leaf(name, leaves.child(entry.value)["value_metadata"]);
      if (!tree.add(steps, leaf)) fail(ErrorCode::corrupt, "its tree has no place for {}", quote(name));
    }
    return std::move(tree).finish();
  }

  void fill_placeholders(Value& value) {
    constexpr std::string_view mark = "PLACEHOLDER://";
    if (auto* map = std::get_if<Map>(&value.data)) {
      for (MapEntry& entry : map->entries) fill_placeholders(entry.value);
    } else if (auto* list = std::get_if<List>(&value.data)) {
      for (Value& item : list->items) fill_placeholders(item);
    } else if (auto* tuple = std::get_if<Tuple>(&value.data)) {
      for (Value& item : tuple->items) fill_placeholders(item);
    } else if (const auto* written = value.get_if<std::string>(); written != nullptr && written->starts_with(mark)) {
      const std::string key = written->substr(mark.size());
      const auto found = strings_.find(key);
      value = found != strings_.end() ? found->second : add(array_named(key));
    }
  }

  Value read_aggregate() {
    const Input file = open(aggregate_name);
    into_.origin.files.push_back(file.source_file(false));
    Value tree = in_file(file.label, [&] { return read_msgpack_tree(file, path_, into_); });
    fill_placeholders(tree);
    return tree;
  }

  const Input& tree_;
  Location folder_;
  const std::string& path_;
  Checkpoint& into_;
  BlockedTensors blocked_;
  StoredValues values_;
  std::unordered_map<std::string, Value> strings_;
  std::vector<StoragePtr> fetched_ahead_;
  bool stores_every_chunk_ = false;
};

}  // namespace

Value read_item(const Input& tree, const std::string& path, Checkpoint& into) {
  return in_file(tree.place.folder().label(), [&] { return ItemReader(tree, path, into).read(); });
}

}  // namespace tensorctl::orbax
