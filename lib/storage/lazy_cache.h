// A cache of one value.
#pragma once

#include <memory>
#include <mutex>

namespace tensorctl {

/// Something that is built on first use, shared between threads, and can be dropped again.
template <class T>
class LazyCache {
 public:
  template <class Build>
  [[nodiscard]] std::shared_ptr<const T> get(const Build& build) const {
    const std::lock_guard lock(mutex_);
    if (!value_) value_ = std::make_shared<const T>(build());
    return value_;
  }

  void release() const {
    const std::lock_guard lock(mutex_);
    value_.reset();
  }

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const T> value_;
};

}  // namespace tensorctl
