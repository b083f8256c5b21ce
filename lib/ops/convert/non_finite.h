// Notices NaNs and infinities in the values that a conversion reads anyway, so that it can warn of them.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

class NonFiniteWatch {
 public:
  /// Puts itself between the float tensors of `checkpoint` and their storages. Ties and views stay as they are.
  explicit NonFiniteWatch(Checkpoint& checkpoint);

  /// Call it once the tensors have been read. Bookkeeping, such as a best score that starts at infinity, is not named.
  void warn(const Checkpoint& checkpoint, unsigned threads, std::vector<std::string>& warnings) const;

 private:
  class Watched;

  /// For each tensor. Null where it is not watched. The checkpoint keeps them alive.
  std::vector<const Watched*> watched_;
};

}  // namespace tensorctl
