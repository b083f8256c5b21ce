// Tries the conventional names in the catalog's order, and lists the folder only if it has none of them.
#include "reader/folder_entry.h"

#include "core/fail.h"
#include "formats/kit/file_names.h"

namespace tensorctl::embedded {
namespace {

std::optional<Location> find_conventional_entry(const Location& folder) {
  // The reader refuses PyTorch's files, but must not open an adapter or a stale copy in their place.
  for (const char* name : {"model.tckpt", "model.safetensors", "pytorch_model.bin", "diffusion_pytorch_model.tckpt",
                           "diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin", "adapter_model.tckpt",
                           "adapter_model.safetensors", "adapter_model.bin"}) {
    for (const std::string_view suffix : {std::string_view(), index_suffix}) {
      if (Location entry = folder / std::string(name).append(suffix); entry.is_file()) return entry;
    }
  }
  return std::nullopt;
}

/// What the names in a folder promise.
struct Candidates {
  std::vector<std::string> indexes;
  std::vector<std::string> files;
  /// One of those that are reached through an index.
  std::string shard;

  void add(std::string name) {
    if (name.starts_with('.')) return;
    const bool is_numbered = find_unsharded_name(name).has_value();
    if (name.ends_with(".json") && name.find(".index.") != std::string::npos) {
      indexes.push_back(std::move(name));
    } else if (name.ends_with(".gguf")) {
      if (!is_numbered || name.find("-00001-of-") != std::string::npos) files.push_back(std::move(name));
    } else if (name.ends_with(".tckpt") || name.ends_with(".safetensors")) {
      (is_numbered ? shard : files.emplace_back()) = std::move(name);
    }
  }
};

}  // namespace

Location entry_of_folder(const Location& folder) {
  if (std::optional<Location> entry = find_conventional_entry(folder)) return std::move(*entry);
  if ((folder / "index.tcset").exists()) {
    fail(ErrorCode::unsupported,
         "this folder holds a file for each rank, which \"tensorctl convert\" joins for the embedded reader");
  }
  Candidates found;
  for (std::string& name : folder.list()) found.add(std::move(name));
  if (found.indexes.empty() && !found.shard.empty()) {
    fail(ErrorCode::not_found, "the folder has shards, such as {}, but their index is missing (incomplete download?)",
         quote(found.shard));
  }
  // Shards need not be numbered, so no file is an alternative to an index.
  const std::vector<std::string>& entries = found.indexes.empty() ? found.files : found.indexes;
  if (entries.empty())
    fail(ErrorCode::not_found, "this folder has no .tckpt, safetensors or GGUF file, and no index of shards");
  if (entries.size() > 1)
    fail(ErrorCode::invalid_argument, "the folder holds several checkpoints, so name one: {}", name_list(entries));
  return folder.inside(entries.front());
}

}  // namespace tensorctl::embedded
