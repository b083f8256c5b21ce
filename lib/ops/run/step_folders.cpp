// Goes by the names in the folder.
#include "ops/run/step_folders.h"

#include <algorithm>

#include "core/fail.h"
#include "io/folder_upkeep.h"
#include "io/read_hints.h"
#include "io/transaction.h"
#include "tensorctl/rank_set.h"

namespace tensorctl {
namespace {

// Unlike the marker of any unfinished set, it says that the files are a manager's to remove.
constexpr std::string_view unfinished_mark = "unfinished-step";

std::vector<std::string> names_in(const Location& folder) {
  try {
    return in_file(folder.label(), [&] { return folder.list(); });
  } catch (const Error& error) {
    if (is_network_error(error) || !folder.is_missing()) throw;
    return {};
  }
}

bool is_other_index(const std::string& name) {
  return name != rank_set::index_name && name != rank_set::marker_name && !is_temporary_name(name) &&
         name.find(rank_set::index_extension) != std::string::npos;
}

}  // namespace

StepFolder examine_step_folder(const Location& folder) {
  const std::vector<std::string> names = names_in(folder);
  const auto has = [&](std::string_view name) { return std::find(names.begin(), names.end(), name) != names.end(); };
  if (has(rank_set::index_name)) return StepFolder::committed;
  if (has(unfinished_mark)) return StepFolder::unfinished;
  if (has(rank_set::marker_name) || std::any_of(names.begin(), names.end(), is_other_index)) return StepFolder::other;
  return std::any_of(names.begin(), names.end(), rank_set::is_rank_file_name) ? StepFolder::without_index
                                                                              : StepFolder::other;
}

void mark_step_folder(const Location& folder, bool sync) {
  create_folders(folder);
  const std::unique_ptr<Transaction> transaction = folder.store()->begin({.overwrite = true, .sync = sync});
  transaction->create(folder.key() / unfinished_mark);
  transaction->commit();
}

void unmark_step_folder(const Location& folder) { folder.store()->remove(folder.key() / unfinished_mark); }

std::vector<Location> list_rank_files(const Location& folder) {
  const std::vector<std::string> names = names_in(folder);
  std::vector<Location> files;
  if (std::any_of(names.begin(), names.end(), is_other_index)) {
    const auto is_copy = [](const std::string& name) { return is_other_index(name) && !name.ends_with(".damaged"); };
    if (std::any_of(names.begin(), names.end(), is_copy) || !(folder / rank_set::index_name).is_file()) return files;
    for (const rank_set::RankFile& file : rank_set::read_index(folder.label()).files)
      files.push_back(folder.inside(file.name));
    return files;
  }
  for (const std::string& name : names) {
    if (rank_set::is_rank_file_name(name) || name == rank_set::marker_name || is_temporary_name(name))
      files.push_back(folder / name);
  }
  return files;
}

void clear_step_folder(const Location& folder) {
  for (const Location& file : list_rank_files(folder)) {
    // A writer on another machine may have been at work after all.
    if (fresh_stat(folder / rank_set::index_name).kind != FileKind::missing) return;
    remove_with_contents(file);
  }
  unmark_step_folder(folder);
  if (!is_remote(folder)) folder.store()->remove(folder.key());
}

}  // namespace tensorctl
