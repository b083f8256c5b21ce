// Keeps the observer of each thread.
#include "tensorctl/progress.h"

#include <utility>

namespace tensorctl {
namespace {

thread_local const ProgressObserver* innermost_observer = nullptr;

}  // namespace

ProgressObserver::ProgressObserver(Callback callback)
    : callback_(std::move(callback)), outer_(std::exchange(innermost_observer, this)) {}

ProgressObserver::~ProgressObserver() { innermost_observer = outer_; }

const ProgressObserver::Callback* ProgressObserver::current() {
  return innermost_observer != nullptr && innermost_observer->callback_ ? &innermost_observer->callback_ : nullptr;
}

}  // namespace tensorctl
