// Removes checkpoints so that every other one stays readable, wherever the process is stopped.
#pragma once

#include <span>

#include "ops/run/found_steps.h"

namespace tensorctl {

/// First rewrites the incremental files in and around `run` that need one of `doomed`, and then removes those,
/// dependents before their bases. `kept` may lie beyond that search. It adds to the report as it goes, and touches
/// nothing if that is of a dry run. Throws Error.
void remove_steps(const Location& run, std::vector<FoundStep> doomed, std::span<const FoundStep> kept,
                  const PruneOptions& options, PruneReport& report);

}  // namespace tensorctl
