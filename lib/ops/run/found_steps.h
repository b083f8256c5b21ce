// Finds the checkpoints in the folder of a run, and the step of each, by the conventions of training frameworks.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/location.h"
#include "tensorctl/error.h"
#include "tensorctl/run.h"

namespace tensorctl {

struct FoundStep {
  /// A file, a shard index or a folder.
  Location place;
  std::optional<std::int64_t> step{};
  /// False where the name has no number, or one that might be anything, as in "resnet50.pt".
  bool is_named_by_step = false;
  /// Where the name has one.
  std::optional<std::int64_t> epoch{};
  /// The name without its counters and scores. It tells "step-9-rank-0.pt" from "step-9-rank-1.pt".
  std::string series{};
  /// The checkpoints that the Trainer, or Lightning's callbacks, held to be the best when this one was saved.
  std::set<std::string> names_of_best{};
  Metrics metrics{};
  /// All that belongs to it, the file by which it opens first.
  std::vector<Location> files{};
  std::uint64_t byte_size = 0;
  /// The length of the chain behind it.
  std::size_t bases = 0;
  /// True if a manager has since saved a step that is not above it.
  bool is_superseded = false;
  /// Why it does not open.
  std::optional<Error> problem{};
};

/// The checkpoint of a step: the step itself, or the model that verl trains, in its subfolder.
[[nodiscard]] Location model_of(const Location& step);

/// In the order of their steps. Links are left out. Throws Error: not_found (there are none), invalid_argument, io.
[[nodiscard]] std::vector<FoundStep> find_steps(const Location& run, const LoadOptions& options);

}  // namespace tensorctl
