// Chooses between a main part and a pipeline of components, and reads the config.
#include "catalog/folder/open_folder.h"

#include <algorithm>
#include <cerrno>

#include "catalog/folder/json_file.h"
#include "catalog/folder/part_names.h"
#include "catalog/folder/parts.h"
#include "catalog/layouts/model_folder.h"
#include "catalog/open.h"
#include "core/fail.h"

namespace tensorctl {
namespace {

/// A config that does not parse must not keep the weights from opening, so it only gets a note.
std::shared_ptr<const Value> find_config(const Location& folder, const Limits& limits,
                                         std::vector<std::string>& notes) {
  if (!(folder / config_name).is_file()) return nullptr;
  try {
    return std::make_shared<const Value>(read_json_file(folder / config_name, limits));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io && error.error_number() != EACCES) throw;
    notes.emplace_back(error.what());
    return nullptr;
  }
}

/// Any folder has subfolders, so they count as one model only where something says so.
bool may_be_only_components(const Folder& folder, const Limits& limits) {
  if (folder.has(pipeline_index_name)) return true;
  if (folder.has(module_list_name)) {
    const std::vector<std::string> listed = find_listed_components(folder, limits);
    return std::find(listed.begin(), listed.end(), "") == listed.end();
  }
  constexpr std::size_t most_tried = 256;
  const auto end = folder.names.begin() + static_cast<std::ptrdiff_t>(std::min(folder.names.size(), most_tried));
  return !folder.has(config_name) && std::any_of(folder.names.begin(), end, [&](const std::string& name) {
    return (folder.place / name / config_name).is_file();
  });
}

/// Nothing where the folder has no component.
std::optional<Checkpoint> open_components(const Location& place, const LoadOptions& options) {
  ModelFolder model{.place = place, .options = options, .has_main = false};
  std::vector<std::string> others;
  bool has_variant = options.variant.empty();
  for (Part& part : list_parts(model, nullptr, Opening::components)) {
    if (part.role != PartRole::component || !part.is_folder) {
      if (part.is_checkpoint) others.push_back(part.name);
      continue;
    }
    if (part.problem) throw std::move(*part.problem);
    if (!part.checkpoint) continue;
    has_variant = has_variant || part.is_asked_variant;
    model.components.push_back({part.name, std::move(*part.checkpoint)});
  }
  if (model.components.empty()) {
    if (others.empty()) return std::nullopt;
    fail(ErrorCode::invalid_argument, "the folder is no model itself, so name a checkpoint in it: {}",
         name_list(others));
  }
  if (!has_variant) fail(ErrorCode::not_found, "no component has the variant {}", quote(options.variant));
  Checkpoint whole;
  for (const Component& component : model.components) add_with_prefix(component, whole);
  whole.origin.format = model.components.front().checkpoint.origin.format;
  whole.origin.limits = options.limits;
  whole.origin.folder = place.label();
  whole.origin.model_folder = std::make_shared<const ModelFolder>(std::move(model));
  return whole;
}

}  // namespace

Checkpoint open_model_folder(const Folder& folder, const LoadOptions& options) {
  const Location& place = folder.place;
  std::vector<std::string> notes;
  const auto config = folder.has(config_name) ? find_config(place, options.limits, notes) : nullptr;
  const std::string named = options.as_first_release ? "" : text_under(config.get(), weights_key);
  FolderEntry entry;
  try {
    entry = in_file(place.label(), [&] { return find_model_entry(folder, options.variant, named); });
  } catch (const Error& error) {
    const bool lacks_main =
        folder.has(pipeline_index_name) || (error.code() == ErrorCode::not_found && !folder.has_weights);
    // While a save is unfinished the main part may only be hidden, and the components may be a mix.
    if (!lacks_main || !may_be_only_components(folder, options.limits) ||
        !place.store()->advice_on_leftovers(place.key()).empty()) {
      throw;
    }
    std::optional<Checkpoint> whole = in_file(place.label(), [&] { return open_components(place, options); });
    if (!whole) throw;
    return std::move(*whole);
  }
  Checkpoint checkpoint = open_file_entry(place.inside(entry.name), options);
  Origin& origin = checkpoint.origin;
  origin.folder = place.label();
  origin.config = config;
  origin.model_folder = std::make_shared<const ModelFolder>(ModelFolder{place, options});
  if (!entry.note.empty()) origin.notes.push_back(entry.note);
  origin.notes.insert(origin.notes.end(), notes.begin(), notes.end());
  return checkpoint;
}

void attach_model_folder(Checkpoint& checkpoint, const Location& named, bool is_folder, const LoadOptions& options) {
  Origin& origin = checkpoint.origin;
  if (!is_folder && origin.folder.empty()) return;
  const Location place = is_folder ? named : named.folder();
  origin.config = find_config(place, options.limits, origin.notes);
  origin.model_folder = std::make_shared<const ModelFolder>(ModelFolder{place, options, is_folder});
}

void add_origin(const Origin& other, Origin& origin) {
  const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
  append(origin.files, other.files);
  append(origin.unread, other.unread);
  append(origin.notes, other.notes);
  append(origin.warnings, other.warnings);
  for (const std::string& global : other.globals) {
    if (std::find(origin.globals.begin(), origin.globals.end(), global) == origin.globals.end())
      origin.globals.push_back(global);
  }
}

void add_with_prefix(const Component& component, Checkpoint& whole) {
  const Origin& own = component.checkpoint.origin;
  for (Tensor tensor : component.checkpoint.tensors()) {
    tensor.name = text("{}.{}", component.name, tensor.name);
    whole.add_with_unique_name(std::move(tensor), no_limits);
  }
  add_origin(own, whole.origin);
  for (const LostTensor& lost : own.lost)
    whole.origin.lost.push_back({text("{}.{}", component.name, lost.name), lost.reason});
}

}  // namespace tensorctl
