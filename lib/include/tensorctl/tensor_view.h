// Typed access to values in memory.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tensorctl/storage.h"

namespace tensorctl {

/// Borrows row-major values, aligned for their dtype.
struct TensorView {
  DType dtype = DType::f32;
  std::span<const std::int64_t> shape{};
  Bytes bytes{};

  /// Throws Error (invalid_argument) unless T matches the dtype.
  template <class T>
  [[nodiscard]] std::span<const T> values() const {
    require(dtype_of<T>());
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  /// The elements of a string tensor, pointing into `bytes`. Throws Error: invalid_argument, corrupt.
  [[nodiscard]] std::vector<std::string_view> strings() const;
  /// Throws Error (invalid_argument) unless the dtype is this one.
  void require(DType expected) const;
};

/// The same, for values that may be written.
struct MutableTensorView {
  DType dtype = DType::f32;
  std::span<const std::int64_t> shape{};
  MutableBytes bytes{};

  [[nodiscard]] TensorView view() const { return {dtype, shape, bytes}; }

  /// Throws Error (invalid_argument) unless T matches the dtype.
  template <class T>
  [[nodiscard]] std::span<T> values() const {
    view().require(dtype_of<T>());
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

}  // namespace tensorctl
