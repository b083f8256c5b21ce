#include "tensorctl/load.h"

#include "catalog/layouts/model_folder.h"
#include "catalog/layouts/shard_index.h"
#include "catalog/table.h"
#include "core/fail.h"
#include "formats/kit/diagnose.h"
#include "formats/kit/file_names.h"
#include "io/local/read/file_source.h"
#include "io/local/write/folder_claim.h"
#include "os/file_stamp.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

Checkpoint open_recognised(const Input& input, bool may_be_index) {
  Checkpoint opened = in_file(input.label, [&] {
    for (const InputFormat* format : all_input_formats()) {
      if (!format->probe(input)) continue;
      Checkpoint checkpoint = format->open(input);
      if (checkpoint.origin.format.empty()) checkpoint.origin.format = format->name;
      return checkpoint;
    }
    if (!may_be_index || !looks_like_shard_index(input)) fail_unrecognised(input);
    return open_shards(input, [](const Input& shard) { return open_recognised(shard, false); });
  });
  opened.origin.limits = input.options.limits;
  return opened;
}

/// A part of a file that was cut by bytes is sound, however it looks to a format.
Checkpoint open_unless_cut(const Input& input, bool may_be_index) {
  try {
    return open_recognised(input, may_be_index);
  } catch (const Error& error) {
    const std::string name = input.path.filename().string();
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

struct EntryRole {
  bool may_be_index = false;
  bool stands_for_folder = false;
};

/// A writer removes a set's entry before it touches the parts. If the entry outlasts our opening them, they are its
/// own.
Checkpoint open_entry(const fs::path& path, const LoadOptions& options, EntryRole role) {
  const std::optional<FileStamp> stamp = find_stamp(path);
  Input input = open_input(path, options);
  input.stands_for_folder = role.stands_for_folder;
  Checkpoint checkpoint = open_unless_cut(input, role.may_be_index);
  if (checkpoint.origin.files.size() > 1 && find_stamp(path) != stamp) {
    in_file(input.label,
            [] { fail(ErrorCode::io, "its files were replaced while they were being opened; try again"); });
  }
  return checkpoint;
}

std::optional<fs::path> find_entry(const fs::path& path) {
  for (const InputFormat* format : all_input_formats()) {
    if (format->find_entry == nullptr) continue;
    if (std::optional<fs::path> entry = format->find_entry(path)) return entry;
  }
  return std::nullopt;
}

}  // namespace

Input open_input(const fs::path& path, const LoadOptions& options) {
  Input input = make_input(open_file(path, options.map), input_label(path), options);
  if (path != standard_stream_path) input.path = path;
  return input;
}

Checkpoint load(const fs::path& path, const LoadOptions& options) try {
  std::error_code ignored;
  const fs::file_type type = path == standard_stream_path ? fs::file_type::fifo : fs::status(path, ignored).type();
  if (type == fs::file_type::directory || type == fs::file_type::not_found) {
    if (const auto entry = in_file(path.string(), [&] { return find_entry(path); })) {
      return open_entry(*entry, options, {.stands_for_folder = true});
    }
  }
  if (type != fs::file_type::directory) return open_entry(path, options, {.may_be_index = true});

  const FolderEntry entry = in_file(path.string(), [&] { return find_model_entry(path); });
  Checkpoint checkpoint = open_entry(entry.path, options, {.may_be_index = true});
  checkpoint.origin.folder = path.string();
  if (!entry.note.empty()) checkpoint.origin.notes.push_back(entry.note);
  return checkpoint;
} catch (const Error& error) {
  throw with_unfinished_save(error, path);
}

Checkpoint load(StoragePtr file, const std::string& label, const LoadOptions& options) {
  return open_recognised(make_input(std::move(file), label, options), false);
}

}  // namespace tensorctl
