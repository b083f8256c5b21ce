// Tells the containers apart, and reads the run of pickles of the older one.
#include "formats/pytorch/torch_file.h"

#include <algorithm>

#include "containers/unread_bytes.h"
#include "containers/zip/zip_reader.h"
#include "core/checked.h"
#include "core/storages.h"
#include "formats/pytorch/legacy_tar.h"
#include "formats/pytorch/torch_archive.h"

namespace tensorctl::pytorch {
namespace {

constexpr std::string_view legacy_magic = "119547037146038801333356";
constexpr std::int64_t legacy_version = 1001;

struct LegacyStorage {
  StoragePtr bytes;
  bool is_used = false;
};

using LegacyStorages = std::unordered_map<std::string, LegacyStorage>;

/// After the pickles come the storages in the order of `keys`, each behind its count of elements. Moves `offset` past
/// them.
LegacyStorages locate_legacy_storages(const StoragePtr& file, std::uint64_t& offset, const pickle::Pickle& object,
                                      const pickle::Node& keys) {
  std::unordered_map<std::string, StorageName> names;
  for (const pickle::Node* id : object.persistent_ids) {
    if (const std::optional<StorageName> name = find_storage_name(*id)) names.emplace(name->key, *name);
  }
  LegacyStorages storages;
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
    storages.emplace(name->first, LegacyStorage{slice_storage(file, start, end - start)});
    offset = end;
  }
  return storages;
}

void report_unused_storages(const LegacyStorages& storages, const pickle::Node& keys, const std::string& label,
                            std::vector<Unread>& into) {
  UnreadGroup unused;
  for (const pickle::Node* key : keys.as_sequence()) {
    const LegacyStorage& storage = storages.at(std::string(key->text));
    if (!storage.is_used && storage.bytes->size() != 0) unused.add(std::string(key->text), storage.bytes->size());
  }
  unused.report(label, "storage record", "that no tensor uses", into);
}

/// `file` is that of `input`, or a part of it. A nested one cannot hold further ones.
Value read_pickles(const StoragePtr& file, const Input& input, const std::string& path, bool is_nested,
                   Unpickled& into) {
  const Limits& limits = input.options.limits;
  std::vector<Unread>& unread = into.checkpoint.origin.unread;
  std::uint64_t offset = 0;
  const auto next = [&] {
    pickle::PicklePtr parsed = file->is_sequential() ? pickle::parse(*file, offset, limits, input.file->size())
                                                     : pickle::parse_in_place(file, offset, limits);
    offset += parsed->byte_size;
    return parsed;
  };
  LegacyStorages storages;
  pickle::PicklePtr keys;
  StorageSource source{.file_label = input.label, .as_first_release = input.options.as_first_release};
  source.open = [&](const StorageName& name) {
    const auto found = storages.find(name.key);
    if (found == storages.end() && keys)
      fail(ErrorCode::corrupt, "its storage {} is missing from the file", quote(name.key));
    if (found == storages.end()) {
      fail(ErrorCode::not_found, "its storage {} is not in this pickle (the data.pkl of an archive, without the rest?)",
           quote(name.key));
    }
    found->second.is_used = true;
    return found->second.bytes;
  };

  pickle::PicklePtr object = next();
  if (object->root->kind == pickle::Kind::big_integer && object->root->text == legacy_magic) {
    if (const std::int64_t version = next()->root->as_integer(); version != legacy_version) {
      fail(ErrorCode::unsupported, "version {} of PyTorch's legacy format is unknown to this reader", version);
    }
    next();
    object = next();
    keys = next();
    storages = locate_legacy_storages(file, offset, *object, *keys->root);
  } else if (object->root->kind == pickle::Kind::big_integer && offset != file->size()) {
    fail(ErrorCode::corrupt, "the number with which PyTorch's legacy format starts is damaged");
  } else if (!is_nested) {
    source.open_nested = [&](const StoragePtr& nested) {
      Unpickled inner;
      static_cast<void>(read_pickles(nested, input, "", true, inner));
      if (inner.checkpoint.tensors().size() != 1) fail(ErrorCode::corrupt, "its pickled storage is damaged");
      unread.insert(unread.end(), inner.checkpoint.origin.unread.begin(), inner.checkpoint.origin.unread.end());
      return inner.checkpoint.tensors().front();
    };
  }
  Value tree = build_tree(object, source, path, limits, into);
  if (keys) report_unused_storages(storages, *keys->root, input.label, unread);
  if (auto rest = find_trailing_data(*file, offset, input.label, "the saved object"))
    unread.push_back(std::move(*rest));
  return tree;
}

bool starts_as_any_pickle(std::string_view head) {
  return pickle::starts_as_pickle(head) || pickle::starts_as_old_pickle(head);
}

}  // namespace

bool starts_as_torch_file(std::string_view head) {
  return zip::starts_as_zip(head) || starts_as_legacy_tar(head) || starts_as_any_pickle(head);
}

TorchFile read_torch_file(const Input& input, const std::string& path, Unpickled& into) {
  if (const bool is_zip = zip::starts_as_zip(input.head); is_zip || is_unzipped_pickle(input)) {
    const std::unique_ptr<Records> records = is_zip ? zipped_records(input) : unzipped_records(input);
    Value tree = read_torch_archive(*records, input, path, into);
    return {std::move(tree), records->finish(into.checkpoint.origin)};
  }
  if (starts_as_legacy_tar(input.head)) return {read_legacy_tar(input, path, into), input.source_file(false)};
  if (!starts_as_any_pickle(input.head)) fail(ErrorCode::corrupt, "the data does not start as torch.save writes it");
  return {read_pickle(input.file, input, path, into), input.source_file(false)};
}

Unpickled read_whole_file(const Input& input) {
  Unpickled result;
  TorchFile file = read_torch_file(input, "", result);
  result.checkpoint.metadata = std::move(file.tree);
  std::vector<SourceFile>& files = result.checkpoint.origin.files;
  files.insert(files.begin(), std::move(file.source));
  return result;
}

Value read_pickle(const StoragePtr& bytes, const Input& input, const std::string& path, Unpickled& into) {
  return read_pickles(bytes, input, path, false, into);
}

}  // namespace tensorctl::pytorch
