// Work without the GIL: how it is interrupted, and what becomes of it when the interpreter exits.

#include <atomic>
#include <chrono>
#include <future>
#include <system_error>
#include <thread>

#include "python/bindings/bindings.h"
#include "tensorctl/progress.h"

namespace tensorctl::python {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds time_between_signal_checks{20};
/// Work that is blocked, as on a pipe, never sees that it is cancelled.
constexpr std::chrono::seconds longest_wait_at_exit{2};

/// Reading these takes less time than starting a thread.
constexpr std::uint64_t most_bytes_run_in_place = 4 << 20;

struct Cancelled : std::exception {};

std::atomic<int> running_work = 0;
std::atomic<bool> has_interpreter_ended = false;
std::atomic<std::thread::id> exiting_thread;
std::atomic<std::terminate_handler> earlier_terminate_handler = nullptr;

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { take_gil(); }

  /// True if a signal handler raised. Its exception is then set.
  bool run_signal_handlers() {
    take_gil();
    const bool has_raised = PyErr_CheckSignals() != 0;
    state_ = PyEval_SaveThread();
    return has_raised;
  }

 private:
  void take_gil() const noexcept {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      park_thread();  // See in_python().
    }
  }

  PyThreadState* state_;
};

/// Runs `work` on this thread, and cancels it once `should_stop` says so or the interpreter has ended.
void run_until(const std::function<void()>& work, const std::function<bool()>& should_stop) {
  struct Counted {
    Counted() { ++running_work; }
    Counted(const Counted&) = delete;
    Counted& operator=(const Counted&) = delete;
    ~Counted() { --running_work; }
  } const counted;
  const ProgressObserver observer([&](const Progress& /*progress*/) {
    if (has_interpreter_ended || should_stop()) throw Cancelled();
  });
  if (has_interpreter_ended) throw Cancelled();
  work();
}

/// Python runs signal handlers only on its main thread, so the caller's thread does nothing but look for them.
/// Returns false, with nothing done, where the process may have no further thread.
bool run_beside(const std::function<void()>& work, WithoutGil& caller, std::atomic<bool>& is_interrupted) {
  std::future<void> done;
  try {
    done = std::async(std::launch::async, [&] { run_until(work, [&] { return is_interrupted.load(); }); });
  } catch (const std::system_error&) {
    return false;
  }
  while (!is_interrupted && done.wait_for(time_between_signal_checks) != std::future_status::ready)
    is_interrupted = caller.run_signal_handlers();
  done.get();
  return true;
}

/// Looks for signals between the steps of the work.
void run_in_place(const std::function<void()>& work, WithoutGil& caller, std::atomic<bool>& is_interrupted) {
  const std::thread::id own_thread = std::this_thread::get_id();
  Clock::time_point last_check = Clock::now();
  run_until(work, [&] {
    if (!is_interrupted && std::this_thread::get_id() == own_thread &&
        Clock::now() - last_check >= time_between_signal_checks) {
      is_interrupted = caller.run_signal_handlers();
      last_check = Clock::now();
    }
    return is_interrupted.load();
  });
}

/// Lets the work of daemon threads remove its temporary files, before exit() destroys the statics that it uses.
void cancel_running_work() {
  has_interpreter_ended = true;
  const Clock::time_point deadline = Clock::now() + longest_wait_at_exit;
  while (running_work > 0 && Clock::now() < deadline) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// load() and save() call torch, which takes the GIL back in noexcept functions that in_python() cannot reach.
void park_if_ended_by_interpreter() {
  if (Py_IsInitialized() == 0 && std::this_thread::get_id() != exiting_thread && !std::current_exception())
    park_thread();
  earlier_terminate_handler.load()();
}

void begin_exit() {
  exiting_thread = std::this_thread::get_id();
  if (earlier_terminate_handler == nullptr)
    earlier_terminate_handler = std::set_terminate(park_if_ended_by_interpreter);
}

}  // namespace

void park_thread() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

void prepare_for_exit(nb::module_& module) {
  module.def("begin_exit", begin_exit);
  nb::module_::import_("atexit").attr("register")(module.attr("begin_exit"));
  has_interpreter_ended = false;
  Py_AtExit(cancel_running_work);
  // The threads that did the work are not in the child.
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("after_in_child") =
                                                          nb::cpp_function([] { running_work = 0; }));
}

void run_interruptibly(const std::function<void()>& work, std::uint64_t byte_size) {
  std::atomic<bool> is_interrupted = false;
  try {
    WithoutGil caller;
    if (byte_size <= most_bytes_run_in_place) return run_until(work, [] { return false; });
    if (!run_beside(work, caller, is_interrupted)) run_in_place(work, caller, is_interrupted);
  } catch (const std::exception&) {
    // What the signal handler raised comes before whatever became of the work.
    if (!is_interrupted) throw;
  }
  if (is_interrupted) throw nb::python_error();
}

}  // namespace tensorctl::python
