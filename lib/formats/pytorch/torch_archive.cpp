// Matches the storages that the pickles name to the archive's records.
#include "formats/pytorch/torch_archive.h"

#include <algorithm>
#include <array>

#include "containers/unread_bytes.h"
#include "core/checked.h"
#include "core/names.h"
#include "core/storages.h"
#include "formats/pytorch/torch_names.h"

namespace tensorctl::pytorch {
namespace {

constexpr std::string_view script_constants = "constants.pkl";
constexpr std::string_view script_extras = "extra/";

/// The records that describe the archive, and what a file manager leaves in a folder.
bool is_bookkeeping(std::string_view record) {
  constexpr auto names = std::to_array<std::string_view>(
      {"version", ".data/version", ".data/serialization_id", ".format_version", ".storage_alignment"});
  return std::find(names.begin(), names.end(), record) != names.end() || record.ends_with(".DS_Store");
}

/// The code, its form for the mobile interpreter, and the inputs that it was traced with.
bool is_script_code(std::string_view record) {
  constexpr auto starts = std::to_array<std::string_view>(
      {"code/", "bytecode.pkl", "bytecode/", "traced_inputs.pkl", "traced_inputs/", "mobile_debug", "callstack_debug"});
  return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) { return record.starts_with(start); });
}

class TorchArchive {
 public:
  TorchArchive(Records& records, const Input& input)
      : records_(records),
        input_(input),
        limits_(input.options.limits),
        folder_(find_folder()),
        is_used_(records.count()) {
    for (std::size_t index = 0; index < records.count(); ++index) {
      const std::string_view name = records.at(index).name;
      if (name.starts_with(folder_) && !index_of_.emplace(name.substr(folder_.size()), index).second)
        fail(ErrorCode::corrupt, "the archive holds {} twice", quote(name));
    }
    const auto order = index_of_.find("byteorder");
    const std::string word = order == index_of_.end() ? "little" : read_word(order->second);
    if (word != "little" && word != "big") fail(ErrorCode::corrupt, "the byte order {} is unknown", quote(word));
    is_big_endian_ = word == "big";
  }

  [[nodiscard]] bool is_script() const { return index_of_.contains(script_constants); }

  /// The tree of "<stem>.pkl", whose storages are "<stem>/<key>".
  Value read_tree(std::string_view stem, const std::string& path, Unpickled& into) {
    const std::string record = text("{}.pkl", stem);
    const StoragePtr bytes = open(index_of_.at(record));
    check_limit(bytes->size(), limits_.max_index_bytes, "the size of the pickle", "max_index_bytes");
    pickle::PicklePtr parsed;
    try {
      parsed = pickle::parse(*bytes, 0, limits_, input_.file->size());
    } catch (const Error& error) {
      // A wrong CRC explains a pickle that makes no sense better than the parser can.
      if (error.code() != ErrorCode::limit) bytes->confirm_reads();
      throw;
    }
    bytes->confirm_reads();
    if (auto rest = find_trailing_data(*bytes, parsed->byte_size, input_.label, "the pickle in " + quote(record)))
      into.checkpoint.origin.unread.push_back(std::move(*rest));
    const StorageSource source{.open = [&](const StorageName& name) { return open_storage(stem, name, into); },
                               .is_big_endian = is_big_endian_,
                               .find_script_state = [&](std::string_view name) { return find_script_state(name); },
                               .file_label = input_.label,
                               .as_first_release = input_.options.as_first_release};
    return build_tree(parsed, source, path, limits_, into);
  }

  /// The files that were given to torch.jit.save, as far as they are small enough for metadata.
  Map read_extra_files() {
    Map files;
    for (std::size_t index = 0; index < records_.count(); ++index) {
      const std::string_view name = inner_name(index);
      if (!name.starts_with(script_extras)) continue;
      std::optional<std::string> content = read_text(index);
      if (!content) continue;
      files.entries.push_back({std::string(name.substr(script_extras.size())),
                               is_utf8(*content) ? Value(std::move(*content)) : Value(Blob{std::move(*content)})});
    }
    return files;
  }

  void report_unused(std::vector<Unread>& into) const {
    UnreadGroup storages;
    UnreadGroup others;
    for (std::size_t index = 0; index < records_.count(); ++index) {
      if (is_used_[index]) continue;
      const Record record = records_.at(index);
      const std::string_view name = inner_name(index);
      if (record.byte_size == 0 || is_bookkeeping(name.empty() ? record.name : name)) continue;
      if (is_script() && is_script_code(name)) continue;
      const bool is_storage = name.starts_with("data/") || name.starts_with("constants/");
      (is_storage ? storages : others).add(std::string(is_storage ? name : record.name), record.byte_size);
    }
    storages.report(input_.label, "storage record", "that no tensor uses", into);
    others.report(input_.label, "other record", "beside the saved object", into);
  }

 private:
  /// The folder of the outermost data.pkl. Zipping a checkpoint again may add a level, or take its own away.
  [[nodiscard]] std::string find_folder() const {
    std::optional<std::string_view> folder;
    std::vector<std::string> names;
    for (std::size_t index = 0; index < records_.count(); ++index) {
      const std::string_view name = records_.at(index).name;
      const std::size_t start = name.rfind('/') + 1;
      if (name.substr(start) == main_pickle && (!folder || start < folder->size())) folder = name.substr(0, start);
      if (!folder) names.emplace_back(name);
    }
    if (folder) return std::string(*folder);
    fail(ErrorCode::unsupported, "this zip archive is no checkpoint: it has no data.pkl and no .npy arrays, but {}",
         name_list(names));
  }

  /// Empty for a record outside the folder.
  [[nodiscard]] std::string_view inner_name(std::size_t index) const {
    const std::string_view name = records_.at(index).name;
    return name.starts_with(folder_) ? name.substr(folder_.size()) : "";
  }

  StoragePtr open(std::size_t index) {
    is_used_[index] = true;
    return records_.open(index);
  }

  std::string read_word(std::size_t index) {
    const StoragePtr bytes = open(index);
    return read_string(*bytes, 0, std::min<std::uint64_t>(bytes->size(), 16));
  }

  /// Nothing once the records that were read this way would take too much memory.
  std::optional<std::string> read_text(std::size_t index) {
    if (records_.at(index).byte_size > text_allowance_) return std::nullopt;
    const StoragePtr bytes = open(index);
    std::string content = read_string(*bytes, 0, std::min(bytes->size(), text_allowance_));
    text_allowance_ -= content.size();
    bytes->confirm_reads();
    bytes->release_caches();
    return content;
  }

  const StateNames* find_script_state(std::string_view class_name) {
    const auto [code, is_new] = classes_in_code_.try_emplace(code_record_of(class_name));
    if (const auto record = index_of_.find(code->first); is_new && record != index_of_.end())
      code->second = declared_state(read_text(record->second).value_or(""));
    const auto found = code->second.find(std::string(class_name.substr(class_name.rfind('.') + 1)));
    return found == code->second.end() ? nullptr : &found->second;
  }

  StoragePtr open_storage(std::string_view stem, const StorageName& name, Unpickled& into) {
    const std::string record = text("{}/{}", stem, name.key);
    const auto found = index_of_.find(record);
    if (found == index_of_.end())
      fail(ErrorCode::corrupt, "its storage record {} is missing from the archive", quote(record));
    if (const std::uint64_t byte_size = records_.at(found->second).byte_size; byte_size != name.byte_size) {
      fail(ErrorCode::corrupt, "its storage record {} has {} bytes instead of {}", quote(record), byte_size,
           name.byte_size);
    }
    StoragePtr bytes = open(found->second);
    if (const std::optional<std::uint32_t> crc = records_.at(found->second).crc) into.storage_crcs[bytes.get()] = *crc;
    return bytes;
  }

  Records& records_;
  const Input& input_;
  const Limits& limits_;
  std::string folder_;
  std::unordered_map<std::string_view, std::size_t> index_of_;
  std::vector<bool> is_used_;
  std::unordered_map<std::string, std::unordered_map<std::string, StateNames>> classes_in_code_;
  std::uint64_t text_allowance_ = 32 << 20;
  bool is_big_endian_ = false;
};

bool has_state_dict_tensor(const Value& value) {
  if (value.get_if<TensorRef>() != nullptr) return value.exact_type != exact::module_attribute;
  if (const auto* object = value.get_if<Object>()) return object->state && has_state_dict_tensor(*object->state);
  const auto* map = value.get_if<Map>();
  return map != nullptr && std::any_of(map->entries.begin(), map->entries.end(),
                                       [](const MapEntry& entry) { return has_state_dict_tensor(entry.value); });
}

/// Tracing makes constants of the tensors that are not in the state dict. Freezing makes constants of the weights too,
/// and removes the attribute "training".
void mark_if_outside_state_dict(Value& constants, const Value& module_state) {
  const std::vector<MapEntry>& entries = module_state.get_if<Map>()->entries;
  const bool is_frozen = std::none_of(entries.begin(), entries.end(),
                                      [](const MapEntry& entry) { return key_text(entry.key) == "training"; });
  auto* tuple = std::get_if<Tuple>(&constants.data);
  if (is_frozen || tuple == nullptr || !has_state_dict_tensor(module_state)) return;
  for (Value& constant : tuple->items) {
    if (constant.get_if<TensorRef>() != nullptr) constant.exact_type = exact::module_attribute;
  }
}

/// A frozen module has its weights among the constants of its code.
void add_script_parts(TorchArchive& archive, const std::string& path, Value& tree, Unpickled& into) {
  into.checkpoint.origin.notes.emplace_back("this is a TorchScript archive: its weights are read, and not its code");
  Value constants = archive.read_tree("constants", path_below(path, "constants"), into);
  auto* module = std::get_if<Object>(&tree.data);
  if (module == nullptr || !module->state || module->state->get_if<Map>() == nullptr) return;
  mark_if_outside_state_dict(constants, *module->state);
  Map state = *module->state->get_if<Map>();
  if (constants.find_items() == nullptr || !constants.find_items()->empty())
    state.entries.push_back({"constants", std::move(constants)});
  if (Map files = archive.read_extra_files(); !files.entries.empty())
    state.entries.push_back({"_extra_files", std::move(files)});
  module->state = std::make_shared<Value>(std::move(state));
}

}  // namespace

Value read_torch_archive(Records& records, const Input& input, const std::string& path, Unpickled& into) {
  TorchArchive archive(records, input);
  Value tree = archive.read_tree("data", path, into);
  if (archive.is_script()) add_script_parts(archive, path, tree, into);
  archive.report_unused(into.checkpoint.origin.unread);
  return tree;
}

}  // namespace tensorctl::pytorch
