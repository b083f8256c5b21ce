// The folder of a step that many ranks write: telling an unfinished one, and removing only what is ours from it.
#pragma once

#include <cstdint>
#include <vector>

#include "io/location.h"

namespace tensorctl {

enum class StepFolder : std::uint8_t {
  committed,
  /// A manager was writing it or removing it.
  unfinished,
  /// It has the files of ranks, and nothing says why their index is gone.
  without_index,
  /// Empty, set aside, or another program's.
  other,
};

/// Throws Error: io.
[[nodiscard]] StepFolder examine_step_folder(const Location& folder);

/// Makes the folder if need be, and marks it so that it counts as unfinished whenever it has no index. Throws Error:
/// io.
void mark_step_folder(const Location& folder, bool sync);
void unmark_step_folder(const Location& folder);

/// What ranks have written or staged there. It leaves out what may belong to another index in the folder, such as a
/// user's copy or one that was set aside.
[[nodiscard]] std::vector<Location> list_rank_files(const Location& folder);

/// Removes those files of an unfinished folder, then its mark, and then itself unless it holds anything else.
void clear_step_folder(const Location& folder);

}  // namespace tensorctl
