// Puts the tree of a checkpoint together, and zips its pickle with the storages.
#include "formats/pytorch/write/pytorch_writer.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "core/storages.h"
#include "formats/kit/flat_output.h"
#include "formats/pytorch/attributes.h"
#include "formats/pytorch/python_values.h"
#include "formats/pytorch/torch_names.h"
#include "formats/pytorch/write/tensor_writer.h"
#include "formats/pytorch/write/value_writer.h"

namespace tensorctl::pytorch {
namespace {

/// Metadata that was attached to an object would make load_state_dict fail if it became a part of it.
Value without_attached(Value tree, std::vector<Loss>& losses) {
  auto* map = std::get_if<Map>(&tree.data);
  if (map == nullptr) return tree;
  std::vector<std::string> dropped;
  std::erase_if(map->entries, [&](const MapEntry& entry) {
    if (entry.key.exact_type != exact::attached) return false;
    dropped.push_back(key_text(entry.key));
    return true;
  });
  if (dropped.empty()) return tree;
  losses.push_back({LossKind::metadata, "PyTorch holds nothing beside the object; dropped: " + name_list(dropped)});
  if (map->entries.size() == 1 && map->entries.front().key.exact_type == exact::root) return map->entries.front().value;
  return tree;
}

/// The tensor whose name is the longest start of `name`, up to a dot. Null if there is none.
const Tensor* find_owner(const Checkpoint& checkpoint, std::string_view name) {
  for (std::size_t dot = name.rfind('.'); dot != std::string_view::npos; dot = name.rfind('.')) {
    name = name.substr(0, dot);
    if (const Tensor* owner = checkpoint.find(name)) return owner;
  }
  return nullptr;
}

bool is_attribute(const Tensor& tensor) {
  return has_role(tensor, role::attribute) || has_role(tensor, role::attribute_in_module);
}

/// Gives the tensors that were Python attributes of other tensors back to those. Returns their names.
std::unordered_set<std::string> attach_to_owners(const Checkpoint& checkpoint,
                                                 std::unordered_map<std::string, Value>& attributes,
                                                 std::vector<Loss>& losses) {
  std::unordered_set<std::string> attached;
  std::vector<std::string> flattened;
  for (const Tensor& tensor : checkpoint.tensors()) {
    const Tensor* owner = is_attribute(tensor) ? find_owner(checkpoint, tensor.name) : nullptr;
    // Writing recurses from an owner into its attributes, so they go only one level deep.
    if (owner == nullptr || is_attribute(*owner)) continue;
    const std::string attribute = tensor.name.substr(owner->name.size() + 1);
    if (attribute.find('.') != std::string::npos) flattened.push_back(tensor.name);
    Value& table = attributes.try_emplace(owner->name, Map()).first->second;
    std::get<Map>(table.data).entries.push_back({attribute, TensorRef{tensor.name}});
    attached.insert(tensor.name);
  }
  if (!flattened.empty()) {
    losses.push_back({LossKind::metadata, "tensors inside an attribute of a tensor become attributes of their own: " +
                                              name_list(flattened)});
  }
  return attached;
}

/// The object to pickle: the metadata tree, with every tensor in it but those that are `attached` to others.
Value whole_tree(const Checkpoint& checkpoint, const std::unordered_set<std::string>& attached,
                 std::vector<Loss>& losses) {
  std::unordered_set<std::string> placed = attached;
  Value tree = without_tensors(checkpoint.metadata, [&](const TensorRef& reference) {
    const bool exists = checkpoint.find(reference.name) != nullptr && !attached.contains(reference.name);
    if (exists) placed.insert(reference.name);
    return !exists;
  });
  if (placed.size() == checkpoint.tensors().size()) return tree.is_null() ? Map() : without_attached(tree, losses);

  // Metadata that stood apart from the tensors would make load_state_dict fail if it stood among them.
  if (placed.size() == attached.size() || tree.get_if<Map>() == nullptr) {
    check_no_metadata(checkpoint, "a state dict", losses);
    placed = attached;
    tree = with_exact_type(Map(), "collections.OrderedDict");
  }
  std::vector<MapEntry>& entries = std::get<Map>(tree.data).entries;
  std::unordered_set<std::string> keys;
  for (const MapEntry& entry : entries) keys.insert(key_text(entry.key));
  std::vector<std::string> former_attributes;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (placed.contains(tensor.name)) continue;
    if (keys.contains(tensor.name)) {
      in_tensor(tensor.name,
                [] { fail(ErrorCode::unsupported, Remedy::rename, "a key of the metadata has the same name"); });
    }
    entries.push_back({tensor.name, TensorRef{tensor.name}});
    if (is_attribute(tensor)) former_attributes.push_back(tensor.name);
  }
  if (!former_attributes.empty())
    losses.push_back({LossKind::metadata, "attributes become keys of the root: " + name_list(former_attributes)});
  return tree;
}

struct PlannedArchive {
  std::vector<zip::NewMember> members;
  std::vector<Loss> losses;
};

PlannedArchive plan_archive(const Checkpoint& checkpoint) {
  PlannedArchive archive;
  std::unordered_map<std::string, Value> attribute_table;
  for (auto& [path, value] : attributes_in(checkpoint.residue).entries) {
    if (value.get_if<Map>() != nullptr) attribute_table.emplace(key_text(path), std::move(value));
  }
  const std::unordered_set<std::string> attached = attach_to_owners(checkpoint, attribute_table, archive.losses);
  ValueWriter::Attributes attributes;
  for (const auto& [path, value] : attribute_table) attributes.emplace(path, &value);

  PickleWriter out;
  TensorWriter tensors(checkpoint, out);
  std::optional<ValueWriter> values;
  const auto write_tensor = [&](const TensorRef& reference) {
    const Tensor& tensor = checkpoint.at(reference.name);
    if (tensor.residue.bytes == role::numpy_array) values->note("NumPy arrays become tensors", tensor.name);
    if (tensor.placement) values->note("the place in a larger tensor is dropped", tensor.name);
    const auto found = attributes.find(tensor.name);
    if (found == attributes.end()) return tensors.write(tensor, {});
    tensors.write(tensor, [&] { values->write(*found->second, tensor.name); });
  };
  values.emplace(out, write_tensor, attributes).write(whole_tree(checkpoint, attached, archive.losses), "");

  for (const auto& [change, paths] : values->simplifications()) {
    const bool is_root = paths.size() == 1 && paths.front().empty();
    archive.losses.push_back({LossKind::metadata, text("for torch.load(weights_only=True), {}{}", change,
                                                       is_root ? "" : ": " + name_list(paths))});
  }
  if (!tensors.untied().empty()) {
    archive.losses.push_back({LossKind::sharing, text("PyTorch has no such views, so {} no longer share memory",
                                                      name_list(tensors.untied()))});
  }
  archive.members = {{"archive/data.pkl", storage_of(std::move(out).finish())},
                     {"archive/byteorder", storage_of("little")}};
  for (zip::NewMember& record : tensors.take_records()) archive.members.push_back(std::move(record));
  archive.members.push_back({"archive/version", storage_of("3\n")});
  return archive;
}

SaveReport write_torch_file(const Checkpoint& checkpoint, const Output& output) {
  if (output.path.extension() == ".safetensors") {
    fail(ErrorCode::invalid_argument, "torch.load would take a file of this name for safetensors");
  }
  zip::write_archive(plan_archive(checkpoint).members, output.transaction.create(output.path), output.options.threads);
  return {};
}

constexpr std::array<std::string_view, 4> torch_extensions = {".bin", ".pt", ".pth", ".ckpt"};

}  // namespace

const OutputFormat output_format{.name = format_name,
                                 .extensions = torch_extensions,
                                 .check = [](const Checkpoint& checkpoint) { return plan_archive(checkpoint).losses; },
                                 .write = write_torch_file,
                                 .keeps_layout = keeps_layout};

}  // namespace tensorctl::pytorch
