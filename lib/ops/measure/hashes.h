// What one pass over a tensor's values can tell.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tensorctl/error.h"
#include "tensorctl/statistics.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

struct DigestOptions {
  bool hash = false;
  bool statistics = false;
  unsigned threads = 0;
  /// If set, a tensor that cannot be read is reported here by its position, and its digest means nothing.
  std::function<void(std::size_t, const Error&)> on_error{};
};

struct Digest {
  std::string hash{};
  /// Null where the elements are not numbers that we can decode.
  std::shared_ptr<Statistics> statistics{};
};

/// Tied tensors are read once.
[[nodiscard]] std::vector<Digest> digest_tensors(std::span<const Tensor> tensors, const DigestOptions& options);

/// The content hash of each tensor.
[[nodiscard]] std::vector<std::string> hash_tensors(std::span<const Tensor* const> tensors, unsigned threads);

/// See InspectReport::fingerprint. `digests` are those of the tensors, with their hashes.
[[nodiscard]] std::string fingerprint_of(std::span<const Tensor> tensors, std::span<const Digest> digests);

}  // namespace tensorctl
