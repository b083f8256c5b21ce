// Makes a tensor of each array, and reads arrays of objects as pickles.
#include "formats/numpy/numpy_reader.h"

#include <algorithm>

#include "containers/npy/numpy_array.h"
#include "containers/unread_bytes.h"
#include "containers/zip/zip_reader.h"
#include "core/checked.h"
#include "core/storages.h"
#include "formats/numpy/npy_header.h"
#include "formats/pytorch/torch_file.h"

namespace tensorctl::numpy {
namespace {

constexpr std::string_view member_suffix = ".npy";

[[noreturn]] void fail_descr(std::string_view descr) {
  if (descr.empty()) fail(ErrorCode::unsupported, "it is a structured array; save each field as an array of its own");
  const std::size_t letter = descr.find_first_not_of("<>|=");
  const char kind = letter == std::string_view::npos ? ' ' : descr[letter];
  if (kind == 'O')
    fail(ErrorCode::unsupported, "it is an array of pickled Python objects, with no array of numbers among them");
  if (kind == 'V' || descr.ends_with("f1")) {
    fail(ErrorCode::unsupported, "its dtype {} does not say what the bytes are (bfloat16 or fp8, saved by NumPy?)",
         quote(descr));
  }
  fail(ErrorCode::unsupported, "no tensor dtype matches NumPy's {}", quote(descr));
}

/// np.save of a dict or a ragged list writes a pickle, which is read as data like any other.
Value read_objects(const StoragePtr& file, const Header& header, const std::string& path, const Input& input,
                   Checkpoint& into) {
  pytorch::Unpickled found;
  Value tree = pytorch::read_pickle(slice_storage(file, header.data_offset, file->size() - header.data_offset), input,
                                    path, found);
  file->confirm_reads();
  // Objects alone would be metadata, and two files of them would pass for equal whatever they held.
  if (found.checkpoint.tensors().empty()) fail_descr(header.descr);
  for (const Tensor& tensor : found.checkpoint.tensors()) {
    if (into.find(tensor.name) != nullptr)
      fail(ErrorCode::unsupported, "an array inside it has the name of another, {}", quote(tensor.name));
  }
  for (Tensor& tensor : found.checkpoint.take_tensors()) into.add(std::move(tensor), input.options.limits);
  const Origin& theirs = found.checkpoint.origin;
  Origin& ours = into.origin;
  ours.unread.insert(ours.unread.end(), theirs.unread.begin(), theirs.unread.end());
  ours.notes.insert(ours.notes.end(), theirs.notes.begin(), theirs.notes.end());
  std::vector<std::string> globals;
  std::set_union(ours.globals.begin(), ours.globals.end(), theirs.globals.begin(), theirs.globals.end(),
                 std::back_inserter(globals));
  ours.globals = std::move(globals);
  return tree;
}

/// Adds the tensors of one .npy file, and returns the tree of them. `member` is its name in an archive.
Value read_array(const StoragePtr& file, const std::optional<std::string>& member, const Input& input,
                 Checkpoint& into) {
  const Limits& limits = input.options.limits;
  const Header header = read_header(*file, limits);
  if (header.descr == "|O" && !input.options.as_first_release)
    return read_objects(file, header, member.value_or(""), input, into);
  const std::optional<NumpyType> type = find_numpy_type(header.descr);
  if (!type) fail_descr(header.descr);
  const std::uint64_t data_bytes = checked_mul(element_count(header.shape), type->item_bytes);
  const std::uint64_t end = checked_add(header.data_offset, data_bytes);
  if (end > file->size()) fail_cut_off("the array", end, file->size());
  if (end < file->size()) {
    if (auto rest = find_trailing_data(*file, end, input.label, member ? "the array " + quote(*member) : "the array"))
      into.origin.unread.push_back(std::move(*rest));
  }
  Tensor tensor = numpy_tensor(*type, header.shape, header.is_fortran_order,
                               slice_storage(file, header.data_offset, data_bytes), limits);
  tensor.name = member.value_or(std::string(lone_tensor_name));
  return TensorRef{into.add_with_unique_name(std::move(tensor), limits).name};
}

Checkpoint open_npy(const Input& input) {
  Checkpoint checkpoint;
  checkpoint.metadata = read_array(input.file, std::nullopt, input, checkpoint);
  checkpoint.origin.files.push_back(input.source_file(false));
  return checkpoint;
}

/// NumPy goes by the content of a member, and not by its name.
bool starts_as_array(const Storage& content) {
  return content.size() >= magic.size() && read_string(content, 0, magic.size()) == magic;
}

bool probe_npz(const Input& input) {
  if (!zip::starts_as_zip(input.head)) return false;
  const std::string_view first = zip::first_member_name(input.head);
  if (first.ends_with("/data.pkl")) return false;
  if (first.ends_with(member_suffix)) return true;
  const zip::Archive archive(input.file, input.label, input.options);
  const auto has = [&](std::string_view ending) {
    return std::any_of(archive.members().begin(), archive.members().end(),
                       [&](const zip::Member& member) { return member.name.ends_with(ending); });
  };
  if (has("data.pkl")) return false;
  return archive.members().empty() || has(member_suffix) ||
         std::any_of(archive.members().begin(), archive.members().end(),
                     [&](const zip::Member& member) { return starts_as_array(*archive.open(member)); });
}

Value add_as_bytes(const StoragePtr& bytes, const std::string& name, const Input& input, Checkpoint& into) {
  Tensor tensor{
      .name = name, .dtype = DType::u8, .shape = {static_cast<std::int64_t>(bytes->size())}, .storage = bytes};
  return TensorRef{into.add_with_unique_name(std::move(tensor), input.options.limits).name};
}

/// An array that we cannot read still gets a row, so that the others stay usable and it is never dropped unasked.
Value read_member(const StoragePtr& content, const std::string& name, const Input& input, Checkpoint& into) {
  try {
    return read_array(content, name, input, into);
  } catch (Error& error) {
    // A header that damage made unreadable is reported as the damage that it is.
    if (error.code() != ErrorCode::limit) content->confirm_reads();
    if (error.code() != ErrorCode::unsupported) throw;
    into.origin.notes.push_back(text("{} cannot be read, and can be excluded: {}", quote(name), error.detail()));
    error.add_file(input.label);
    return add_as_bytes(unreadable_storage(content->size(), error), name, input, into);
  }
}

Checkpoint open_npz(const Input& input) {
  const zip::Archive archive(input.file, input.label, input.options);
  Checkpoint checkpoint;
  checkpoint.reserve(archive.members().size());
  checkpoint.origin.unread = archive.unread();
  std::vector<StoragePtr> contents;
  Map trees;
  for (const zip::Member& member : archive.members()) {
    const bool has_suffix = member.name.ends_with(member_suffix);
    const std::string name = member.name.substr(0, member.name.size() - (has_suffix ? member_suffix.size() : 0));
    const StoragePtr content = contents.emplace_back(archive.open(member));
    Value tree = in_tensor(name, [&] {
      const bool is_array = has_suffix || (!input.options.as_first_release && starts_as_array(*content));
      return (is_array ? read_member : add_as_bytes)(content, name, input, checkpoint);
    });
    content->release_caches();
    // Plain arrays need no tree.
    if (tree.get_if<TensorRef>() == nullptr) trees.entries.push_back({name, std::move(tree)});
  }
  if (!trees.entries.empty()) checkpoint.metadata = std::move(trees);
  SourceFile& file = checkpoint.origin.files.emplace_back(input.source_file(archive.has_checksums()));
  file.check_remainder = [contents = std::move(contents)] {
    for (const StoragePtr& content : contents) content->confirm_reads();
  };
  return checkpoint;
}

}  // namespace

const InputFormat npy_input{.name = "npy",
                            .evidence = Evidence::magic_number,
                            .probe = [](const Input& input) { return input.head.starts_with(magic); },
                            .open = open_npy};
const InputFormat npz_input{.name = "npz", .evidence = Evidence::contents, .probe = probe_npz, .open = open_npz};

}  // namespace tensorctl::numpy
