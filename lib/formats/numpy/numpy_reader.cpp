#include "formats/numpy/numpy_reader.h"

#include <algorithm>

#include "core/checked.h"
#include "core/storages.h"
#include "formats/common/numpy_array.h"
#include "formats/common/zip_reader.h"
#include "formats/numpy/npy_header.h"

namespace tensorctl::numpy {
namespace {

constexpr std::string_view member_suffix = ".npy";

[[noreturn]] void fail_descr(std::string_view descr) {
  if (descr.empty()) fail(ErrorCode::unsupported, "it is a structured array; save each field as an array of its own");
  const std::size_t letter = descr.find_first_not_of("<>|=");
  const char kind = letter == std::string_view::npos ? ' ' : descr[letter];
  if (kind == 'O') fail(ErrorCode::unsupported, "it is an array of pickled Python objects, not of numbers");
  if (kind == 'V' || descr.ends_with("f1")) {
    fail(ErrorCode::unsupported, "its dtype {} does not say what the bytes are (bfloat16 or fp8, saved by NumPy?)",
         quote(descr));
  }
  fail(ErrorCode::unsupported, "no tensor dtype matches NumPy's {}", quote(descr));
}

Tensor read_array(const StoragePtr& file, const Limits& limits, std::vector<std::string>& notes) {
  const Header header = read_header(*file, limits);
  const std::optional<NumpyType> type = find_numpy_type(header.descr);
  if (!type) fail_descr(header.descr);
  const std::uint64_t data_bytes = checked_mul(element_count(header.shape), type->item_bytes);
  const std::uint64_t end = checked_add(header.data_offset, data_bytes);
  if (end > file->size()) fail_cut_off("the array", end, file->size());
  if (end < file->size()) notes.push_back(text("ignored {} after the array", count_text(file->size() - end, "byte")));
  return numpy_tensor(*type, header.shape, header.is_fortran_order, slice_storage(file, header.data_offset, data_bytes),
                      limits);
}

Checkpoint open_npy(const Input& input) {
  Checkpoint checkpoint;
  Tensor tensor = read_array(input.file, input.options.limits, checkpoint.origin.notes);
  tensor.name = lone_tensor_name;
  checkpoint.metadata = TensorRef{checkpoint.add(std::move(tensor), input.options.limits).name};
  checkpoint.origin.files.push_back(input.source_file(false));
  return checkpoint;
}

bool probe_npz(const Input& input) {
  if (!zip::starts_as_zip(input.head)) return false;
  const std::string_view first = zip::first_member_name(input.head);
  if (first.ends_with("/data.pkl")) return false;
  if (first.ends_with(member_suffix)) return true;
  const zip::Archive archive(input);
  const auto has = [&](std::string_view ending) {
    return std::any_of(archive.members().begin(), archive.members().end(),
                       [&](const zip::Member& member) { return member.name.ends_with(ending); });
  };
  return archive.members().empty() || (has(member_suffix) && !has("data.pkl"));
}

Tensor as_byte_tensor(const StoragePtr& bytes) {
  return {.dtype = DType::u8, .shape = {static_cast<std::int64_t>(bytes->size())}, .storage = bytes};
}

/// An array that we cannot read still gets a row, so that the others stay usable and it is never dropped unasked.
Tensor read_member(const StoragePtr& content, const std::string& name, const Input& input, Origin& origin) {
  try {
    return read_array(content, input.options.limits, origin.notes);
  } catch (Error& error) {
    // A header that damage made unreadable is reported as the damage that it is.
    if (error.code() != ErrorCode::limit) content->confirm_reads();
    if (error.code() != ErrorCode::unsupported) throw;
    origin.notes.push_back(text("{} cannot be read (--exclude leaves it out): {}", quote(name), error.detail()));
    error.add_file(input.label);
    return as_byte_tensor(unreadable_storage(content->size(), error));
  }
}

Checkpoint open_npz(const Input& input) {
  const zip::Archive archive(input);
  Checkpoint checkpoint;
  checkpoint.reserve(archive.members().size());
  std::vector<StoragePtr> contents;
  for (const zip::Member& member : archive.members()) {
    const bool is_array = member.name.ends_with(member_suffix);
    const std::string name = member.name.substr(0, member.name.size() - (is_array ? member_suffix.size() : 0));
    const StoragePtr content = contents.emplace_back(archive.open(member));
    Tensor tensor = in_tensor(name, [&] {
      return is_array ? read_member(content, name, input, checkpoint.origin) : as_byte_tensor(content);
    });
    content->release_caches();
    tensor.name = name;
    checkpoint.add_with_unique_name(std::move(tensor), input.options.limits);
  }
  SourceFile& file = checkpoint.origin.files.emplace_back(input.source_file(archive.has_checksums()));
  file.check_remainder = [contents = std::move(contents)] {
    for (const StoragePtr& content : contents) content->confirm_reads();
  };
  return checkpoint;
}

}  // namespace

const InputFormat npy_input{
    .name = "npy", .probe = [](const Input& input) { return input.head.starts_with(magic); }, .open = open_npy};
const InputFormat npz_input{.name = "npz", .probe = probe_npz, .open = open_npz};

}  // namespace tensorctl::numpy
