// Finds who needs the doomed files while no other writer can commit, and looks after those first.
#include "ops/run/removal.h"

#include <algorithm>

#include "catalog/open.h"
#include "core/fail.h"
#include "io/folder_upkeep.h"
#include "native/write/dependents.h"
#include "native/write/standalone.h"

namespace tensorctl {
namespace {

std::vector<Location> find_files_that_need(const Location& run, std::span<const FoundStep> doomed,
                                           std::span<const FoundStep> kept) {
  FileSet doomed_files;
  for (const FoundStep& step : doomed) {
    for (const Location& file : step.files) doomed_files.add(file);
  }
  native::Dependents dependents(catalog_opener);
  dependents.follow_files_near(run);
  for (const FoundStep& step : kept) {
    for (const Location& file : step.files) dependents.follow(file);
  }
  std::vector<Location> needy;
  for (const native::Dependent& dependent : dependents.all()) {
    const std::vector<Location>& needed = dependents.files_of(dependent.base);
    if (!doomed_files.contains(dependent.file) && std::any_of(needed.begin(), needed.end(), [&](const Location& file) {
          return doomed_files.is_reached_by(file);
        }))
      needy.push_back(dependent.file);
  }
  return needy;
}

void make_standalone(const Location& file, const PruneOptions& options) {
  try {
    const FileStatus before = file.stat();
    native::rewrite_standalone(file, native::open_as_base({locate, open_file_entry}, file, {.limits = options.limits}),
                               before, catalog_opener, options.threads);
  } catch (const Error& error) {
    throw Error(error.code(),
                text("nothing was removed, since {} needs an old step and could not be made to stand alone: {}",
                     quote(file.label()), error.what()),
                error.error_number());
  }
}

}  // namespace

void remove_steps(const Location& run, std::vector<FoundStep> doomed, std::span<const FoundStep> kept,
                  const PruneOptions& options, PruneReport& report) {
  if (doomed.empty()) return;
  FolderLock lock(run);
  if (!options.dry_run) lock.take_turn();
  for (const Location& file : find_files_that_need(run, doomed, kept)) {
    if (!options.dry_run) make_standalone(file, options);
    report.made_standalone.push_back(file.label());
  }
  std::stable_sort(doomed.begin(), doomed.end(),
                   [](const FoundStep& left, const FoundStep& right) { return left.bases > right.bases; });
  for (const FoundStep& step : doomed) {
    if (!options.dry_run) {
      for (const Location& file : step.files) remove_with_contents(file);
      if (step.place.is_folder()) remove_with_contents(step.place);
      // After a power cut, a dependent must not come back without its base.
      if (step.bases != 0) run.store()->sync_folder(step.place.folder().key());
    }
    report.removed.push_back(step.place.label());
    report.removed_bytes += step.byte_size;
  }
}

}  // namespace tensorctl
