// Brings tensors into memory that Python may write to. Nothing here needs the GIL.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "io/local/read/file_range.h"
#include "tensorctl/tensor.h"

namespace tensorctl::python {

struct Block {
  MutableBytes bytes{};
  std::shared_ptr<void> owner{};
};

struct Materialized {
  /// One for each distinct storage. None overlaps another, and writing to one never reaches a file.
  std::vector<Block> blocks;
  /// For each tensor: its block, and the offset of its first element there.
  std::vector<std::pair<std::size_t, std::uint64_t>> places;
};

struct MaterializeOptions {
  /// Verified bytes that lie in one of these are not copied: they become pages that are copied when first written.
  std::span<const FileMapping> mappings{};
  /// Nothing will read through the mappings again, so their own pages can be handed out.
  bool is_last_use = false;
  /// See ScanOptions.
  bool confirms_reads = true;
  unsigned threads = 0;
};

/// Reads and verifies the viewed part of each storage. The tensors are dense, and have elements.
[[nodiscard]] Materialized materialize(std::span<const Tensor> tensors, const MaterializeOptions& options);

/// Reads the row-major values of each tensor into its target, which has their size.
void read_all_into(std::span<const Tensor> tensors, std::span<const MutableBytes> targets, unsigned threads);

/// The same tensors, with their ties, on copies of the bytes that saving them would read.
[[nodiscard]] std::vector<Tensor> snapshot(std::vector<Tensor> tensors, unsigned threads);

}  // namespace tensorctl::python
