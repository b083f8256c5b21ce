// Walks the folder and groups its files by their names. Opening a part then shows which files it really has.
#include "catalog/folder/parts.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>

#include "catalog/folder/json_file.h"
#include "catalog/folder/part_names.h"
#include "catalog/layouts/model_folder.h"
#include "catalog/open.h"
#include "catalog/weights_names.h"
#include "core/fail.h"
#include "io/file_set.h"
#include "io/origin_places.h"
#include "io/read_hints.h"

namespace tensorctl {
namespace {

std::string path_in(const std::string& folder, const std::string& name) {
  return folder.empty() ? name : folder + "/" + name;
}

class PartLister {
 public:
  PartLister(const ModelFolder& model, const Origin* main, const Location& skipped)
      : model_(model), limits_(model.options.limits), main_(main), skipped_(skipped) {
    for (const auto* components : {&model.components, &model.replaced}) {
      for (const Component& component : *components) open_already_.emplace(component.name, &component.checkpoint);
    }
  }

  std::vector<Part> run(Opening opening) && {
    const Folder top = list_folder(model_.place);
    listed_ = find_listed_components(top, limits_);
    if (main_ != nullptr) add_main();
    walk(top, "", std::nullopt, 0);
    add_missing_components();
    std::stable_sort(parts_.begin(), parts_.end(), [](const Part& left, const Part& right) {
      return std::pair(left.role, std::string_view(left.name)) < std::pair(right.role, std::string_view(right.name));
    });
    open_parts(opening);
    return std::move(parts_);
  }

 private:
  /// What lies directly in one folder.
  struct Entries {
    /// By the name of the set that they belong to.
    std::map<std::string, std::vector<FolderFile>> weights;
    std::vector<FolderFile> others;
    std::vector<std::string> folders;
  };

  [[nodiscard]] std::vector<FolderFile> files_of(const Origin& origin) const {
    std::vector<FolderFile> files;
    const Key root = model_.place.key().lexically_normal();
    for (const SourceFile& file : origin.files) {
      const Location place = location_of(file);
      const Key relative = place.key().lexically_normal().lexically_relative(root);
      if (place.is_in_store_of(model_.place) && !relative.empty() && *relative.begin() != "..")
        files.push_back({relative.generic_string(), file.byte_size});
    }
    return files;
  }

  void add_main() {
    Part main{.role = PartRole::main, .is_checkpoint = true, .files = files_of(*main_)};
    if (!main.files.empty()) main.name = main.files.front().name;
    for (const FolderFile& file : main.files) taken_.insert(file.name);
    main_name_ = whole_name(main.name);
    parts_.push_back(std::move(main));
    add_training_state_in_main();
  }

  /// The weights of a DeepSpeed checkpoint are read from the files that also hold the optimizer's moments.
  void add_training_state_in_main() {
    const std::vector<FolderFile> files = parts_.front().files;
    const auto is_state = [](const FolderFile& file) {
      return is_training_state_name(Key(file.name).filename().string());
    };
    const auto first = std::find_if(files.begin(), files.end(), is_state);
    if (first == files.begin() || first == files.end()) return;
    parts_.push_back({.name = first->name, .role = PartRole::training_state, .shares_main_files = true});
  }

  /// An origin lists the shards, and not their index.
  [[nodiscard]] bool is_index_of_main(const std::string& name) const {
    return main_ != nullptr && is_index_name(name) && whole_name(name) == main_name_ &&
           parts_.front().name != main_name_;
  }

  void add_problem(const std::string& name, PartRole role, ErrorCode code, std::string detail) {
    Error problem(code, std::move(detail));
    problem.add_file((model_.place / name).label());
    parts_.push_back({.name = name, .role = role, .problem = std::move(problem)});
  }

  [[nodiscard]] static bool leads_in_a_circle(const Location& link) {
    const Key target = link.store()->real_key(link.key());
    const Key inside = link.store()->real_key(link.folder().key()).lexically_relative(target);
    return !inside.empty() && *inside.begin() != "..";
  }

  Entries sort_entries(const Folder& folder, const std::string& relative) {
    Entries entries;
    for (const std::string& name : folder.names) {
      if (name.starts_with('.')) continue;
      check_limit(++entry_count_, limits_.max_tensors, "the number of files", "max_tensors");
      const Location place = folder.place / name;
      const std::string path = path_in(relative, name);
      const FileStatus status = place.stat();
      if (status.kind == FileKind::file) {
        if (taken_.contains(path)) continue;
        if (relative.empty() && is_index_of_main(name)) {
          parts_.front().name = name;
          parts_.front().files.push_back({path, status.byte_size});
          continue;
        }
        (is_weights_name(name) ? entries.weights[whole_name(name)] : entries.others)
            .push_back({path, status.byte_size});
        continue;
      }
      const bool is_link = place.stat_entry().kind == FileKind::link;
      if (status.kind == FileKind::folder &&
          !(is_link && (leads_in_a_circle(place) || open_ids_.contains(status.id)))) {
        if (!is_same_file(place, skipped_)) entries.folders.push_back(name);
      } else if (is_link && status.kind == FileKind::missing) {
        add_problem(path, PartRole::companion, ErrorCode::not_found, "it is a link to a file that is missing");
      } else if (is_link && status.kind != FileKind::pipe && status.kind != FileKind::device) {
        add_problem(path, PartRole::companion, ErrorCode::unsupported,
                    "it is a link that loops, or cannot be followed");
      }
    }
    return entries;
  }

  /// A copy of the model, as a training leaves in a subfolder, has the main part's architecture.
  [[nodiscard]] bool is_copy_of_main(const Folder& folder) const {
    const Value* architectures = main_ != nullptr && main_->config ? main_->config->find("architectures") : nullptr;
    if (architectures == nullptr || !folder.has(config_name) || !folder.has_conventional_weights) return false;
    try {
      const Value config = read_json_file(folder.place / config_name, limits_);
      return config.find("architectures") != nullptr && *config.find("architectures") == *architectures;
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
      return false;
    }
  }

  /// Nothing for a folder whose weights are components.
  [[nodiscard]] std::optional<PartRole> role_of_subfolder(const Folder& folder, const std::string& relative) const {
    if (std::find(listed_.begin(), listed_.end(), relative) != listed_.end()) return std::nullopt;
    if (const std::optional<PartRole> role = find_role_of_folder(folder.place.name())) return role;
    return is_copy_of_main(folder) ? std::optional(PartRole::alternative) : std::nullopt;
  }

  /// Adds the part that a subfolder opens as, and returns the name of its weights.
  std::string add_folder_part(const Folder& folder, const std::string& relative, std::optional<PartRole> role,
                              bool is_whole, Entries& entries) {
    Part part{.name = relative, .role = role.value_or(PartRole::component), .is_folder = true, .is_checkpoint = true};
    std::string chosen;
    if (!is_whole) {
      if (entries.weights.empty()) return {};
      part.is_asked_variant = has_variant(folder, model_.options.variant);
      try {
        chosen = whole_name(find_model_entry(folder, part.is_asked_variant ? model_.options.variant : "").name);
      } catch (const Error& error) {
        // Where it is only unclear which is meant, each is a part of its own.
        if (error.code() == ErrorCode::invalid_argument) return {};
      }
      if (is_training_state_name(chosen)) return {};
      if (auto files = entries.weights.extract(chosen)) part.files = std::move(files.mapped());
      if (!role && main_ != nullptr && !chosen.empty() && kind_of_ending(chosen) != kind_of_ending(main_name_) &&
          kind_of_ending(chosen) != NameKind::weights) {
        part.role = PartRole::alternative;
      }
    }
    parts_.push_back(std::move(part));
    return chosen;
  }

  /// Nothing unless the whole folder is one checkpoint.
  [[nodiscard]] static std::optional<SubfolderKinds> find_subfolders(const Folder& folder) {
    try {
      return find_subfolders_of_whole(folder);
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
      // It is one that is incomplete, and opening it says so.
      return SubfolderKinds();
    }
  }

  void add_unfinished_save(const Location& place, const std::string& relative) {
    Part part{.name = relative, .role = PartRole::training_state, .is_folder = true};
    for (const FolderFile& file : list_files_below(place))
      part.files.push_back({path_in(relative, file.name), file.byte_size});
    parts_.push_back(std::move(part));
  }

  void walk(const Folder& folder, const std::string& relative, std::optional<PartRole> role, std::uint64_t depth) {
    check_limit(depth, limits_.max_nesting, "the depth of folders", "max_nesting");
    const FileId id = folder.place.stat().id;
    open_ids_.insert(id);
    Entries entries = sort_entries(folder, relative);
    const std::optional<SubfolderKinds> found = find_subfolders(folder);
    const bool is_whole = found.has_value();
    const std::string chosen =
        relative.empty() ? main_name_ : add_folder_part(folder, relative, role, is_whole, entries);
    // The single files beside a pipeline are the whole of it once more.
    const bool has_only_copies = is_whole || (relative.empty() && folder.has(pipeline_index_name));
    for (auto& [whole, files] : entries.weights) {
      PartRole own = role.value_or(role_of_other_weights(whole, chosen));
      if (own == PartRole::component && has_only_copies) own = PartRole::alternative;
      const auto index =
          std::find_if(files.begin(), files.end(), [](const FolderFile& file) { return is_index_name(file.name); });
      std::string name = (index != files.end() ? *index : files.front()).name;
      if (is_whole) leftovers_.insert(name);
      parts_.push_back({.name = std::move(name), .role = own, .is_checkpoint = true, .files = std::move(files)});
    }
    for (const FolderFile& file : entries.others)
      parts_.push_back({.name = file.name, .role = role.value_or(PartRole::companion), .files = {file}});
    const SubfolderKinds known = found.value_or(SubfolderKinds());
    for (const std::string& name : entries.folders) {
      const std::string path = path_in(relative, name);
      if (const auto kind = known.find(name); kind == known.end()) {
        enter(folder.place / name, path, role, depth);
      } else if (kind->second == SubfolderKind::other_save) {
        enter(folder.place / name, path, PartRole::training_state, depth);
      } else if (kind->second == SubfolderKind::unfinished_save) {
        add_unfinished_save(folder.place / name, path);
      }
    }
    open_ids_.erase(id);
  }

  void enter(const Location& place, const std::string& relative, std::optional<PartRole> role, std::uint64_t depth) {
    Folder folder;
    try {
      folder = list_folder(place);
    } catch (const Error& error) {
      if (error.error_number() != EACCES) throw;
      return add_problem(relative, role.value_or(PartRole::companion), ErrorCode::unsupported, error.detail());
    }
    const auto is_of_a_model = [](const std::string& name) { return name.ends_with(".json") || is_weights_name(name); };
    // A link may lead anywhere, such as to a data set or to someone's home.
    if (place.stat_entry().kind == FileKind::link &&
        std::none_of(folder.names.begin(), folder.names.end(), is_of_a_model)) {
      return add_problem(relative, PartRole::companion, ErrorCode::unsupported,
                         "it is a link to a folder with neither weights nor JSON files, and is not followed");
    }
    walk(folder, relative, role ? role : role_of_subfolder(folder, relative), depth + 1);
  }

  void add_missing_components() {
    for (const std::string& name : listed_) {
      const bool is_there =
          name.empty() || std::any_of(parts_.begin(), parts_.end(), [&](const Part& part) {
            return (part.is_checkpoint || part.problem) && (part.name == name || part.name.starts_with(name + "/"));
          });
      if (!is_there && !is_same_file(model_.place / name, skipped_)) {
        add_problem(printable(name), PartRole::component, ErrorCode::not_found,
                    "the model lists this component, but its weights are missing");
      }
    }
  }

  void open_part(Part& part) const {
    if (const auto known = open_already_.find(part.name); known != open_already_.end())
      part.checkpoint = *known->second;
    LoadOptions options = model_.options;
    options.weights_file.clear();
    options.moved_base.clear();
    if (!part.is_asked_variant) options.variant.clear();
    try {
      if (!part.checkpoint) part.checkpoint = open_folder_part(model_.place / part.name, options);
      std::vector<FolderFile> files = files_of(part.checkpoint->origin);
      const bool has_shards = std::none_of(files.begin(), files.end(),
                                           [](const FolderFile& file) { return whole_name(file.name) == file.name; });
      for (const FolderFile& file : part.files) {
        if (has_shards && is_index_name(file.name)) files.push_back(file);
      }
      part.files = std::move(files);
    } catch (const Error& error) {
      // A read that failed says nothing about the part.
      if (error.code() == ErrorCode::io && error.error_number() != EACCES) throw;
      part.problem = error;
    }
  }

  void open_parts(Opening opening) {
    const auto is_wanted = [&](const Part& part) {
      return part.role == PartRole::component || opening == Opening::all ||
             (part.role == PartRole::training_state && opening == Opening::components_and_training_state);
    };
    const auto is_taken = [&](const Part& part) {
      return !part.files.empty() && std::all_of(part.files.begin(), part.files.end(),
                                                [&](const FolderFile& file) { return taken_.contains(file.name); });
    };
    // Indexes and folders come first, since their shards may have any names.
    for (const bool opens_sets : {true, false}) {
      for (Part& part : parts_) {
        if (part.role == PartRole::main || !part.is_checkpoint || !is_wanted(part) || is_taken(part)) continue;
        if (opens_sets != (part.is_folder || is_index_name(part.name))) continue;
        open_part(part);
        if (!part.checkpoint) continue;
        // The main part's entry may lie in a subfolder.
        if (is_taken(part)) part.checkpoint.reset();
        for (const FolderFile& file : part.files) taken_.insert(file.name);
      }
    }
    std::erase_if(parts_, [&](const Part& part) {
      const bool is_debris = leftovers_.contains(part.name) && part.problem &&
                             (part.is_of_unknown_format() || part.problem->code() == ErrorCode::invalid_argument);
      return part.role != PartRole::main && !part.checkpoint && (is_debris || is_taken(part));
    });
  }

  const ModelFolder& model_;
  const Limits& limits_;
  const Origin* main_;
  const Location& skipped_;
  std::map<std::string, const Checkpoint*> open_already_;
  std::string main_name_;
  std::vector<std::string> listed_;
  std::vector<Part> parts_;
  /// The files of the parts that are open.
  std::set<std::string> taken_;
  /// Files that are named like weights in a folder that is one checkpoint. Its reader accounts for those of its own.
  std::set<std::string> leftovers_;
  /// The folders that the walk is inside of.
  std::set<FileId> open_ids_;
  std::uint64_t entry_count_ = 0;
};

}  // namespace

std::uint64_t Part::byte_size() const {
  std::uint64_t total = 0;
  for (const FolderFile& file : files) total += file.byte_size;
  return total;
}

bool Part::is_of_unknown_format() const {
  if (!problem || !is_checkpoint) return false;
  // Tokenizers and OpenVINO also name their files so.
  const bool may_be_anything = name.ends_with(".bin") && !is_conventional_name(Key(name).filename().string()) &&
                               !is_training_state_name(Key(name).filename().string());
  return problem->code() == ErrorCode::unsupported || (may_be_anything && problem->code() == ErrorCode::corrupt);
}

std::vector<Part> list_parts(const ModelFolder& model, const Origin* main, Opening opening, const Location& skipped) {
  return PartLister(model, main, skipped).run(opening);
}

std::vector<Part> parts_of(const Origin& origin, Opening opening, const Location& skipped) {
  if (!origin.model_folder) return {};
  return list_parts(*origin.model_folder, origin.model_folder->has_main ? &origin : nullptr, opening, skipped);
}

}  // namespace tensorctl
