// Gradients that touch only some rows of a tensor.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorctl/rounding_mode.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

/// True for a sparse tensor in the COO layout with one sparse dimension.
[[nodiscard]] bool is_indexed_slices(const Tensor& tensor);

/// Some rows of a large tensor, such as the gradient of an embedding: `dense[indices[i]] += values[i]`.
/// Immutable. Methods that read values throw what reading throws.
class IndexedSlices {
 public:
  /// `indices` is i32 or i64 of shape [n], `values` has the shape [n, ...], and the dense shape is [rows, ...].
  /// Throws Error: invalid_argument.
  IndexedSlices(Tensor indices, Tensor values, std::optional<Shape> dense_shape = std::nullopt,
                std::string device = {});

  /// The rows that hold anything but zero bits, in order.
  [[nodiscard]] static IndexedSlices from_dense(const Tensor& dense, std::string device = {});
  /// The inverse of to_sparse(). Throws Error (invalid_argument) unless is_indexed_slices().
  [[nodiscard]] static IndexedSlices from_sparse(const Tensor& tensor);

  [[nodiscard]] const Tensor& indices() const { return indices_; }
  [[nodiscard]] const Tensor& values() const { return values_; }
  [[nodiscard]] const std::optional<Shape>& dense_shape() const { return dense_shape_; }
  [[nodiscard]] const std::string& device() const { return device_; }
  [[nodiscard]] DType dtype() const { return values_.dtype; }

  /// Throws Error (invalid_argument) for an index that is negative or beyond the dense shape.
  [[nodiscard]] std::vector<std::int64_t> read_indices() const;

  /// Converts numbers to bool (true unless zero), to an integer, float, complex or quantized dtype, or to the shortest
  /// strings that read back the same. Quantized dtypes count as their integers.
  /// Throws Error: lossy (a value out of range, a NaN to an integer, an imaginary part to a real), unsupported.
  [[nodiscard]] IndexedSlices cast(DType dtype, RoundingMode mode = RoundingMode::nearest_even) const;

  /// The same bytes as another dtype. The last dimension grows or shrinks with the size of an element, and is added
  /// where rows are single values. Throws Error (invalid_argument) where it does not divide.
  [[nodiscard]] IndexedSlices bitcast(DType dtype) const;

  /// With ascending, distinct indices. The rows of a repeated index are added in their order.
  [[nodiscard]] IndexedSlices coalesce() const;

  /// Lazy: its rows are made as they are read. Throws Error (invalid_argument) without a dense shape, and as
  /// read_indices() does.
  [[nodiscard]] Tensor to_dense(std::string name = {}) const;

  /// The tensor to put into a checkpoint. A .tckpt file keeps all of it.
  /// Throws Error: invalid_argument as read_indices() does, unsupported (strings and sub-byte dtypes).
  [[nodiscard]] Tensor to_sparse(std::string name) const;

 private:
  Tensor indices_;
  Tensor values_;
  std::optional<Shape> dense_shape_;
  std::string device_;
};

}  // namespace tensorctl
