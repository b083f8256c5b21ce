// Follows `latest` to a tag, and tells the ranks' files apart by their names.
#include "formats/deepspeed/save_folder.h"

#include <algorithm>

#include "core/fail.h"
#include "core/storages.h"
#include "formats/kit/file_names.h"

namespace tensorctl::deepspeed {
namespace {

/// Stage 0 has only a model file, which is an ordinary checkpoint.
bool is_zero_tag(std::span<const std::string> names) {
  return std::any_of(names.begin(), names.end(),
                     [](const std::string& name) { return find_rank_file(name).value_or(RankFile()).rank; });
}

bool is_zero_tag(const Location& place) { return place.is_folder() && is_zero_tag(place.list()); }

/// Empty where there is no such file, or where it is something else.
std::string find_latest_tag(const Folder& folder) {
  constexpr std::uint64_t longest_tag = 1024;
  constexpr std::string_view space = " \t\r\n";
  if (!folder.has_file(latest_name)) return {};
  const StoragePtr file = (folder.place / latest_name).open();
  std::string tag = file->size() <= longest_tag ? read_string(*file, 0, file->size()) : "";
  tag.erase(tag.find_last_not_of(space) + 1);
  tag.erase(0, tag.find_first_not_of(space));
  // Other programs keep a path under that name.
  return tag.find_first_of(std::string_view("/\0", 2)) == std::string::npos && tag != "." && tag != ".." ? tag : "";
}

std::vector<std::string> tags_in(const Folder& folder) {
  std::vector<std::string> tags;
  std::copy_if(folder.names.begin(), folder.names.end(), std::back_inserter(tags),
               [&](const std::string& name) { return is_zero_tag(folder.place / name); });
  return tags;
}

Location first_model_file(const Location& tag, std::span<const std::string> names) {
  return in_file(tag.label(), [&] {
    const TagFiles files = sort_tag_files(names);
    if (!files.model.contains(0)) {
      fail(ErrorCode::not_found,
           "the DeepSpeed checkpoint is incomplete: the model file of rank 0 (*mp_rank_00_model_states.pt) is missing");
    }
    return tag / files.model.at(0);
  });
}

/// The save folder's own files. The script is there even where `latest` is not.
bool is_save_folder(const Folder& folder) { return folder.has(latest_name) || folder.has("zero_to_fp32.py"); }

}  // namespace

std::optional<RankFile> find_rank_file(std::string_view name) {
  constexpr std::string_view optimizer_end = "_optim_states.pt";
  constexpr std::string_view model_end = "_model_states.pt";
  constexpr std::string_view model_parallel = "mp_rank_";
  RankFile file{.is_optimizer = name.ends_with(optimizer_end)};
  const std::size_t middle = name.find(model_parallel);
  if (middle == std::string_view::npos) return std::nullopt;
  const auto number =
      find_number_between(name.substr(middle), model_parallel, file.is_optimizer ? optimizer_end : model_end);
  if (!number) return std::nullopt;
  file.model_parallel_rank = *number;
  if (middle == 0) return file.is_optimizer ? std::nullopt : std::optional(file);
  file.rank = find_number_between(name.substr(0, middle),
                                  name.starts_with("bf16_") ? "bf16_zero_pp_rank_" : "zero_pp_rank_", "_");
  return file.rank ? std::optional(file) : std::nullopt;
}

TagFiles sort_tag_files(std::span<const std::string> names) {
  TagFiles files;
  for (const std::string& name : names) {
    const std::optional<RankFile> file = find_rank_file(name);
    const bool is_layer = name.starts_with("layer_") && name.ends_with("_states.pt");
    if (is_layer || name.starts_with("expp_rank_") || (file && file->model_parallel_rank != 0)) {
      fail(ErrorCode::unsupported,
           "this DeepSpeed checkpoint was saved with tensor, pipeline or expert parallelism (it has {}), and only the "
           "model's own code knows how to join that",
           quote(name));
    }
    if (!file) continue;
    const auto [known, is_new] =
        (file->is_optimizer ? files.optimizer : files.model).emplace(file->rank.value_or(0), name);
    if (!is_new) {
      fail(ErrorCode::corrupt, "{} and {} are both the file of rank {} (two saves under one tag?)",
           quote(known->second), quote(name), known->first);
    }
  }
  return files;
}

std::optional<Location> find_first_model_file(const Folder& folder) {
  if (folder.has_conventional_weights || folder.has_index) return std::nullopt;
  if (is_zero_tag(folder.names)) return first_model_file(folder.place, folder.names);
  if (folder.has_model || !is_save_folder(folder)) return std::nullopt;

  const std::string tag = find_latest_tag(folder);
  if (const Location place = folder.place / tag; !tag.empty() && is_zero_tag(place))
    return first_model_file(place, place.list());
  const std::vector<std::string> tags = tags_in(folder);
  if (tag.empty()) {
    if (tags.empty()) return std::nullopt;
    if (tags.size() == 1) return first_model_file(folder.place / tags.front(), (folder.place / tags.front()).list());
    fail(ErrorCode::invalid_argument, "no file \"latest\" says which DeepSpeed tag is current, so name one: {}",
         name_list(tags));
  }
  const bool has_files = (folder.place / tag).is_folder() && !(folder.place / tag).list().empty();
  if (has_files || (tags.empty() && !tag.starts_with("global_step"))) return std::nullopt;
  return in_file((folder.place / latest_name).label(), [&]() -> Location {
    fail(ErrorCode::not_found, "it names the DeepSpeed tag {}, which is missing (deleted, or not copied?){}",
         quote(tag), tags.empty() ? "" : "; name the folder of one that is here: " + name_list(tags));
  });
}

SubfolderKinds sort_tags(const Folder& folder) {
  SubfolderKinds kinds;
  const std::string latest = find_latest_tag(folder);
  for (const std::string& tag : tags_in(folder)) {
    const bool is_current = !is_zero_tag(folder.names) && (latest.empty() || tag == latest);
    kinds.emplace(tag, is_current ? SubfolderKind::own : SubfolderKind::other_save);
  }
  return kinds;
}

}  // namespace tensorctl::deepspeed
