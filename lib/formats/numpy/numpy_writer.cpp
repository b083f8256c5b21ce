// Puts a header before each tensor, and pads strings to one width.
#include "formats/numpy/numpy_writer.h"

#include <algorithm>
#include <array>

#include "containers/npy/numpy_array.h"
#include "containers/zip/zip_writer.h"
#include "core/checked.h"
#include "core/storages.h"
#include "core/values/python_text.h"
#include "formats/kit/flat_output.h"
#include "formats/numpy/npy_header.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"

namespace tensorctl::numpy {
namespace {

constexpr std::size_t highest_rank = 64;

std::string as_utf32(std::string_view text) {
  std::string units;
  while (!text.empty()) append_little_endian<std::uint32_t>(units, take_python_character(text).value_or(0));
  return units;
}

/// The descr, and the elements padded to one width.
std::pair<std::string, StoragePtr> fixed_width_strings(const Tensor& tensor) {
  std::vector<std::string> strings = read_strings(tensor);
  const bool is_text =
      tensor.residue != numpy_bytes_residue() && std::all_of(strings.begin(), strings.end(), is_python_text);
  std::size_t width = is_text ? 4 : 1;
  for (std::string& string : strings) {
    if (string.ends_with('\0')) fail(ErrorCode::unsupported, "NumPy cannot hold a string that ends in a NUL");
    if (is_text) string = as_utf32(string);
    width = std::max(width, string.size());
  }
  std::vector<StoragePart> parts;
  for (std::size_t index = 0; index < strings.size(); ++index) {
    parts.push_back({checked_mul(index, width), storage_of(std::move(strings[index])), tensor.name});
  }
  return {is_text ? text("<U{}", width / 4) : text("|S{}", width),
          join_storages(std::move(parts), checked_mul(strings.size(), width))};
}

StoragePtr npy_bytes(const Tensor& tensor) {
  const auto [descr, data] = in_tensor(tensor.name, [&] {
    const std::optional<std::string> number = find_numpy_descr(tensor.dtype);
    return number ? std::pair(*number, content_of(tensor)) : fixed_width_strings(tensor);
  });
  const StoragePtr header = storage_of(header_bytes(descr, tensor.shape));
  return join_storages({{0, header, tensor.name}, {header->size(), data, tensor.name}}, header->size() + data->size());
}

std::vector<Loss> check_arrays(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.dtype != DType::string && !find_numpy_descr(tensor.dtype)) fail_dtype(tensor, "NumPy");
    if (tensor.shape.size() > highest_rank) {
      in_tensor(tensor.name, [] { fail(ErrorCode::unsupported, "NumPy allows {} dimensions", highest_rank); });
    }
  }
  std::vector<Loss> losses;
  check_flat_tensors(checkpoint, "NumPy", losses);
  check_no_metadata(checkpoint, "NumPy", losses);
  return losses;
}

std::vector<Loss> check_npy(const Checkpoint& checkpoint) {
  if (checkpoint.tensors().size() != 1) {
    fail(ErrorCode::unsupported, Remedy::include, "a .npy file holds one tensor, not {}; pick one, or write .npz",
         checkpoint.tensors().size());
  }
  return check_arrays(checkpoint);
}

std::vector<Loss> check_npz(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (is_utf8(tensor.name) && tensor.name.find('\0') == std::string::npos && tensor.name.size() + 4 <= UINT16_MAX)
      continue;
    in_tensor(tensor.name, [] { fail(ErrorCode::unsupported, "a zip archive cannot hold this name"); });
  }
  return check_arrays(checkpoint);
}

SaveReport write_npy(const Checkpoint& checkpoint, const Output& output) {
  const Tensor& tensor = checkpoint.tensors().front();
  const ScanItem item{tensor.name, {npy_bytes(tensor)}};
  Sink& sink = output.transaction.create(output.path);
  sink.reserve(item.first.bytes->size());
  scan({&item, 1}, {.threads = output.options.threads}, [&](const Piece& piece) { sink.write(piece.first); });
  return {};
}

SaveReport write_npz(const Checkpoint& checkpoint, const Output& output) {
  std::vector<zip::NewMember> members;
  for (const Tensor& tensor : checkpoint.tensors())
    members.push_back({tensor.name + ".npy", npy_bytes(tensor), tensor.name});
  zip::write_archive(members, output.transaction.create(output.path), output.options.threads);
  return {};
}

constexpr std::array<std::string_view, 1> npy_extensions = {".npy"};
constexpr std::array<std::string_view, 1> npz_extensions = {".npz"};

}  // namespace

const OutputFormat npy_output{.name = "npy", .extensions = npy_extensions, .check = check_npy, .write = write_npy};
const OutputFormat npz_output{.name = "npz", .extensions = npz_extensions, .check = check_npz, .write = write_npz};

}  // namespace tensorctl::numpy
