// What a manager clears from its run: expired steps, damaged ones, and the debris of saves that did not finish.
#pragma once

#include <string>
#include <vector>

#include "io/folder_upkeep.h"
#include "ops/run/managed_steps.h"

namespace tensorctl {

/// Safe beside a writer that is alive. Throws Error: io, as all here do.
void remove_staged_steps(const Location& run, const FolderLock& lock);
/// These two are for the run's one writer.
void abort_step_uploads(const Location& run);
void clear_unfinished_steps(const Location& run, const ManagedSteps& steps);

/// Renames its file or its index, since most of it can still be salvaged. Returns a warning that says so.
[[nodiscard]] std::string set_aside(const Location& run, const ManagedStep& damaged);

/// Removes the manager's own steps that the rules do not keep, except the bases that are still worth keeping.
void remove_expired(const Location& run, const ManagedSteps& steps, const Retention& retention, unsigned threads);

}  // namespace tensorctl
