#include "catalog/layouts/model_folder.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "formats/kit/diagnose.h"
#include "formats/kit/file_names.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

// For each kind of model (transformers, diffusers, adapters), in the order of preference.
constexpr auto conventional_names = std::to_array<std::string_view>({
    "model.tckpt",
    "model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.tckpt",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin",
    "adapter_model.tckpt",
    "adapter_model.safetensors",
    "adapter_model.bin",
});

constexpr std::size_t names_per_kind = 3;
constexpr std::size_t ranks_per_kind = 2 * names_per_kind;
constexpr std::size_t no_rank = SIZE_MAX;

/// Of several sets of weights the one with the lowest rank is loaded. As in transformers, a whole file comes before an
/// index.
std::size_t loading_rank(std::string_view name) {
  const auto* found = std::find(conventional_names.begin(), conventional_names.end(), whole_name(name));
  if (found == conventional_names.end()) return no_rank;
  return 2 * static_cast<std::size_t>(found - conventional_names.begin()) + (is_index_name(name) ? 1 : 0);
}

/// True for "model.fp16.safetensors", and for its shards and its index.
bool is_variant_name(std::string_view name) {
  const fs::path whole = whole_name(name);
  return whole.stem().has_extension() &&
         loading_rank(whole.stem().stem().concat(whole.extension().string()).string()) != no_rank;
}

std::string index_name_of(std::string_view shard) {
  const fs::path whole = whole_name(shard);
  if (!is_variant_name(shard)) return whole.string().append(index_suffix);
  return text("{}{}.index{}.json", whole.stem().stem().string(), whole.extension().string(),
              whole.stem().extension().string());
}

}  // namespace

std::vector<std::string> list_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  if (error) {
    in_file(folder.string(),
            [&] { throw Error(ErrorCode::io, "cannot list the folder: " + error.message(), error.value()); });
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string conventional_name(std::string_view source_name, std::string_view extension) {
  // A variant has its label before the extension, as in diffusion_pytorch_model.fp16.safetensors.
  const std::size_t rank = loading_rank(std::string(source_name.substr(0, source_name.find('.'))) + ".safetensors");
  const std::size_t first = rank == no_rank ? 0 : rank / ranks_per_kind * names_per_kind;
  for (const std::string_view name : std::span(conventional_names).subspan(first, names_per_kind)) {
    if (name.ends_with(extension)) return std::string(name);
  }
  return fs::path(conventional_names[first]).replace_extension(extension).string();
}

bool is_loaded_instead_of(std::string_view name, std::string_view other_name) {
  const std::size_t rank = loading_rank(name);
  const std::size_t other_rank = loading_rank(other_name);
  return rank < other_rank && rank / ranks_per_kind == other_rank / ranks_per_kind;
}

bool has_conventional_weights(const std::vector<std::string>& names) {
  return std::any_of(names.begin(), names.end(), [](const std::string& name) {
    const std::string whole = whole_name(name);
    return has_readable_extension(whole) && conventional_name(whole, fs::path(whole).extension().string()) == whole;
  });
}

FolderEntry find_model_entry(const fs::path& folder) {
  std::vector<std::string> entries;
  std::vector<std::string> indexes;
  std::vector<std::string> shards;
  std::vector<std::string> others;
  std::vector<std::string> side_files;
  for (std::string& name : list_folder(folder)) {
    if (name.starts_with('.') || !is_weights_name(name)) continue;
    const std::string whole = whole_name(name);
    if (!has_readable_extension(whole)) {
      (is_side_file_name(name) ? side_files : others).push_back(std::move(name));
    } else if (is_index_name(name)) {
      indexes.push_back(name);
      entries.push_back(std::move(name));
    } else {
      (whole == name ? entries : shards).push_back(std::move(name));
    }
  }
  const auto by_rank = [](const std::string& left, const std::string& right) {
    return loading_rank(left) < loading_rank(right);
  };
  std::stable_sort(entries.begin(), entries.end(), by_rank);

  const bool has_conventional = !entries.empty() && loading_rank(entries.front()) != no_rank;
  // Without this, a stray file such as optimizer.pt would be taken for a model whose index is lost.
  if (!shards.empty() && indexes.empty() && !has_conventional) {
    fail(ErrorCode::not_found, "the folder has shards, but their index {} is missing (incomplete download?)",
         quote(index_name_of(shards.front())));
  }
  // Opening a side file says what is missing.
  if (others.empty() && !side_files.empty()) others = {side_files.front()};
  if (entries.empty() && others.empty()) fail_empty_folder(folder);
  if (entries.empty()) entries = others;
  if (entries.size() == 1) return {folder / entries.front()};
  // No variant comes before another, and an index of any other name comes before them all.
  if (std::count_if(entries.begin(), entries.end(), is_variant_name) > 1 || indexes.size() > 1)
    std::erase_if(indexes, is_variant_name);
  if (!has_conventional && indexes.size() != 1) {
    fail(ErrorCode::invalid_argument, "the folder holds several checkpoints, so name one: {}", name_list(entries));
  }
  const std::string chosen = has_conventional ? entries.front() : indexes.front();
  std::erase(entries, chosen);
  // Shards need not follow the naming convention, and then they are no alternative to their index.
  if (!has_conventional) return {folder / chosen};
  return {folder / chosen, text("read {} from the folder, and not {}", quote(chosen), name_list(entries))};
}

}  // namespace tensorctl
