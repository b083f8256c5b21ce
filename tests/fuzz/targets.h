// What the fuzzers do with an input. The replay test does the same with their findings.
#pragma once

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <vector>

#include "catalog/formats.h"
#include "catalog/layouts/tar_archive.h"
#include "catalog/open.h"
#include "fuzz/exercise.h"
#include "fuzz/reseal.h"
#include "io/memory/memory_store.h"

namespace tensorctl::fuzz {

struct Target {
  std::string_view name;
  /// The input formats that it takes, by the start of their names.
  std::array<std::string_view, 4> formats{};
  /// Its input is a set of files, which is opened as a folder in memory.
  bool is_folder_in_memory = false;
};

inline constexpr auto targets = std::to_array<Target>({
    {"native", {"tckpt"}},
    {"safetensors", {"safetensors"}},
    {"pytorch", {"pytorch"}},
    {"numpy", {"npy", "npz"}},
    {"onnx", {"onnx"}},
    {"gguf", {"gguf"}},
    {"tensorflow", {"tensorflow"}},
    {"bigdl", {"bigdl"}},
    {"folders"},
    {"hdf5", {"hdf5", "keras"}},
    {"tflite", {"tflite"}},
    {"archives", {"pt2", "joblib", "paddle", "flax"}},
    {"ranks", {}, true},
    {"orbax", {}, true},
});

inline std::optional<Checkpoint> open_as(const Target& target, std::string file, LoadOptions options) {
  if (target.name == "tensorflow") file = resealed_bundle_index(std::move(file));
  if (target.name == "archives") file = resealed_tar(std::move(file));
  if (target.name == "native") {
    file = resealed_native(std::move(file));
    options.moved_base = TENSORCTL_SOURCE_DIR "/testdata/golden/valid/base.tckpt";
  }
  // A vector has no spare bytes in which a read past the end could hide.
  const Input input =
      make_input(make_storage(std::vector<char>(file.begin(), file.end())), "input", options, &catalog_opener);
  for (const InputFormat* format : all_input_formats()) {
    const auto is_its_name = [&](std::string_view name) { return !name.empty() && format->name.starts_with(name); };
    if (std::none_of(target.formats.begin(), target.formats.end(), is_its_name) || !format->probe(input)) continue;
    Checkpoint checkpoint = format->open(input);
    if (checkpoint.origin.format.empty()) checkpoint.origin.format = format->name;
    return checkpoint;
  }
  if (target.name == "archives" && tar_archive_layout.probe(input)) return tar_archive_layout.open(input, nullptr);
  return std::nullopt;
}

inline constexpr std::string_view file_marker = "\n==>";

/// Takes the form that unpack() does, with files in any subfolders.
inline Checkpoint open_in_memory(std::string_view archive, const LoadOptions& options) {
  const auto store = std::make_shared<MemoryStore>();
  for (int count = 0; count < 64 && archive.starts_with(file_marker); ++count) {
    archive.remove_prefix(file_marker.size());
    const std::string_view member = archive.substr(0, archive.find(file_marker));
    archive.remove_prefix(member.size());
    const std::size_t name_end = member.find('\n');
    if (name_end > 200) continue;
    const std::string_view bytes = member.substr(name_end + 1);
    store->put("model/" + std::string(member.substr(0, name_end)),
               make_storage(std::vector(bytes.begin(), bytes.end())));
  }
  return load(store->at("model"), options);
}

/// Each file of `archive` is "\n==>", its name, a line end, and its bytes. It may lie in the subfolder "variables".
inline void unpack(std::string_view archive, const std::filesystem::path& folder) {
  std::filesystem::create_directory(folder);
  for (int count = 0; count < 8 && archive.starts_with(file_marker); ++count) {
    archive.remove_prefix(file_marker.size());
    const std::string_view member = archive.substr(0, archive.find(file_marker));
    archive.remove_prefix(member.size());
    const std::size_t name_end = member.find('\n');
    if (name_end == std::string_view::npos) continue;
    const std::filesystem::path name(member.substr(0, name_end));
    if (name.parent_path() == "variables") {
      std::error_code ignored;
      std::filesystem::create_directory(folder / "variables", ignored);
    } else if (name.has_parent_path()) {
      continue;
    }
    std::string bytes(member.substr(name_end + 1));
    if (name.extension() == ".tcset") bytes = resealed_set_index(std::move(bytes));
    std::ofstream(folder / name, std::ios::binary) << resealed_bundle_index(std::move(bytes));
  }
}

/// Returns whether the input opened. Anything thrown is a finding. `scratch` is emptied first.
inline bool run(const Target& target, const std::string& file, const std::filesystem::path& scratch) {
  for (const auto& entry : std::filesystem::directory_iterator(scratch)) std::filesystem::remove_all(entry);
  const std::uint64_t choice = checksum(as_bytes(file));
  LoadOptions options{.verify = choice % 8 == 0, .salvage = choice / 8 % 2 == 1};
  options.limits.max_index_bytes = std::uint64_t{16} << 20;
  std::optional<Checkpoint> checkpoint;
  try {
    if (target.name == "folders") unpack(file, scratch / "model");
    checkpoint = target.name == "folders"     ? load(scratch / "model", options)
                 : target.is_folder_in_memory ? open_in_memory(file, options)
                                              : open_as(target, file, options);
    if (checkpoint) exercise(*checkpoint, choice / 16, scratch);
  } catch (const Error&) {
    // Refusing is what a parser is for.
  }
  return checkpoint.has_value();
}

}  // namespace tensorctl::fuzz
