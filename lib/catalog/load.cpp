// From a location to a checkpoint: finds the entry of a folder, probes the formats, and then the layouts.
#include "tensorctl/load.h"

#include <algorithm>

#include "catalog/folder/open_folder.h"
#include "catalog/folder/part_names.h"
#include "catalog/formats.h"
#include "catalog/layouts/layout.h"
#include "catalog/layouts/model_folder.h"
#include "catalog/open.h"
#include "catalog/weights_names.h"
#include "core/fail.h"
#include "formats/kit/diagnose.h"
#include "io/hub/hub_store.h"
#include "io/origin_places.h"
#include "io/read_hints.h"

namespace tensorctl {
namespace {

Checkpoint open_recognised(const Input& input, bool may_be_layout) {
  Checkpoint opened = in_file(input.label, [&] {
    for (const InputFormat* format : all_input_formats()) {
      if (!format->probe(input)) continue;
      Checkpoint checkpoint = format->open(input);
      if (checkpoint.origin.format.empty()) checkpoint.origin.format = format->name;
      return checkpoint;
    }
    for (const Layout* layout : all_layouts()) {
      if (may_be_layout && layout->probe(input))
        return layout->open(input, [](const Input& part) { return open_recognised(part, false); });
    }
    const NameKind by_ending = kind_of_ending(input.label);
    fail_unrecognised(input, by_ending == NameKind::other ? kind_of_name(input.label) : by_ending);
  });
  opened.origin.limits = input.options.limits;
  return opened;
}

/// A part of a file that was cut by bytes is sound, however it looks to a format.
Checkpoint open_unless_cut(const Input& input) {
  try {
    return open_recognised(input, !input.stands_for_folder);
  } catch (const Error& error) {
    const std::string name = input.place.name();
    const std::optional<std::string_view> uncut = find_uncut_name(name);
    if (!uncut || (error.code() != ErrorCode::corrupt && error.code() != ErrorCode::unsupported)) throw;
    in_file(input.label, [&] {
      fail(ErrorCode::unsupported,
           "this is one part of a file that was cut by bytes; join all parts in their order into {} first, as cat does",
           quote(*uncut));
    });
    throw;
  }
}

/// A digest that the store publishes covers the whole file, whatever its format.
void add_digest_checks(Origin& origin) {
  for (SourceFile& file : origin.files) {
    std::function<void()> check_digest = hub::find_digest_check(location_of(file));
    if (!check_digest) continue;
    file.has_checksums = true;
    file.check_remainder = [own = std::move(file.check_remainder), check_digest = std::move(check_digest)] {
      if (own) own();
      check_digest();
    };
  }
}

/// A writer removes a set's entry before it touches the parts. If the entry outlasts our opening them, they are its
/// own.
Checkpoint open_entry(const Location& entry, const LoadOptions& options, const Location& named_folder = {},
                      bool is_folder_part = false) {
  const FileStatus before = entry.stat();
  Input input = open_input(entry, options, &catalog_opener);
  input.stands_for_folder = !named_folder.is_nowhere();
  input.named_folder = named_folder;
  input.is_folder_part = is_folder_part;
  Checkpoint checkpoint = open_unless_cut(input);
  if (checkpoint.origin.files.size() > 1 && before.kind == FileKind::file && fresh_stat(entry) != before) {
    in_file(input.label,
            [] { fail(ErrorCode::io, "its files were replaced while they were being opened; try again"); });
  }
  add_digest_checks(checkpoint.origin);
  return checkpoint;
}

Checkpoint open_place(const Location& place, const LoadOptions& options, bool is_folder_part = false) {
  const FileKind kind = place.is_standard_stream() ? FileKind::pipe : place.stat().kind;
  const Folder folder = kind == FileKind::folder ? list_folder(place) : Folder{place};
  std::optional<Location> entry;
  if (folder.exists || kind == FileKind::missing)
    entry = in_file(place.label(), [&] { return find_whole_entry(folder); });
  if (folder.exists && !entry) return open_model_folder(folder, options);
  Checkpoint checkpoint = entry ? open_entry(*entry, options, place) : open_entry(place, options, {}, is_folder_part);
  attach_model_folder(checkpoint, place, folder.exists, options);
  return checkpoint;
}

}  // namespace

Checkpoint open_file_entry(const Location& entry, const LoadOptions& options) { return open_entry(entry, options); }

Checkpoint open_folder_part(const Location& part, const LoadOptions& options) {
  return part.is_file() ? open_place(part, options, true) : load(part, options);
}

Folder list_folder(const Location& place) {
  Folder folder{.place = place, .exists = true, .names = place.list()};
  for (const std::string& name : folder.names) {
    const std::string whole = whole_name(name);
    const bool is_weights = kind_of_ending(whole) == NameKind::weights;
    folder.has_weights |= is_weights;
    folder.has_conventional_weights |= is_weights && is_conventional_name(whole);
    folder.has_index |= is_index_name(name);
    folder.has_model = folder.has_model || (is_weights_name(name) && !is_training_state_name(name));
  }
  return folder;
}

std::optional<Location> find_whole_entry(const Folder& folder) {
  for (const InputFormat* format : all_input_formats()) {
    if (format->find_entry == nullptr) continue;
    if (std::optional<Location> entry = format->find_entry(folder)) return entry;
  }
  return std::nullopt;
}

std::optional<SubfolderKinds> find_subfolders_of_whole(const Folder& folder) {
  for (const InputFormat* format : all_input_formats()) {
    if (format->find_entry == nullptr || !format->find_entry(folder)) continue;
    return format->sort_subfolders != nullptr ? format->sort_subfolders(folder) : SubfolderKinds();
  }
  return std::nullopt;
}

Checkpoint load(const Location& place, const LoadOptions& options) {
  try {
    return open_place(place, options);
  } catch (const Error& error) {
    const std::string advice =
        error.code() == ErrorCode::not_found ? place.store()->advice_on_leftovers(place.key()) : "";
    if (advice.empty()) throw;
    Error explained(error.code(), text("{}; {}", error.detail(), advice), error.error_number());
    explained.add_file(error.file());
    throw std::move(explained);
  }
}

Checkpoint load(const std::filesystem::path& path, const LoadOptions& options) {
  // To a store the empty key is a folder, but a user has only left a variable unset.
  if (path.empty()) fail(ErrorCode::not_found, "the path is empty");
  return load(locate(path), options);
}

Checkpoint load(StoragePtr file, const std::string& label, const LoadOptions& options) {
  return open_recognised(make_input(std::move(file), label, options, &catalog_opener), true);
}

}  // namespace tensorctl
