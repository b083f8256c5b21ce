// Ranks the names that transformers, diffusers and PEFT look for.
#include "catalog/layouts/model_folder.h"

#include <algorithm>
#include <array>

#include "catalog/folder/part_names.h"
#include "catalog/weights_names.h"
#include "core/fail.h"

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
/// One for the whole file, and one for an index.
constexpr std::size_t ranks_per_name = 2;
constexpr std::size_t ranks_per_kind = ranks_per_name * names_per_kind;
constexpr std::size_t no_rank = SIZE_MAX;

/// Of several sets of weights the one with the lowest rank is loaded. As in transformers, a whole file comes before an
/// index.
std::size_t loading_rank(std::string_view name) {
  const auto* found = std::find(conventional_names.begin(), conventional_names.end(), whole_name(name));
  if (found == conventional_names.end()) return no_rank;
  return ranks_per_name * static_cast<std::size_t>(found - conventional_names.begin()) + (is_index_name(name) ? 1 : 0);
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

/// "fp16" for "model.fp16.safetensors". Empty for what is no variant.
std::string variant_of(std::string_view name) {
  return is_variant_name(name) ? fs::path(whole_name(name)).stem().extension().string().substr(1) : "";
}

std::size_t rank_without_variant(std::string_view name) {
  const fs::path whole = whole_name(name);
  return loading_rank(is_variant_name(name) ? whole.stem().stem().concat(whole.extension().string()).string()
                                            : whole.string());
}

FolderEntry find_variant_entry(const Folder& folder, const std::string& variant) {
  std::optional<std::string> best;
  std::vector<std::string> labels;
  for (const std::string& name : folder.names) {
    const std::string label = variant_of(name);
    if (!label.empty() && std::find(labels.begin(), labels.end(), label) == labels.end()) labels.push_back(label);
    const bool is_entry = is_index_name(name) || whole_name(name) == name;
    if (label == variant && is_entry && (!best || rank_without_variant(name) < rank_without_variant(*best)))
      best = name;
  }
  if (best) return {*best};
  fail(ErrorCode::not_found, "the folder has no variant {}{}", quote(variant),
       labels.empty() ? "" : "; it has " + name_list(labels));
}

/// True where a trainer has described a model, and has not left its weights to DeepSpeed or FSDP in a subfolder.
bool should_have_weights(const Folder& folder) {
  return (folder.has("config.json") || folder.has("adapter_config.json") || folder.has("trainer_state.json")) &&
         std::none_of(folder.names.begin(), folder.names.end(), [](const std::string& name) {
           return name.starts_with("global_step") || name.starts_with("pytorch_model");
         });
}

[[noreturn]] void fail_without_weights(const Folder& folder) {
  constexpr std::size_t most_examined = 16;
  std::vector<std::string> subfolders;
  for (const std::string& name : std::span(folder.names).first(std::min(folder.names.size(), most_examined))) {
    if (!name.starts_with('.') && (folder.place / name).is_folder()) subfolders.push_back(name);
  }
  fail(ErrorCode::not_found, "there is no checkpoint in this folder{}",
       subfolders.empty() ? "" : "; if a subfolder has it, name that, such as " + name_list(subfolders));
}

}  // namespace

bool is_same_kind_of_weights(std::string_view name, std::string_view other_name) {
  const std::size_t rank = rank_without_variant(name);
  const std::size_t other_rank = rank_without_variant(other_name);
  return rank != no_rank && other_rank != no_rank && rank / ranks_per_kind == other_rank / ranks_per_kind;
}

bool has_variant(const Folder& folder, const std::string& variant) {
  return !variant.empty() && std::any_of(folder.names.begin(), folder.names.end(),
                                         [&](const std::string& name) { return variant_of(name) == variant; });
}

std::string conventional_name(std::string_view source_name, std::string_view extension) {
  // A variant has its label before the extension, as in diffusion_pytorch_model.fp16.safetensors.
  const std::size_t rank = loading_rank(std::string(source_name.substr(0, source_name.find('.'))) + ".safetensors");
  const std::size_t kind = rank == no_rank ? 0 : rank / ranks_per_kind;
  const std::size_t first = kind * names_per_kind;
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

bool is_conventional_name(const std::string& name) {
  return conventional_name(name, fs::path(name).extension().string()) == name;
}

FolderEntry find_model_entry(const Folder& folder, const std::string& variant, const std::string& named) {
  if (!variant.empty()) return find_variant_entry(folder, variant);
  if (!named.empty()) {
    if (folder.place.inside(named).is_file()) return {named};
    fail(ErrorCode::not_found, "its config names the weights {}, which are missing", quote(named));
  }
  std::vector<std::string> entries;
  std::vector<std::string> indexes;
  std::vector<std::string> shards;
  std::vector<std::string> others;
  std::vector<std::string> side_files;
  for (std::string name : folder.names) {
    if (name.starts_with('.') || !is_weights_name(name)) continue;
    const std::string whole = whole_name(name);
    if (kind_of_ending(whole) != NameKind::weights) {
      (kind_of_name(name) == NameKind::side_file ? side_files : others).push_back(std::move(name));
    } else if (is_index_name(name)) {
      indexes.push_back(name);
      entries.push_back(std::move(name));
    } else {
      (whole == name ? entries : shards).push_back(std::move(name));
    }
  }
  if (!std::all_of(entries.begin(), entries.end(), is_training_state_name)) {
    std::erase_if(entries, is_training_state_name);
  } else if (!entries.empty() && shards.empty() && others.empty() && should_have_weights(folder)) {
    fail(ErrorCode::not_found, "the model's weights are missing, and only its training state is here: {}",
         name_list(entries));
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
  std::erase_if(others, [&](const std::string& name) {
    return !is_index_name(name) && whole_name(name) != name && folder.has(index_name_of(name));
  });
  // Opening a side file says what is missing.
  if (others.empty() && !side_files.empty()) others = {side_files.front()};
  if (entries.empty() && others.empty()) fail_without_weights(folder);
  if (entries.empty()) entries = others;
  if (entries.size() == 1) return {entries.front()};
  // No variant comes before another, and an index of any other name comes before them all.
  if (std::count_if(entries.begin(), entries.end(), is_variant_name) > 1 || indexes.size() > 1)
    std::erase_if(indexes, is_variant_name);
  if (!has_conventional && indexes.size() != 1) {
    fail(ErrorCode::invalid_argument, "the folder holds several checkpoints, so name one: {}", name_list(entries));
  }
  const std::string chosen = has_conventional ? entries.front() : indexes.front();
  std::erase(entries, chosen);
  // Shards need not follow the naming convention, and then they are no alternative to their index.
  if (!has_conventional) return {chosen};
  return {chosen, text("read {} from the folder, and not {}", quote(chosen), name_list(entries))};
}

}  // namespace tensorctl
