// The progress bar.
#pragma once

#include <chrono>
#include <string_view>

#include "requests.h"
#include "tensorctl/progress.h"

namespace tensorctl::cli {

/// While it lives, shows how far long work is, if standard error is a terminal. It leaves no trace.
class ProgressBar {
 public:
  ProgressBar(std::string_view verb, const CommonFlags& flags);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// For a process that is about to end. It may be called from any thread.
  static void erase_for_good();

 private:
  using Clock = std::chrono::steady_clock;

  void update(const Progress& progress);

  std::string_view verb_;
  Clock::time_point pass_start_;
  Clock::time_point next_drawing_;
  ProgressObserver observer_;
};

template <class Work>
auto with_progress(std::string_view verb, const CommonFlags& flags, const Work& work) {
  const ProgressBar bar(verb, flags);
  return work();
}

}  // namespace tensorctl::cli
