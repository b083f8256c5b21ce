// One long run of bytes that lies in many storages.
#pragma once

#include <string>
#include <vector>

#include "core/storages.h"

namespace tensorctl {

class FlatVector {
 public:
  void append(StoragePtr bytes);
  /// Appends a range, which must be in bounds, of another.
  void append_range(const FlatVector& other, std::uint64_t offset, std::uint64_t byte_size);
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// A storage of its own for all of it, or null if it is empty. `tensor_name` is named in errors.
  [[nodiscard]] StoragePtr joined(const std::string& tensor_name) &&;

 private:
  std::vector<StoragePart> parts_;
  std::uint64_t size_ = 0;
};

}  // namespace tensorctl
