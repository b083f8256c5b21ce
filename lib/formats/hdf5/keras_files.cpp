// Reads the weights of an archive in place, and the union of a set of shards.
#include "formats/hdf5/keras_files.h"

#include <algorithm>

#include "containers/json_tree/json_tree.h"
#include "containers/packed/unpacked.h"
#include "core/fail.h"
#include "formats/hdf5/hdf5_reader.h"
#include "formats/kit/arrays/shard_union.h"
#include "formats/kit/zip_members.h"

namespace tensorctl::hdf5 {
namespace {

constexpr std::string_view weights_member = "model.weights.h5";
constexpr std::string_view keras_index_ending = ".weights.json";

bool probe_archive(const Input& input) {
  return has_zip_member(input, [](std::string_view name) { return name == weights_member; });
}

Checkpoint open_archive(const Input& input) {
  ZipMembers members(input);
  const StoragePtr weights = members.open(weights_member);
  Checkpoint checkpoint;
  try {
    checkpoint = read_hdf5(make_input(seekable(weights, input.label), input.label, input.options));
  } catch (const Error& error) {
    // A wrong CRC explains a structure that makes no sense better than the parser can.
    if (error.code() == ErrorCode::corrupt) weights->confirm_reads();
    throw;
  }
  for (const std::string key : {"metadata", "config"}) {
    if (members.has(key + ".json"))
      checkpoint.metadata.set(key, read_json_tree(*members.open(key + ".json"), input.options.limits));
  }
  checkpoint.origin.files.clear();
  // Assets are vocabularies and the like.
  members.describe([](std::string_view name) { return name.starts_with("assets/"); }, checkpoint.origin);
  return checkpoint;
}

/// Keras lists groups, each with a slash before it.
bool has_group(std::span<const std::string> names, const std::string& listed) {
  const std::string prefix = listed.substr(listed.starts_with('/') ? 1 : 0);
  const auto next = std::lower_bound(names.begin(), names.end(), prefix);
  return next != names.end() && next->starts_with(prefix);
}

bool probe_index(const Input& input) {
  return (input.label.ends_with(keras_index_ending) || input.label.ends_with(".h5.index.json")) &&
         input.head.find("\"weight_map\"") != std::string::npos;
}

/// transformers lists the names of variables, which its shards do not keep whole.
Checkpoint open_index(const Input& index) {
  return open_shard_union(index, {read_hdf5, index.label.ends_with(keras_index_ending) ? has_group : nullptr});
}

std::optional<Location> find_index(const Folder& folder) {
  const auto is_index = [](const std::string& name) { return name.ends_with(keras_index_ending); };
  if (folder.has_weights || std::count_if(folder.names.begin(), folder.names.end(), is_index) != 1) return std::nullopt;
  const Location index = folder.place / *std::find_if(folder.names.begin(), folder.names.end(), is_index);
  return index.is_file() && probe_index(open_input(index, {})) ? std::optional(index) : std::nullopt;
}

}  // namespace

const InputFormat keras_archive_format{
    .name = "keras", .evidence = Evidence::contents, .probe = probe_archive, .open = open_archive};

const InputFormat shard_index_format{
    .name = "hdf5", .evidence = Evidence::name, .probe = probe_index, .open = open_index, .find_entry = find_index};

}  // namespace tensorctl::hdf5
