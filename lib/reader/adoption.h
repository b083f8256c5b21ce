// Takes over memory that a runtime has allocated.
#pragma once

#include <utility>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tensorctl::embedded {

/// Releases an output when it is destroyed.
class Adoption {
 public:
  Adoption(void (*release)(void*), void* context) : release_(release), context_(context) {}
  Adoption(Adoption&& other) noexcept : release_(std::exchange(other.release_, nullptr)), context_(other.context_) {}
  Adoption& operator=(Adoption&&) = delete;
  ~Adoption() {
    if (release_ != nullptr) release_(context_);
  }

  /// Something else releases the output from now on.
  void pass_on() { release_ = nullptr; }

 private:
  void (*release_)(void*);
  void* context_;
};

/// Both throw Error (invalid_argument) for null.
[[nodiscard]] Adoption adoption_of(DLManagedTensor* output);
[[nodiscard]] Adoption adoption_of(DLManagedTensorVersioned* output);

}  // namespace tensorctl::embedded
