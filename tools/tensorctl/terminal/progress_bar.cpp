// Draws the bar once work has taken a moment, and erases it.
#include "terminal/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>

#include "tensorctl/text.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

constexpr std::chrono::milliseconds first_drawing_after(250);
constexpr std::chrono::milliseconds between_drawings(100);
constexpr std::size_t bar_cells = 20;

std::atomic<bool> is_drawn = false;
std::atomic<bool> is_retired = false;

void replace_line(const std::string& line) { std::fputs(("\r" + line + "\x1b[K").c_str(), stderr); }

void erase_bar() {
  if (is_drawn.exchange(false)) replace_line("");
}

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col : 80;
}

std::string time_left_text(double seconds) {
  const auto whole = static_cast<std::uint64_t>(std::min(std::ceil(seconds), 1e9));
  if (whole < 100) return std::to_string(whole) + " s";
  return whole < 6000 ? std::to_string((whole + 30) / 60) + " min" : std::to_string((whole + 1800) / 3600) + " h";
}

}  // namespace

ProgressBar::ProgressBar(std::string_view verb, const CommonFlags& flags)
    : verb_(verb),
      next_drawing_(Clock::now() + first_drawing_after),
      observer_(flags.quiet || !is_capable_terminal(STDERR_FILENO)
                    ? ProgressObserver::Callback()
                    : [this](const Progress& progress) { update(progress); }) {}

ProgressBar::~ProgressBar() { erase_bar(); }

void ProgressBar::erase_for_good() {
  is_retired = true;
  erase_bar();
}

void ProgressBar::update(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (progress.done_bytes == 0) pass_start_ = now;
  if (now < next_drawing_ || now <= pass_start_ || is_retired) return;
  next_drawing_ = now + between_drawings;

  const auto done = static_cast<double>(progress.done_bytes);
  const auto total = static_cast<double>(progress.total_bytes);
  const double rate = done / std::chrono::duration<double>(now - pass_start_).count();
  const std::size_t filled = std::min(static_cast<std::size_t>(done / total * bar_cells), bar_cells);
  const std::string bar = " [" + std::string(filled, '=') + std::string(bar_cells - filled, ' ') + "]";
  const std::string figures = " " + percent_text(progress.done_bytes, progress.total_bytes) + " of " +
                              size_text(progress.total_bytes) + "  " + size_text(static_cast<std::uint64_t>(rate)) +
                              "/s  " + time_left_text((total - done) / rate) + " left";
  // A line that wraps could not be drawn over.
  const std::size_t room = terminal_columns() - 1;
  const bool fits = verb_.size() + bar.size() + figures.size() <= room;
  is_drawn = true;
  replace_line((std::string(verb_) + (fits ? bar : "") + figures).substr(0, room));
}

}  // namespace tensorctl::cli
