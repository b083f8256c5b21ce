// Reads the storages, tensors and pickle of torch's tar container.
#include "formats/pytorch/legacy_tar.h"

#include <algorithm>
#include <map>

#include "containers/tar/tar_reader.h"
#include "containers/unread_bytes.h"
#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl::pytorch {
namespace {

bool is_tar_part(std::string_view name) {
  return name == "sys_info" || name == "pickle" || name == "tensors" || name == "storages";
}

/// A member in which pickles and raw bytes take turns.
class MixedMember {
 public:
  MixedMember(const tar::Member& member, const Input& input) : member_(member), input_(input) {}

  pickle::PicklePtr next_pickle() {
    pickle::PicklePtr parsed = pickle::parse(*member_.content, offset_, input_.options.limits);
    offset_ += parsed->byte_size;
    return parsed;
  }

  StoragePtr next_bytes(std::uint64_t byte_size) {
    const std::uint64_t end = checked_add(offset_, byte_size);
    if (end > member_.content->size())
      fail(ErrorCode::corrupt, "the member {} ends before its content does", quote(member_.name));
    return slice_storage(member_.content, std::exchange(offset_, end), byte_size);
  }

  std::int64_t next_number() {
    return load_unaligned<std::int64_t>(as_bytes(read_string(*next_bytes(8), 0, 8)).data());
  }

  Shape next_numbers(std::uint64_t count) {
    Shape numbers(count);
    for (std::int64_t& number : numbers) number = next_number();
    return numbers;
  }

  void report_rest(std::vector<Unread>& into) const {
    if (auto rest =
            find_trailing_data(*member_.content, offset_, input_.label, "the content of " + quote(member_.name)))
      into.push_back(std::move(*rest));
  }

 private:
  const tar::Member& member_;
  const Input& input_;
  std::uint64_t offset_ = 0;
};

/// The storages and tensors, by the number that the main pickle calls them: their address in the saving process.
class TarObjects {
 public:
  explicit TarObjects(const Limits& limits) : limits_(limits) {}

  void read_storages(MixedMember& member) {
    for (std::int64_t left = read_count(member); left > 0; --left) {
      const pickle::PicklePtr header = member.next_pickle();
      const auto fields = header->root->as_sequence(3);  // The key, the device and the class.
      Tensor whole{.dtype = storage_dtype(fields[2]->text), .shape = {member.next_number()}};
      whole.storage = member.next_bytes(byte_size(whole.dtype, whole.shape));
      add(*fields[0], std::move(whole), nullptr);
    }
    const pickle::PicklePtr views = member.next_pickle();
    for (const pickle::Node* view : views->root->as_sequence()) {
      const auto fields = view->as_sequence(4);  // The key, that of the whole, the offset and the count.
      Entry& whole = at(key_of(*fields[1]));
      add(*fields[0], view_of(whole.tensor, fields[2]->as_integer(), {fields[3]->as_integer()}, {}), &whole);
    }
  }

  void read_tensors(MixedMember& member) {
    for (std::int64_t left = read_count(member); left > 0; --left) {
      const pickle::PicklePtr header = member.next_pickle();
      const auto fields = header->root->as_sequence(3);  // The key, that of the storage, and the class.
      // Only the low half of these eight bytes is the rank.
      const auto rank = static_cast<std::uint32_t>(member.next_number());
      check_limit(rank, limits_.max_rank, "the rank", "max_rank");
      Shape shape = member.next_numbers(rank);
      Shape strides = member.next_numbers(rank);
      const std::int64_t offset = member.next_number();
      if (fields[1]->kind == pickle::Kind::none) {
        add(*fields[0], {.dtype = storage_dtype(storage_class_of(fields[2]->text)), .shape = {0}}, nullptr);
        continue;
      }
      Entry& storage = at(key_of(*fields[1]));
      // There were no scalars yet: a tensor without dimensions was empty.
      if (rank == 0 && storage.tensor.element_count() == 0) shape = {0};
      add(*fields[0], view_of(storage.tensor, offset, std::move(shape), std::move(strides)), &storage);
    }
  }

  /// Nothing for the id of a class, which is a tuple.
  std::optional<Tensor> use(const pickle::Node& id) {
    if (id.kind == pickle::Kind::tuple) return std::nullopt;
    Entry& entry = at(key_of(id));
    for (Entry* part = &entry; part != nullptr && !part->is_used; part = part->viewed) part->is_used = true;
    return entry.tensor;
  }

  void report_unused(const std::string& label, std::vector<Unread>& into) const {
    UnreadGroup unused;
    for (const auto& [key, entry] : entries_) {
      // The views of an unused storage would count its bytes again.
      if (!entry.is_used && entry.tensor.element_count() != 0 && (entry.viewed == nullptr || entry.viewed->is_used))
        unused.add(key, entry.tensor.byte_size());
    }
    unused.report(label, "record", "that the saved object does not refer to", into);
  }

 private:
  struct Entry {
    Tensor tensor;
    Entry* viewed = nullptr;
    bool is_used = false;
  };

  static std::string key_of(const pickle::Node& key) {
    return key.kind == pickle::Kind::integer ? std::to_string(key.number) : std::string(key.text);
  }

  /// "torch.FloatStorage" for "torch.FloatTensor".
  static std::string storage_class_of(std::string_view tensor_class) {
    return std::string(tensor_class.substr(0, tensor_class.rfind("Tensor"))) + "Storage";
  }

  static Tensor view_of(const Tensor& storage, std::int64_t offset, Shape shape, Shape strides) {
    if (element_count(shape) == 0) return {.dtype = storage.dtype, .shape = std::move(shape)};
    if (strides == row_major_strides(shape)) strides.clear();
    return {.dtype = storage.dtype,
            .shape = std::move(shape),
            .storage = storage.storage,
            .byte_offset = checked_add(storage.byte_offset, byte_size(storage.dtype, Shape{offset})),
            .strides = std::move(strides)};
  }

  std::int64_t read_count(MixedMember& member) const {
    const std::int64_t count = member.next_pickle()->root->as_integer();
    if (count < 0) fail(ErrorCode::corrupt, "the archive claims {} records", count);
    check_limit(static_cast<std::uint64_t>(count), limits_.max_tensors, "the number of records", "max_tensors");
    return count;
  }

  void add(const pickle::Node& key, Tensor tensor, Entry* viewed) {
    if (!entries_.emplace(key_of(key), Entry{std::move(tensor), viewed}).second)
      fail(ErrorCode::corrupt, "the archive holds the record {} twice", quote(key_of(key)));
  }

  Entry& at(const std::string& key) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) fail(ErrorCode::corrupt, "the record {} is missing from the archive", quote(key));
    return found->second;
  }

  const Limits& limits_;
  std::map<std::string, Entry> entries_;
};

}  // namespace

bool starts_as_legacy_tar(std::string_view head) { return is_tar_part(tar::first_member_name(head)); }

Value read_legacy_tar(const Input& input, const std::string& path, Unpickled& into) {
  const tar::Archive archive = tar::read_archive(input.file, input.options.limits);
  std::map<std::string_view, const tar::Member*> parts;
  UnreadGroup others;
  for (const tar::Member& member : archive.members) {
    if (!is_tar_part(member.name) || !parts.emplace(member.name, &member).second)
      others.add(member.name, member.content->size());
  }
  const auto open = [&](std::string_view name) {
    if (!parts.contains(name))
      fail(ErrorCode::corrupt, "the tar archive lacks the member {} (incomplete download?)", quote(name));
    return MixedMember(*parts.at(name), input);
  };
  MixedMember storages = open("storages");
  MixedMember tensors = open("tensors");
  MixedMember object = open("pickle");

  TarObjects objects(input.options.limits);
  objects.read_storages(storages);
  objects.read_tensors(tensors);
  const StorageSource source{.open = [](const StorageName& name) -> StoragePtr {
                               fail(ErrorCode::corrupt, "its storage {} is missing from the file", quote(name.key));
                             },
                             .find_saved_apart = [&](const pickle::Node& id) { return objects.use(id); },
                             .file_label = input.label};
  Value tree = build_tree(object.next_pickle(), source, path, input.options.limits, into);

  std::vector<Unread>& unread = into.checkpoint.origin.unread;
  objects.report_unused(input.label, unread);
  for (const MixedMember* member : {&storages, &tensors, &object}) member->report_rest(unread);
  others.report(input.label, "member", "that torch.load would not read either", unread);
  if (auto rest = find_trailing_data(*input.file, archive.end, input.label, "the tar archive"))
    unread.push_back(std::move(*rest));
  return tree;
}

}  // namespace tensorctl::pytorch
