#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

struct InspectOptions {
  /// Read every tensor and hash it. Without this, no weights are read.
  bool hash = false;
  unsigned threads = 0;
};

struct TensorSummary {
  std::string name{};
  DType dtype = DType::f32;
  Shape shape{};
  std::optional<StorageId> storage{};
  /// When dense and row-major.
  std::uint64_t bytes = 0;
  Encoding encoding{};
  std::optional<SparseLayout> sparse{};
  /// The first tensor on the same storage, if that is another one.
  std::optional<std::string> shares{};
  /// True where that tensor is the very same view, so this one adds no bytes.
  bool is_tied = false;
  /// XXH3-128 of content_of() in hexadecimal, which is the same in every format. Empty unless asked for.
  std::string xxh128{};
};

struct GraphSummary {
  /// Of the main graph only.
  std::uint64_t nodes = 0;
  std::map<std::string, std::uint64_t> ops{};
};

struct InspectReport {
  std::string format{};
  std::uint64_t file_count = 0;
  std::uint64_t file_bytes = 0;
  std::vector<TensorSummary> tensors{};
  std::uint64_t storage_count = 0;
  /// Elements, counting tied tensors once.
  std::uint64_t parameters = 0;
  /// Of the tensors, counting shared memory once.
  std::uint64_t bytes = 0;
  std::uint64_t bytes_saved_by_sharing = 0;
  /// Without tensor references.
  Value metadata{};
  std::optional<GraphSummary> graph{};
  std::vector<std::string> globals{};
  std::vector<std::string> notes{};
};

/// Throws what reading throws.
[[nodiscard]] InspectReport inspect(const Checkpoint& checkpoint, const InspectOptions& options = {});

}  // namespace tensorctl
