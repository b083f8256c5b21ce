// Notices NaNs and infinities in the values that a conversion reads anyway, so that it can warn of them.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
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

  std::unordered_map<const Storage*, std::shared_ptr<Watched>> watched_;
};

}  // namespace tensorctl
