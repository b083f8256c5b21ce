#include "formats/pytorch/torch_file.h"

#include <algorithm>

#include "core/checked.h"
#include "core/storages.h"
#include "formats/common/zip_reader.h"

namespace tensorctl::pytorch {
namespace {

constexpr std::string_view legacy_magic = "119547037146038801333356";
constexpr std::int64_t legacy_version = 1001;
constexpr std::string_view main_pickle = "data.pkl";

class TorchArchive {
 public:
  explicit TorchArchive(const Input& input)
      : archive_(input), limits_(input.options.limits), file_bytes_(input.file->size()) {
    const std::string folder = find_folder();
    for (const zip::Member& member : archive_.members()) {
      if (!member.name.starts_with(folder)) continue;
      if (!records_.emplace(std::string_view(member.name).substr(folder.size()), &member).second) {
        fail(ErrorCode::corrupt, "the archive holds {} twice", quote(member.name));
      }
    }
    const auto order = records_.find("byteorder");
    const std::string word = order == records_.end() ? "little" : read_word(*order->second);
    if (word != "little" && word != "big") fail(ErrorCode::corrupt, "the byte order {} is unknown", quote(word));
    is_big_endian_ = word == "big";
  }

  [[nodiscard]] bool has(std::string_view record) const { return records_.contains(record); }
  [[nodiscard]] bool has_checksums() const { return archive_.has_checksums(); }

  /// The tree of "<stem>.pkl", whose storages are "<stem>/<key>".
  Value read_tree(std::string_view stem, const std::string& path, Unpickled& into) {
    const StoragePtr bytes = open(*records_.at(text("{}.pkl", stem)));
    check_limit(bytes->size(), limits_.max_index_bytes, "the size of the pickle", "max_index_bytes");
    pickle::PicklePtr parsed;
    try {
      parsed = pickle::parse(*bytes, 0, limits_, file_bytes_);
    } catch (const Error& error) {
      // A wrong CRC explains a pickle that makes no sense better than the parser can.
      if (error.code() != ErrorCode::limit) bytes->confirm_reads();
      throw;
    }
    bytes->confirm_reads();
    const StorageSource source{.open = [&](const StorageName& name) { return open_storage(stem, name); },
                               .is_big_endian = is_big_endian_};
    return build_tree(parsed, source, path, limits_, into);
  }

  /// Checks the CRCs of all members. Those that were read already cost nothing.
  [[nodiscard]] std::function<void()> remainder_check() && {
    return [archive = std::make_shared<zip::Archive>(std::move(archive_)),
            opened = std::make_shared<decltype(opened_)>(std::move(opened_))] {
      for (const zip::Member& member : archive->members()) {
        const auto known = opened->find(&member);
        (known != opened->end() ? known->second : archive->open(member))->confirm_reads();
      }
    };
  }

 private:
  /// The folder of the outermost data.pkl. Zipping a checkpoint again may add a level, or take its own away.
  [[nodiscard]] std::string find_folder() const {
    std::optional<std::string> folder;
    std::vector<std::string> names;
    for (const zip::Member& member : archive_.members()) {
      const std::size_t start = member.name.rfind('/') + 1;
      const bool is_main = std::string_view(member.name).substr(start) == main_pickle;
      if (is_main && (!folder || start < folder->size())) folder = member.name.substr(0, start);
      if (!folder) names.push_back(member.name);
    }
    if (folder) return *folder;
    fail(ErrorCode::unsupported, "this zip archive is no checkpoint: it has no data.pkl and no .npy arrays, but {}",
         name_list(names));
  }

  StoragePtr open(const zip::Member& member) { return opened_[&member] = archive_.open(member); }

  std::string read_word(const zip::Member& member) {
    const StoragePtr bytes = open(member);
    return read_string(*bytes, 0, std::min<std::uint64_t>(bytes->size(), 16));
  }

  StoragePtr open_storage(std::string_view stem, const StorageName& name) {
    const std::string record = text("{}/{}", stem, name.key);
    const auto found = records_.find(record);
    if (found == records_.end())
      fail(ErrorCode::corrupt, "its storage record {} is missing from the archive", quote(record));
    if (found->second->byte_size != name.byte_size) {
      fail(ErrorCode::corrupt, "its storage record {} has {} bytes instead of {}", quote(record),
           found->second->byte_size, name.byte_size);
    }
    return open(*found->second);
  }

  zip::Archive archive_;
  const Limits& limits_;
  std::uint64_t file_bytes_;
  std::unordered_map<std::string_view, const zip::Member*> records_;
  std::unordered_map<const zip::Member*, StoragePtr> opened_;
  bool is_big_endian_ = false;
};

/// A frozen TorchScript module has its weights among the constants of its code.
void add_constants(TorchArchive& archive, const std::string& path, Value& tree, Unpickled& into) {
  into.checkpoint.origin.notes.emplace_back("this is a TorchScript archive: its weights are read, and not its code");
  Value constants = archive.read_tree("constants", path.empty() ? "constants" : path + ".constants", into);
  if (constants.find_items() != nullptr && constants.find_items()->empty()) return;
  auto* module = std::get_if<Object>(&tree.data);
  if (module == nullptr || !module->state || module->state->get_if<Map>() == nullptr) return;
  Map state = *module->state->get_if<Map>();
  state.entries.push_back({"constants", std::move(constants)});
  module->state = std::make_shared<Value>(std::move(state));
}

TorchFile read_archive(const Input& input, const std::string& path, Unpickled& into) {
  TorchArchive archive(input);
  TorchFile file{archive.read_tree("data", path, into), input.source_file(archive.has_checksums())};
  if (archive.has("constants.pkl")) add_constants(archive, path, file.tree, into);
  file.source.check_remainder = std::move(archive).remainder_check();
  return file;
}

/// After the pickles come the storages in the order of `keys`, each behind its count of elements.
std::unordered_map<std::string, StoragePtr> locate_legacy_storages(const StoragePtr& file, std::uint64_t offset,
                                                                   const pickle::Pickle& object,
                                                                   const pickle::Node& keys) {
  std::unordered_map<std::string, StorageName> names;
  for (const pickle::Node* id : object.persistent_ids) {
    if (const std::optional<StorageName> name = find_storage_name(*id)) names.emplace(name->key, *name);
  }
  std::unordered_map<std::string, StoragePtr> storages;
  for (const pickle::Node* key : keys.as_sequence()) {
    const auto name = names.find(std::string(key->as_text()));
    if (name == names.end()) fail(ErrorCode::corrupt, "no tensor tells the size of the storage {}", quote(key->text));
    const std::uint64_t start = offset + sizeof(std::uint64_t);
    const std::uint64_t end = checked_add(start, name->second.byte_size);
    if (end > file->size()) fail_cut_off(text("the storage {}", quote(key->text)), end, file->size());
    const auto count = load_unaligned<std::uint64_t>(as_bytes(read_string(*file, offset, start - offset)).data());
    if (const std::uint64_t expected = (end - start) / info(name->second.dtype).block_bytes; count != expected) {
      fail(ErrorCode::corrupt, "the storage {} has {} elements instead of {}", quote(key->text), count, expected);
    }
    storages.emplace(name->first, slice_storage(file, start, end - start));
    offset = end;
  }
  return storages;
}

Value read_pickles(const StoragePtr& file, const std::string& path, const Limits& limits, bool is_nested,
                   Unpickled& into) {
  std::uint64_t offset = 0;
  const auto next = [&] {
    pickle::PicklePtr parsed = pickle::parse(*file, offset, limits);
    offset += parsed->byte_size;
    return parsed;
  };
  std::unordered_map<std::string, StoragePtr> storages;
  StorageSource source{.open = [&](const StorageName& name) {
    if (!storages.contains(name.key))
      fail(ErrorCode::corrupt, "its storage {} is missing from the file", quote(name.key));
    return storages.at(name.key);
  }};

  pickle::PicklePtr object = next();
  if (object->root->kind == pickle::Kind::big_integer && object->root->text == legacy_magic) {
    if (const std::int64_t version = next()->root->as_integer(); version != legacy_version) {
      fail(ErrorCode::unsupported, "version {} of PyTorch's legacy format is unknown to this reader", version);
    }
    next();
    object = next();
    const pickle::PicklePtr keys = next();
    storages = locate_legacy_storages(file, offset, *object, *keys->root);
  } else if (!is_nested) {
    if (offset != file->size()) {
      fail(ErrorCode::corrupt, "{} follow the pickle (a damaged header, or several objects in one file?)",
           count_text(file->size() - offset, "byte"));
    }
    source.open_nested = [&](const StoragePtr& nested) {
      Unpickled inner;
      static_cast<void>(read_pickles(nested, "", limits, true, inner));
      if (inner.checkpoint.tensors().size() != 1) fail(ErrorCode::corrupt, "its pickled storage is damaged");
      return inner.checkpoint.tensors().front();
    };
  }
  return build_tree(object, source, path, limits, into);
}

}  // namespace

TorchFile read_torch_file(const Input& input, const std::string& path, Unpickled& into) {
  if (zip::starts_as_zip(input.head)) return read_archive(input, path, into);
  if (!pickle::starts_as_pickle(input.head))
    fail(ErrorCode::corrupt, "the data does not start as torch.save writes it");
  return {read_pickles(input.file, path, input.options.limits, false, into), input.source_file(false)};
}

}  // namespace tensorctl::pytorch
