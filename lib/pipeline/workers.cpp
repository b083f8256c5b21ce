// A queue of jobs, whose indexes the threads take one by one.
#include "pipeline/workers.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "os/process.h"

namespace tensorctl {

class Workers::Team {
 public:
  explicit Team(unsigned size) : size_(size) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    {
      const std::lock_guard lock(mutex_);
      is_ending_ = true;
    }
    has_work_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] bool is_in_this_process() const { return process_ == os::process_id(); }

  void for_each(std::size_t count, const std::function<void(std::size_t)>& work) {
    if (count == 0) return;
    Job job{.work = work, .count = count};
    std::unique_lock lock(mutex_);
    jobs_.push_back(&job);
    grow_to(std::min<std::size_t>(size_, count - 1));
    has_work_.notify_all();
    while (job.next < job.count) work_on(job, lock);
    has_finished_.wait(lock, [&] { return job.running == 0; });
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  struct Job {
    const std::function<void(std::size_t)>& work;
    std::size_t count;
    std::size_t next = 0;
    std::size_t running = 0;
    std::size_t failed_index = 0;
    std::exception_ptr failure{};
  };

  void grow_to(std::size_t size) {
    try {
      while (threads_.size() < size) threads_.emplace_back([this] { serve(); });
    } catch (const std::exception&) {
      // The threads that did start can do all the work.
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      has_work_.wait(lock, [&] { return is_ending_ || !jobs_.empty(); });
      if (is_ending_) return;
      work_on(*jobs_.front(), lock);
    }
  }

  void work_on(Job& job, std::unique_lock<std::mutex>& lock) {
    const std::size_t index = job.next++;
    if (job.next == job.count) std::erase(jobs_, &job);
    ++job.running;
    lock.unlock();
    std::exception_ptr failure;
    try {
      job.work(index);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure && (!job.failure || index < job.failed_index)) {
      job.failure = std::move(failure);
      job.failed_index = index;
      // Every lower index has started already.
      job.next = job.count;
      std::erase(jobs_, &job);
    }
    if (--job.running == 0 && job.next == job.count) has_finished_.notify_all();
  }

  unsigned size_;
  std::int64_t process_ = os::process_id();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_finished_;
  // Those that have an index left to start, the oldest first.
  std::vector<Job*> jobs_;
  std::vector<std::thread> threads_;
  bool is_ending_ = false;
};

Workers::Workers(unsigned threads) {
  if (threads > 1) team_ = std::make_unique<Team>(threads - 1);
}

Workers::~Workers() {
  // After a fork, joining the threads would wait for ever.
  if (!can_help()) std::ignore = team_.release();
}

bool Workers::can_help() const { return team_ && team_->is_in_this_process(); }

void Workers::for_each(std::size_t count, const std::function<void(std::size_t)>& work) const {
  if (can_help()) return team_->for_each(count, work);
  for (std::size_t index = 0; index < count; ++index) work(index);
}

}  // namespace tensorctl
