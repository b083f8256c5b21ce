// How the parts of a sparse tensor fit together.
#pragma once

#include <cstdint>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// The sizes of a sparse tensor, worked out from the shapes of its parts.
struct SparseGeometry {
  std::uint64_t batches = 1;
  /// Stored values, or blocks, in each batch.
  std::uint64_t count = 0;
  /// Elements in the trailing dense dimensions.
  std::uint64_t dense_elements = 1;
  /// COO only.
  std::size_t sparse_rank = 0;
  /// The other layouts. Rows and columns count elements, and a block is 1 by 1 in CSR and CSC.
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::uint64_t block_rows = 1;
  std::uint64_t block_columns = 1;
  bool compresses_rows = true;

  [[nodiscard]] std::uint64_t lines() const { return compresses_rows ? rows / block_rows : columns / block_columns; }
};

/// Throws Error (corrupt) where the parts do not fit each other or the tensor's shape.
SparseGeometry sparse_geometry(const Tensor& tensor);

}  // namespace tensorctl
