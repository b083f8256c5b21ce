#include "tensorctl/load.h"

#include "core/fail.h"
#include "formats/common/diagnose.h"
#include "formats/common/model_folder.h"
#include "formats/common/shard_index.h"
#include "formats/table.h"
#include "io/file_source.h"
#include "io/file_stamp.h"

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

/// A writer removes a set's entry before it touches the parts. If the entry outlasts our opening them, they are its
/// own.
Checkpoint open_entry(const fs::path& path, const LoadOptions& options, bool may_be_index) {
  const std::optional<FileStamp> stamp = find_stamp(path);
  const Input input = open_input(path, options);
  Checkpoint checkpoint = open_recognised(input, may_be_index);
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

Checkpoint load(const fs::path& path, const LoadOptions& options) {
  std::error_code ignored;
  const fs::file_type type = path == standard_stream_path ? fs::file_type::fifo : fs::status(path, ignored).type();
  if (type == fs::file_type::directory || type == fs::file_type::not_found) {
    if (const auto entry = in_file(path.string(), [&] { return find_entry(path); })) {
      return open_entry(*entry, options, false);
    }
  }
  if (type != fs::file_type::directory) return open_entry(path, options, true);

  const FolderEntry entry = in_file(path.string(), [&] { return find_model_entry(path); });
  Checkpoint checkpoint = open_entry(entry.path, options, true);
  checkpoint.origin.folder = path.string();
  if (!entry.note.empty()) checkpoint.origin.notes.push_back(entry.note);
  return checkpoint;
}

Checkpoint load(StoragePtr file, const std::string& label, const LoadOptions& options) {
  return open_recognised(make_input(std::move(file), label, options), false);
}

}  // namespace tensorctl
