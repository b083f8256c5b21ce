// Works out the current chain from the files in the folder, so that a restart loses nothing.
#include "tensorctl/chained_folder.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "catalog/open.h"
#include "core/fail.h"
#include "io/folder_upkeep.h"
#include "io/read_hints.h"
#include "native/write/dependents.h"
#include "ops/run/managed_steps.h"
#include "ops/run/removal.h"
#include "tensorctl/writer.h"

namespace tensorctl {
namespace {

std::string chain_base_name(std::uint64_t number) { return text("chain-{}.tcbase", number); }

std::map<std::uint64_t, Location> find_chain_bases(const Location& folder) {
  std::map<std::uint64_t, Location> bases;
  for (const std::string& name : in_file(folder.label(), [&] { return folder.list(); })) {
    std::uint64_t number = 0;
    std::from_chars(name.data() + std::min(name.size(), name.find('-') + 1), name.data() + name.size(), number);
    if (name == chain_base_name(number)) bases.emplace(number, folder / name);
  }
  return bases;
}

bool is_worth_continuing(const Location& base) {
  native::Dependents dependents(catalog_opener);
  for (const std::string& name : base.folder().list()) dependents.follow(base.beside(name));
  std::optional<FileStatus> newest;
  for (const native::Dependent& dependent : dependents.all()) {
    const FileStatus status = dependent.file.stat();
    if (is_same_file(dependent.base, base) && (!newest || status.time_written > newest->time_written)) newest = status;
  }
  return newest && newest->byte_size <= base.stat().byte_size / 2;
}

void remove_unneeded_bases(const Location& folder) {
  std::vector<Location> bases;
  for (auto& entry : find_chain_bases(folder)) bases.push_back(std::move(entry.second));
  if (bases.empty()) return;
  FolderLock lock(folder);
  lock.take_turn();
  // After a power cut, a checkpoint that was removed must not come back without its base.
  folder.store()->sync_folder(folder.key());
  for (const Location& base : native::find_unneeded(folder, std::move(bases), catalog_opener))
    folder.store()->remove(base.key());
}

SaveReport save_with_base(const Checkpoint& state, const Location& file, const Location& base, SaveOptions options) {
  options.base = base.is_nowhere() ? "" : base.label();
  return save(state, file.label(), options);
}

SaveReport continue_or_start_chain(const Checkpoint& state, const Location& file, const SaveOptions& options) {
  const std::map<std::uint64_t, Location> bases = find_chain_bases(file.folder());
  std::vector<std::string> warnings;
  if (!bases.empty() && is_worth_continuing(bases.rbegin()->second)) {
    const Location& base = bases.rbegin()->second;
    try {
      return save_with_base(state, file, base, options);
    } catch (const Error& error) {
      if (!is_damage(error) || error.file() != base.label()) throw;
      warnings.push_back(text("the checkpoints that are stored against this base may be damaged: {}", error.what()));
    }
  }
  const Location base = file.beside(chain_base_name(bases.empty() ? 1 : bases.rbegin()->first + 1));
  const std::uint64_t base_bytes = save_with_base(state, base, {}, options).file_bytes;
  SaveReport report = save_with_base(state, file, base, options);
  report.file_bytes += base_bytes;
  report.warnings.insert(report.warnings.end(), warnings.begin(), warnings.end());
  return report;
}

}  // namespace

SaveReport save_in_chain(const Checkpoint& state, const std::filesystem::path& file, const SaveOptions& options) {
  const Location place = locate(file);
  create_folders(place.folder());
  SaveReport report = continue_or_start_chain(state, place, options);
  try {
    remove_unneeded_bases(place.folder());
  } catch (const Error& error) {
    report.warnings.push_back(text("the checkpoint is saved, but old bases are still there: {}", error.what()));
  }
  return report;
}

void remove_checkpoint(const std::filesystem::path& file, unsigned threads) {
  const Location place = locate(file);
  const FileKind kind = place.stat_entry().kind;
  if (kind == FileKind::missing) return;
  if (kind == FileKind::folder) in_file(place.label(), [] { fail(ErrorCode::invalid_argument, "this is a folder"); });
  PruneReport report;
  if (kind == FileKind::link && place.is_folder()) return place.store()->remove(place.key());
  remove_steps(place.folder(), {{.place = place, .files = {place}}}, {}, {.threads = threads}, report);
  remove_unneeded_bases(place.folder());
}

}  // namespace tensorctl
