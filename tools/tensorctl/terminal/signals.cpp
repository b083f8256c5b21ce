// A thread waits for the signal, since a handler could do little.
#include "terminal/signals.h"

#include <csignal>
#include <system_error>
#include <thread>

#include "tensorctl/outputs.h"
#include "terminal/progress_bar.h"

namespace tensorctl::cli {
namespace {

void await_signal(sigset_t signals) {
  int number = 0;
  if (::sigwait(&signals, &number) != 0) return;
  abandon_outputs();
  ProgressBar::erase_for_good();
  // Dying of the signal itself tells the shell to stop a loop that runs us.
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(number);
}

}  // namespace

void clean_up_on_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup, for one, a signal is meant to stay ignored.
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    std::thread(await_signal, signals).detach();
  } catch (const std::system_error&) {
    ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  }
}

}  // namespace tensorctl::cli
