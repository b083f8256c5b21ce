// What the fuzzers do with an input. The replay test does the same with their findings.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "codec/checksum.h"
#include "core/checked.h"
#include "core/storages.h"
#include "formats/table.h"
#include "native/framing.h"
#include "tensorctl/content.h"

namespace tensorctl::fuzz {

struct Target {
  std::string_view name;
  /// The input formats that it takes, by the start of their names.
  std::array<std::string_view, 2> formats;
};

inline constexpr auto targets = std::to_array<Target>({
    {"native", {"tckpt"}},
    {"safetensors", {"safetensors"}},
    {"pytorch", {"pytorch"}},
    {"numpy", {"npy", "npz"}},
    {"onnx", {"onnx"}},
    {"gguf", {"gguf"}},
    {"tensorflow", {"tensorflow", "graphdef"}},
    {"bigdl", {"bigdl"}},
});

/// Makes the trailer and the manifest's length and checksum fit, so that a changed manifest is decoded.
inline std::string resealed(std::string file) {
  using namespace native;
  if (file.size() < header_size + trailer_size) return file;
  const std::size_t end = file.size() - trailer_size;
  const auto offset = load_unaligned<std::uint64_t>(&as_bytes(file)[end + 2]);
  const std::size_t old_prefix =
      field_prefix(FileField::manifest, load_unaligned<std::uint64_t>(&as_bytes(file)[end + 10])).size();
  if (offset > end || offset < header_size + old_prefix) return file;
  const std::string manifest = file.substr(offset, end - offset);
  file.resize(offset - old_prefix);
  file.replace(0, header_size, encode_header(format_version));
  file += field_prefix(FileField::manifest, manifest.size());
  return file + manifest + encode_trailer({file.size(), manifest.size(), checksum(as_bytes(manifest), format_version)});
}

/// Reads both ends of each tensor, since a few bytes may stand for terabytes.
inline void read_ends(const Checkpoint& checkpoint) {
  constexpr std::uint64_t most_bytes = 1 << 14;
  constexpr std::size_t most_tensors = 100;
  for (const Tensor& tensor : checkpoint.tensors().first(std::min(most_tensors, checkpoint.tensors().size()))) {
    try {
      const StoragePtr content = content_of(tensor);
      std::vector<std::byte> bytes(std::min(content->size(), most_bytes));
      content->read(0, bytes);
      content->read(content->size() - bytes.size(), bytes);
      if (content->size() > most_bytes) continue;
      content->confirm_reads();
      if (tensor.dtype == DType::string) static_cast<void>(read_strings(tensor));
    } catch (const Error&) {
      // The other tensors may still be read.
    }
  }
}

/// Returns whether the input opened. Anything but an Error is a finding.
inline bool run(const Target& target, std::string file) {
  LoadOptions options{.verify = false, .salvage = file.size() % 2 == 1};
  options.limits.max_index_bytes = std::uint64_t{16} << 20;
  if (target.name == "native") {
    file = resealed(std::move(file));
    options.moved_base = TENSORCTL_SOURCE_DIR "/testdata/golden/valid/base.tckpt";
  }
  // A vector has no spare bytes in which a read past the end could hide.
  const Input input = make_input(make_storage(std::vector<char>(file.begin(), file.end())), "input", options);
  try {
    for (const InputFormat* format : all_input_formats()) {
      const auto is_its_name = [&](std::string_view name) { return !name.empty() && format->name.starts_with(name); };
      if (std::none_of(target.formats.begin(), target.formats.end(), is_its_name) || !format->probe(input)) continue;
      const Checkpoint checkpoint = format->open(input);
      read_ends(checkpoint);
      static_cast<void>(to_string(checkpoint.metadata));
      return true;
    }
  } catch (const Error&) {
    return false;
  }
  return false;
}

}  // namespace tensorctl::fuzz
