// Runs several scans at once, for work whose ordered part would keep one thread busy and the others idle.
#pragma once

#include <functional>
#include <span>

#include "pipeline/scan.h"

namespace tensorctl {

/// True if there is much to read, and jumping about in it is cheap, as in the page cache or on an SSD. It times a few
/// small reads to find out.
[[nodiscard]] bool is_quick_to_read_anywhere(std::span<const ScanItem> items);

/// Calls `work(job, its threads)` for each job, `lanes` of them at a time. The caller's ProgressObserver sees their
/// scans as one pass of `total_bytes`. Rethrows the exception of the first job that failed, after cancelling those
/// behind it.
void run_side_by_side(std::size_t jobs, unsigned lanes, unsigned threads, std::uint64_t total_bytes,
                      const std::function<void(std::size_t, unsigned)>& work);

}  // namespace tensorctl
