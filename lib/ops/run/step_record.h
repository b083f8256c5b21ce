// What a manager writes into each of its checkpoints, so that a run needs no file besides them.
#pragma once

#include <optional>

#include "tensorctl/run.h"

namespace tensorctl {

struct StepRecord {
  std::int64_t step = 0;
  /// Counts the saves of the run. A save supersedes the earlier ones of its own and of higher steps.
  std::int64_t sequence = 0;
  Metrics metrics{};
  /// The files and bytes that were written for its chain before it, the base included.
  std::int64_t chain_files = 0;
  std::int64_t chain_bytes = 0;
};

/// As attached metadata, which Python's load() does not mix into the saved object.
void attach_record(const StepRecord& record, Value& metadata);
[[nodiscard]] std::optional<StepRecord> find_record(const Value& metadata);

/// An integer or a float, as a float.
[[nodiscard]] std::optional<double> find_number(const Value* value);
/// Adds the entries of a map that are numbers.
void add_numbers(const Value* map, Metrics& metrics);

}  // namespace tensorctl
