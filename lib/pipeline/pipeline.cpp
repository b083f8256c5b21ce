// Hands out steps within a window, so that memory stays bounded.
#include "pipeline/pipeline.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <vector>

#include "os/cpu_quota.h"
#include "os/process.h"
#include "pipeline/workers.h"

namespace tensorctl {
namespace {

// Each thread holds a few MiB of buffers, and memory bandwidth runs out long before this many are busy.
constexpr unsigned most_threads = 32;

unsigned available_cpus() {
  static const unsigned quota = cpu_quota("/").value_or(most_threads);
  return std::min(os::allowed_cpus(), quota);
}

class Pipeline {
 public:
  Pipeline(unsigned threads, const PipelineStages& stages)
      : threads_(threads), stages_(stages), slots_(pipeline_slots(threads)) {}

  void run() {
    Workers(threads_).for_each(threads_, [this](std::size_t /*thread*/) { serve(); });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Slot {
    bool is_worked = false;
    std::exception_ptr failure;
  };

  void serve() {
    for (std::size_t slot = 0; start_job(slot);) {
      if (!slots_[slot].failure) slots_[slot].failure = attempt(stages_.work, slot);
      finish_ready_jobs(slot);
    }
  }

  static std::exception_ptr attempt(const std::function<void(std::size_t)>& stage, std::size_t slot) {
    try {
      stage(slot);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  bool start_job(std::size_t& slot) {
    const std::lock_guard starting(start_mutex_);
    if (is_exhausted_) return false;
    {
      std::unique_lock lock(mutex_);
      slot_freed_.wait(lock, [&] { return failure_ || started_ - finished_ < slots_.size(); });
      if (failure_) return false;
    }
    slot = started_ % slots_.size();
    try {
      is_exhausted_ = !stages_.start(slot);
      if (is_exhausted_) return false;
    } catch (...) {
      slots_[slot].failure = std::current_exception();
      is_exhausted_ = true;
    }
    ++started_;
    return true;
  }

  /// Whoever completes the oldest job also finishes every job that is ready behind it, so no thread waits its turn.
  void finish_ready_jobs(std::size_t worked) {
    std::unique_lock lock(mutex_);
    slots_[worked].is_worked = true;
    if (is_finishing_) return;
    is_finishing_ = true;
    while (!failure_ && slots_[finished_ % slots_.size()].is_worked) {
      const std::size_t slot = finished_ % slots_.size();
      lock.unlock();
      const std::exception_ptr failure = slots_[slot].failure ? slots_[slot].failure : attempt(stages_.finish, slot);
      lock.lock();
      failure_ = failure;
      slots_[slot] = {};
      ++finished_;
      slot_freed_.notify_one();
    }
    is_finishing_ = false;
  }

  unsigned threads_;
  const PipelineStages& stages_;
  std::vector<Slot> slots_;

  std::mutex start_mutex_;
  std::size_t started_ = 0;
  bool is_exhausted_ = false;

  std::mutex mutex_;
  std::condition_variable slot_freed_;
  std::size_t finished_ = 0;
  bool is_finishing_ = false;
  std::exception_ptr failure_;
};

}  // namespace

unsigned thread_count(unsigned requested) {
  return std::clamp(requested != 0 ? requested : available_cpus(), 1U, most_threads);
}

std::size_t pipeline_slots(unsigned threads) { return threads == 1 ? 1 : threads + std::min(threads, 4U); }

void run_pipeline(unsigned threads, const PipelineStages& stages) { Pipeline(threads, stages).run(); }

}  // namespace tensorctl
