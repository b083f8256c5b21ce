// Runs work on many threads, and finishes it in order.
#pragma once

#include <cstddef>
#include <functional>

namespace tensorctl {

/// The threads to use when the caller asks for `requested`, where 0 means every CPU that the process may use.
[[nodiscard]] unsigned thread_count(unsigned requested);

/// Each stage gets the number of the slot that holds its job.
struct PipelineStages {
  /// Sets up the next job, or returns false. Called in order, one at a time.
  std::function<bool(std::size_t slot)> start;
  /// Called on many threads at once.
  std::function<void(std::size_t slot)> work;
  /// Called in order, one at a time.
  std::function<void(std::size_t slot)> finish;
};

/// How many jobs can be under way, and so how many slots the caller must have.
[[nodiscard]] std::size_t pipeline_slots(unsigned threads);

/// Runs jobs on `threads` threads, the caller's among them.
/// Rethrows the exception of the earliest job that failed, so errors do not depend on timing.
void run_pipeline(unsigned threads, const PipelineStages& stages);

}  // namespace tensorctl
