// A tensor that cannot be read blocks only itself.
#pragma once

#include <string>

#include "tensorctl/checkpoint.h"
#include "tensorctl/error.h"

namespace tensorctl {

/// Such a tensor still gets a row, so that the others stay usable and it is never dropped unasked.
class BlockedTensors {
 public:
  /// `label` is the file to name in errors that name none.
  explicit BlockedTensors(std::string label) : label_(std::move(label)) {}

  /// Gives `described` a storage that throws `cause` when it is read. Rethrows a cause that is no fault of this tensor:
  /// a limit, or a read that failed.
  [[nodiscard]] Tensor block(Tensor described, Error cause);
  /// The same where not even the dtype is known. It is listed as bytes.
  [[nodiscard]] Tensor block_bytes(std::string name, std::uint64_t byte_size, Error cause);

  /// Adds a note on each of the first few.
  void describe(Origin& origin) const;

 private:
  std::string label_;
  std::vector<std::string> notes_;
  std::size_t count_ = 0;
};

}  // namespace tensorctl
