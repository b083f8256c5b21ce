// Keeps the window of each thread.
#include "pipeline/read_window.h"

#include <atomic>
#include <cstring>
#include <utility>

#include "core/checked.h"

namespace tensorctl {
namespace {

// Beyond this, copying twice costs more than a system call.
constexpr std::size_t largest_shared_read = 2 << 10;
constexpr std::size_t window_bytes = 32 << 10;
// The padding that formats put between tensors.
constexpr std::uint64_t largest_skip = 256;

thread_local ReadWindow* current_window = nullptr;

}  // namespace

ReadWindow::ReadWindow() : outer_(std::exchange(current_window, this)) {}

ReadWindow::~ReadWindow() { current_window = outer_; }

std::uint64_t ReadWindow::new_file_id() {
  static std::atomic<std::uint64_t> last_id = 0;
  return ++last_id;
}

bool ReadWindow::read(std::uint64_t file_id, std::uint64_t offset, MutableBytes into, const Fill& fill) {
  if (current_window == nullptr || into.size() > largest_shared_read) return false;
  View& view = current_window->view_of(file_id);
  const auto is_inside = [&] { return fits_within(offset - view.start, into.size(), view.bytes.size()); };
  const bool follows = view.position != 0 && offset - view.position <= largest_skip;
  view.position = offset + into.size();
  if (follows && !is_inside()) {
    const MutableBytes memory = view.memory.resize(window_bytes);
    view.start = offset;
    view.bytes = memory.first(fill(offset, memory));
  }
  if (!is_inside()) return false;
  std::memcpy(into.data(), view.bytes.data() + (offset - view.start), into.size());
  return true;
}

ReadWindow::View& ReadWindow::view_of(std::uint64_t file_id) {
  if (views_[0].file_id != file_id) std::swap(views_[0], views_[1]);
  if (views_[0].file_id != file_id) views_[0] = {.file_id = file_id, .memory = std::move(views_[0].memory)};
  return views_[0];
}

}  // namespace tensorctl
