// A tensor: a name, a dtype, a shape, and a view of a storage.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tensorctl/dtype.h"
#include "tensorctl/limits.h"
#include "tensorctl/residue.h"
#include "tensorctl/storage.h"

namespace tensorctl {

/// Element counts, slowest dimension first. An empty shape is a scalar.
using Shape = std::vector<std::int64_t>;

/// Both throw Error (corrupt) for a negative dimension or a size beyond 63 bits.
[[nodiscard]] std::uint64_t element_count(std::span<const std::int64_t> shape);
/// Not for strings, whose size depends on their content.
[[nodiscard]] std::uint64_t byte_size(DType dtype, std::span<const std::int64_t> shape);
[[nodiscard]] Shape row_major_strides(std::span<const std::int64_t> shape);

struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
};

/// real = scale * (stored - zero_point), with one pair for the tensor or one for each index along `axis`.
struct Quantization {
  std::vector<double> scales{};
  std::vector<double> zero_points{};
  std::optional<std::uint32_t> axis{};
  /// The source keeps the zero points as floats, even where they are whole. In PyTorch that is a scheme of its own.
  bool has_float_zero_points = false;

  bool operator==(const Quantization&) const = default;
};

/// Says that a tensor is one box of a larger tensor.
struct Placement {
  Shape full_shape{};
  Shape start{};

  bool operator==(const Placement&) const = default;
};

struct Sparse;

/// A named view of a storage. Copies are cheap and share the storage.
struct Tensor {
  std::string name{};
  DType dtype = DType::f32;
  Shape shape{};
  /// Null for a tensor without elements, and for a sparse one. A string tensor covers its whole storage.
  StoragePtr storage{};
  /// Where the first element lies in the storage.
  std::uint64_t byte_offset = 0;
  /// In elements; they may be zero or negative. Empty means row-major.
  Shape strides{};
  /// The stored values still need conjugating or negating.
  bool conjugate = false;
  bool negate = false;
  std::shared_ptr<const Quantization> quantization{};
  std::shared_ptr<const Placement> placement{};
  std::shared_ptr<const Sparse> sparse{};
  /// The name in the source, where it collided with another and `name` had to differ.
  std::optional<std::string> original_name{};
  Residue residue{};

  [[nodiscard]] std::uint64_t element_count() const { return tensorctl::element_count(shape); }
  /// The size of its values when dense and row-major.
  [[nodiscard]] std::uint64_t byte_size() const;
  [[nodiscard]] bool is_contiguous() const;
  /// From the lowest to the highest byte of the storage that the tensor touches.
  [[nodiscard]] ByteRange viewed_range() const;
  /// True if both read the same bytes of one storage in the same way.
  [[nodiscard]] bool is_same_view(const Tensor& other) const;
  /// The same view under another name: a tied weight.
  [[nodiscard]] Tensor tied_as(std::string other_name) const;
};

/// The numbers are those of the file format.
enum class SparseLayout : std::uint8_t { coo = 0, csr = 1, csc = 2, bsr = 3, bsc = 4 };

[[nodiscard]] std::string_view to_string(SparseLayout layout);

/// The parts of a sparse tensor, laid out as in PyTorch. Repeated indices add up.
/// Indexed slices are the COO layout with one sparse dimension.
struct Sparse {
  SparseLayout layout = SparseLayout::coo;
  /// COO: [count, dense...]. Otherwise [batch..., count, dense...], with two block dimensions after `count` in BSR,
  /// BSC.
  Tensor values{};
  /// COO: [sparse dimensions, count]. Otherwise [batch..., count]: the column (CSR) or row (CSC) of each value.
  Tensor indices{};
  /// Not in COO. [batch..., lines + 1]: where the values of each row (CSR) or column (CSC) start.
  std::optional<Tensor> starts{};
  /// The COO indices are known to be sorted and distinct.
  bool coalesced = false;
  /// Indexed slices that came without a dense shape. The tensor's first dimension then just covers the indices.
  bool lacks_dense_shape = false;
  /// Where indexed slices lived, such as "cuda:0". Only a label.
  std::string device{};
};

/// Checks that the tensor is consistent and lies inside its storage. Reads no values.
/// Throws Error: corrupt, limit.
void validate(const Tensor& tensor, const Limits& limits = {});

/// A row-major tensor over all of `storage`. Throws Error (invalid_argument) unless the sizes agree.
[[nodiscard]] Tensor make_tensor(std::string name, DType dtype, Shape shape, StoragePtr storage);

/// A tensor that owns `values`.
template <class T>
[[nodiscard]] Tensor make_tensor(std::string name, Shape shape, std::vector<T> values) {
  return make_tensor(std::move(name), dtype_of<T>(), std::move(shape), make_storage(std::move(values)));
}

/// A tensor over the caller's memory, which must stay valid and unchanged while the tensor is in use.
template <class T>
[[nodiscard]] Tensor borrow_tensor(std::string name, Shape shape, std::span<const T> values) {
  return make_tensor(std::move(name), dtype_of<T>(), std::move(shape), borrow_storage(std::as_bytes(values)));
}

[[nodiscard]] Tensor make_string_tensor(std::string name, Shape shape, std::span<const std::string> values);

}  // namespace tensorctl
