// Threads that stay for the next job. Unlike Workers, nobody waits for these, and their number follows the callers'.
#include "io/http/per_process.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

namespace tensorctl::http {
namespace {

struct BackgroundThreads {
  [[noreturn]] void serve() {
    for (std::unique_lock lock(mutex);; ++idle) {
      has_work.wait(lock, [&] { return !jobs.empty(); });
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable has_work;
  std::deque<std::function<void()>> jobs;
  /// Those that no job is meant for.
  std::size_t idle = 0;
};

}  // namespace

bool run_in_background(std::function<void()> work) {
  auto& threads = per_process<BackgroundThreads>();
  const std::lock_guard lock(threads.mutex);
  if (threads.idle != 0) {
    --threads.idle;
  } else {
    try {
      std::thread([&threads] { threads.serve(); }).detach();
    } catch (const std::system_error&) {
      return false;
    }
  }
  threads.jobs.push_back(std::move(work));
  threads.has_work.notify_one();
  return true;
}

}  // namespace tensorctl::http
