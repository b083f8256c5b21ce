// Gives each job an observer of its own, through which it reports and is cancelled.
#include "pipeline/side_by_side.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <utility>

#include "pipeline/workers.h"
#include "tensorctl/progress.h"

namespace tensorctl {
namespace {

struct EarlierJobFailed : std::exception {};

}  // namespace

bool is_quick_to_read_anywhere(std::span<const ScanItem> items) {
  constexpr std::uint64_t least_bytes = 32 << 20;
  constexpr std::uint64_t probes = 4;
  // Less than one seek of a spinning disk, or one request to a server, for each probe.
  constexpr auto longest_time = std::chrono::milliseconds(6);
  std::uint64_t total = 0;
  for (const ScanItem& item : items) {
    if (item.first.bytes->is_sequential()) return false;
    total += item.first.bytes->size();
  }
  if (total < least_bytes) return false;
  const auto deadline = std::chrono::steady_clock::now() + longest_time;
  std::uint64_t position = 0;
  std::uint64_t next_probe = 0;
  for (const ScanItem& item : items) {
    const Storage& bytes = *item.first.bytes;
    position += bytes.size();
    if (position <= next_probe) continue;
    next_probe = position + total / probes;
    std::array<std::byte, 1> first{};
    try {
      bytes.read(0, first);
    } catch (const Error&) {
      return false;
    }
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

void run_side_by_side(std::size_t jobs, unsigned lanes, unsigned threads, std::uint64_t total_bytes,
                      const std::function<void(std::size_t, unsigned)>& work) {
  const ProgressObserver::Callback* observe = ProgressObserver::current();
  std::mutex mutex;
  Progress all{.total_bytes = total_bytes};
  std::atomic<std::size_t> first_failed = SIZE_MAX;
  if (observe != nullptr) (*observe)(all);
  Workers(lanes).for_each(jobs, [&](std::size_t job) {
    std::uint64_t reported = 0;
    try {
      const ProgressObserver observer([&](const Progress& own) {
        if (first_failed < job) throw EarlierJobFailed();
        if (observe == nullptr || own.done_bytes <= reported) return;
        const std::lock_guard lock(mutex);
        all.done_bytes =
            std::min(total_bytes, all.done_bytes + own.done_bytes - std::exchange(reported, own.done_bytes));
        (*observe)(all);
      });
      work(job, std::max(1U, threads / lanes));
    } catch (...) {
      const std::lock_guard lock(mutex);
      first_failed = std::min<std::size_t>(first_failed, job);
      throw;
    }
  });
}

}  // namespace tensorctl
