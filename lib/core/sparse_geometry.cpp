// Checks the shapes of a sparse tensor's parts for each layout.
#include "core/sparse_geometry.h"

#include <algorithm>

#include "core/checked.h"

namespace tensorctl {
namespace {

using Dimensions = std::span<const std::int64_t>;

bool same(Dimensions left, Dimensions right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end());
}

bool fit_coordinates(const Tensor& tensor, SparseGeometry& geometry) {
  const Sparse& parts = *tensor.sparse;
  const Dimensions indices = parts.indices.shape;
  const Dimensions values = parts.values.shape;
  if (parts.starts || indices.size() != 2 || values.empty() || values[0] != indices[1]) return false;
  geometry.sparse_rank = static_cast<std::size_t>(indices[0]);
  geometry.count = static_cast<std::uint64_t>(indices[1]);
  geometry.dense_elements = element_count(values.subspan(1));
  return geometry.sparse_rank <= tensor.shape.size() &&
         same(values.subspan(1), Dimensions(tensor.shape).subspan(geometry.sparse_rank));
}

bool fit_compressed(const Tensor& tensor, SparseGeometry& geometry) {
  const Sparse& parts = *tensor.sparse;
  const Dimensions shape = tensor.shape;
  const Dimensions indices = parts.indices.shape;
  const Dimensions values = parts.values.shape;
  if (!parts.starts || indices.empty()) return false;
  const Dimensions starts = parts.starts->shape;
  const std::size_t batch_rank = indices.size() - 1;
  const std::size_t block_rank = parts.layout == SparseLayout::bsr || parts.layout == SparseLayout::bsc ? 2 : 0;
  if (shape.size() < batch_rank + 2 || values.size() < indices.size() + block_rank || starts.size() != indices.size()) {
    return false;
  }
  const Dimensions batch = shape.first(batch_rank);
  const Dimensions dense = shape.subspan(batch_rank + 2);
  geometry.batches = element_count(batch);
  geometry.count = static_cast<std::uint64_t>(indices.back());
  geometry.dense_elements = element_count(dense);
  geometry.rows = static_cast<std::uint64_t>(shape[batch_rank]);
  geometry.columns = static_cast<std::uint64_t>(shape[batch_rank + 1]);
  geometry.compresses_rows = parts.layout == SparseLayout::csr || parts.layout == SparseLayout::bsr;
  if (block_rank != 0) {
    geometry.block_rows = static_cast<std::uint64_t>(values[indices.size()]);
    geometry.block_columns = static_cast<std::uint64_t>(values[indices.size() + 1]);
  }
  return geometry.block_rows != 0 && geometry.block_columns != 0 && geometry.rows % geometry.block_rows == 0 &&
         geometry.columns % geometry.block_columns == 0 && same(indices.first(batch_rank), batch) &&
         same(starts.first(batch_rank), batch) && static_cast<std::uint64_t>(starts.back()) == geometry.lines() + 1 &&
         same(values.first(indices.size()), indices) && same(values.subspan(indices.size() + block_rank), dense);
}

}  // namespace

SparseGeometry sparse_geometry(const Tensor& tensor) {
  const Sparse& parts = *tensor.sparse;
  SparseGeometry geometry;
  if (!(parts.layout == SparseLayout::coo ? fit_coordinates(tensor, geometry) : fit_compressed(tensor, geometry))) {
    fail(ErrorCode::corrupt, "sparse indices {} and values {} do not fit the shape {}", shape_text(parts.indices.shape),
         shape_text(parts.values.shape), shape_text(tensor.shape));
  }
  return geometry;
}

}  // namespace tensorctl
