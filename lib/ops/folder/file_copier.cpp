// Compares each file with what the output has under its name, and decides which stays.
#include "ops/folder/file_copier.h"

#include "catalog/folder/json_file.h"
#include "core/fail.h"
#include "core/storages.h"
#include "formats/kit/same_bytes.h"
#include "io/file_set.h"
#include "io/local/write/private_copy.h"
#include "ops/folder/config_edits.h"
#include "pipeline/scan.h"

namespace tensorctl {
namespace {

bool is_taken(const Location& target) { return target.stat_entry().kind != FileKind::missing; }

bool holds(const Location& target, const Storage& content) {
  const FileStatus status = target.stat();
  return status.kind == FileKind::file && status.byte_size == content.size() &&
         hold_same_bytes(*target.open(), content);
}

}  // namespace

void create_folders(const Location& folder, Transaction& transaction) {
  if (folder.key().empty() || !folder.is_missing()) return;
  if (folder.key().has_relative_path()) create_folders(folder.folder(), transaction);
  if (!folder.name().empty()) transaction.create_folder(folder.key());
}

void FileCopier::stage(const std::string& name, const StoragePtr& content) {
  const Location target = to_ / name;
  create_folders(target.folder(), transaction_);
  Sink& sink = transaction_.create(target.key());
  restrict_access_like(from_ / name, sink);
  sink.reserve(content->size());
  const ScanItem item{.first = {content}};
  scan({&item, 1}, {.threads = content->size() > chunk_bytes ? options_.save.threads : 1},
       [&](const Piece& piece) { sink.write(piece.first); });
  report_.copied.push_back(name);
  if (!options_.check || options_.dry_run) return;
  const std::optional<Location> staged = transaction_.preview();
  if (!staged || !holds(*staged, *content))
    in_file(target.label(),
            [] { fail(ErrorCode::io, "the check failed, so nothing was replaced: the copy does not read back"); });
}

void FileCopier::settle(const std::string& name, const StoragePtr& content, bool may_replace) {
  const Location target = to_ / name;
  if (is_taken(target) && holds(target, *content)) return;
  if (!is_taken(target) || ((may_replace || options_.replace_companions) && options_.save.overwrite))
    return stage(name, content);
  report_.losses.push_back(
      {LossKind::files,
       text("kept the existing {}, which differs from the one that belongs to these weights", quote(target.label()))});
}

void FileCopier::copy_companion(const std::string& name) {
  if (!is_same_file(from_ / name, to_ / name)) settle(name, (from_ / name).open(), false);
}

void FileCopier::copy_new_companion(const std::string& name, const Location& source) {
  settle(name, source.open(), (from_ / name).is_file() && holds(to_ / name, *(from_ / name).open()));
}

void FileCopier::write_config(const std::string& name, const Value& edited) {
  const Location target = to_ / name;
  const Value original = read_json_file(from_ / name, {});
  bool is_earlier_output = false;
  try {
    if (target.is_file()) {
      const Value existing = read_json_file(target, {});
      if (existing == edited) return;
      is_earlier_output = differ_only_in_dtype(existing, original) || differ_only_in_dtype(existing, edited);
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io) throw;
  }
  settle(name, edited == original ? (from_ / name).open() : storage_of(json_file_text(edited)), is_earlier_output);
}

void FileCopier::copy_weights(const std::string& name) {
  const Location target = to_ / name;
  if (is_same_file(from_ / name, target)) return;
  const StoragePtr content = (from_ / name).open();
  if (!holds(target, *content)) stage(name, content);
}

void FileCopier::copy_as_entry(const std::string& name) {
  const StoragePtr content = (from_ / name).open();
  if (options_.save.overwrite && holds(to_ / name, *content)) return stage(name, content);
  settle(name, content, false);
}

}  // namespace tensorctl
