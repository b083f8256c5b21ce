// What a scheme is written with: it gathers the tensors of a layer, checks them, and describes them as grids.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "storage/computed/scaled_matrix.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::quantized {

/// One weight, and the tensors that stand for it.
struct Layer {
  std::string name{};
  Shape shape{};
  /// As QuantizedGroup::codes.
  std::string codes{};
  /// The first has the codes.
  std::vector<const Tensor*> parts{};
  /// Row-major, in any dtype that passes is_cast_target().
  std::function<StoragePtr(DType)> values{};
};

/// The size of the blocks that share a scale. 0 means the whole side.
struct Blocks {
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
};

/// Collects the parts of the layer whose codes are one tensor. All of it throws Error (corrupt) for a part that is
/// missing or does not fit.
class LayerParts {
 public:
  /// The names of the other parts start with `stem`.
  LayerParts(const Checkpoint& checkpoint, const Tensor& codes, std::string stem);

  /// Both count the tensor as a part.
  const Tensor* find(std::string_view ending);
  const Tensor& need(std::string_view ending);
  /// The one value of a part, as f32.
  [[nodiscard]] StoragePtr need_number(std::string_view ending);

  /// The layer is named `stem` + "weight".
  [[nodiscard]] Layer finish(Shape shape, std::string codes, ScaledMatrix matrix);

 private:
  const Checkpoint& checkpoint_;
  std::string stem_;
  std::vector<const Tensor*> parts_;
};

/// The name without `leaf`, if that is its last step: "a.b." for "a.b.weight".
[[nodiscard]] std::optional<std::string> stem_of(const Tensor& tensor, std::string_view leaf);
[[nodiscard]] bool is_fp8(DType dtype);

void expect_dtype(const Tensor& part, std::initializer_list<DType> dtypes);
void expect_shape(const Tensor& part, const Shape& shape);
/// Two or more dimensions, none of them empty. With `is_stack` false, exactly two.
void expect_matrix(const Tensor& part, bool is_stack);

/// The elements of a tensor, whose last dimension is the columns.
[[nodiscard]] Grid element_grid(const Tensor& part);
/// The same for scales, which are floats, or e8m0 under the label u8.
[[nodiscard]] Grid scale_grid(const Tensor& part);
/// Each row of the tensor is a bit stream of `columns` fields.
[[nodiscard]] Grid field_grid(const Tensor& part, std::uint64_t columns, unsigned bits, int offset = 0);
/// Each byte is two fp4 values, the low half first.
[[nodiscard]] Grid fp4_grid(const Tensor& part);
/// Each column of a matrix of 32-bit words is a bit stream.
[[nodiscard]] Grid column_grid(const Tensor& part, GridPacking packing, unsigned bits, int offset = 0);
/// A lazy row-major copy of a matrix with its two dimensions swapped. It keeps the name.
[[nodiscard]] Tensor swapped(const Tensor& matrix);

/// A weight of `shape`, perhaps a stack of matrices, with one of `scales` for each block.
[[nodiscard]] ScaledMatrix with_scales(const Shape& shape, Grid codes, const Tensor& scales, Blocks blocks);
/// " by tensor", " by channel", " in groups of 128" or " in blocks of 128x128"
[[nodiscard]] std::string blocks_text(Blocks blocks);

}  // namespace tensorctl::quantized
