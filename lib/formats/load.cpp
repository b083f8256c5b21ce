#include "tensorctl/load.h"

#include "core/fail.h"
#include "formats/common/diagnose.h"
#include "formats/common/model_folder.h"
#include "formats/common/shard_index.h"
#include "formats/table.h"
#include "io/file_source.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

Checkpoint open_recognised(const Input& input, bool may_be_index) {
  return in_file(input.label, [&] {
    for (const InputFormat* format : all_input_formats()) {
      if (!format->probe(input)) continue;
      Checkpoint checkpoint = format->open(input);
      if (checkpoint.origin.format.empty()) checkpoint.origin.format = format->name;
      return checkpoint;
    }
    if (!may_be_index || !looks_like_shard_index(input)) fail_unrecognised(input);
    return open_shards(input, [](const Input& shard) { return open_recognised(shard, false); });
  });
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
      return open_recognised(open_input(*entry, options), false);
    }
  }
  if (type != fs::file_type::directory) return open_recognised(open_input(path, options), true);

  const FolderEntry entry = in_file(path.string(), [&] { return find_model_entry(path); });
  Checkpoint checkpoint = open_recognised(open_input(entry.path, options), true);
  checkpoint.origin.folder = path.string();
  if (!entry.note.empty()) checkpoint.origin.notes.push_back(entry.note);
  return checkpoint;
}

Checkpoint load(StoragePtr file, const std::string& label, const LoadOptions& options) {
  return open_recognised(make_input(std::move(file), label, options), false);
}

}  // namespace tensorctl
