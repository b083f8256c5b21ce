// Lays factors out as the weight is stored, whether it is linear, transposed, a convolution or an embedding.
#include "ops/lora/pending_weight.h"

#include <algorithm>

#include "core/fail.h"
#include "numeric/numbers.h"
#include "storage/computed/held.h"
#include "tensorctl/content.h"

namespace tensorctl::lora {
namespace {

/// The values after the first dimension.
std::uint64_t row_length(const Shape& shape) { return shape.empty() ? 1 : element_count(std::span(shape).subspan(1)); }

StoragePtr f32_values(const Tensor& tensor) { return content_of(cast(tensor, DType::f32)); }

StoragePtr transposed_f32_values(const Tensor& matrix) {
  const Shape shape{matrix.shape[1], matrix.shape[0]};
  return held_if_small(content_of({.shape = shape, .storage = f32_values(matrix), .strides = {1, shape[0]}}));
}

}  // namespace

void PendingWeight::require_floats() const {
  if (!is_cast_target(exact_.dtype) || exact_.element_count() == 0) {
    fail(ErrorCode::unsupported, "an update cannot be added to {} {}", to_string(exact_.dtype),
         shape_text(exact_.shape));
  }
}

void PendingWeight::replace(const Tensor& values, bool may_change_rows) {
  const Shape& shape = values.shape;
  const bool has_other_rows = !shape.empty() && shape.size() == exact_.shape.size() &&
                              std::equal(shape.begin() + 1, shape.end(), exact_.shape.begin() + 1);
  if (shape != exact_.shape && !(has_other_rows && may_change_rows && updates_.empty())) {
    fail(ErrorCode::invalid_argument, "the adapter has it with the shape {}, but {} has {}", shape_text(shape),
         updates_.empty() ? "the base" : "an earlier adapter", shape_text(exact_.shape));
  }
  if (values.dtype != exact_.dtype && !(is_cast_target(values.dtype) && is_cast_target(exact_.dtype))) {
    fail(ErrorCode::invalid_argument, "the adapter has it as {}, but the base as {}", to_string(values.dtype),
         to_string(exact_.dtype));
  }
  exact_ = values;
}

bool PendingWeight::is_transposed_for(const Factors& factors, bool may_be_transposed) const {
  const Shape& shape = exact_.shape;
  const Shape& down = factors.down->shape;
  const std::int64_t outputs = factors.up->shape[0];
  const auto inputs = static_cast<std::int64_t>(row_length(down));
  // Between convolutions the kernels must agree too. One of size 1 is the same as a linear layer.
  const bool fits_as_it_is =
      !factors.is_embedding && shape.size() >= 2 && shape[0] == outputs && shape[1] == down[1] &&
      row_length(shape) == row_length(down) &&
      (shape.size() != down.size() || std::equal(down.begin() + 1, down.end(), shape.begin() + 1));
  const bool fits_transposed = (factors.is_embedding || may_be_transposed) && shape == Shape{inputs, outputs};
  if (fits_as_it_is || fits_transposed) return fits_transposed;
  Shape update = down;
  update[0] = outputs;
  if (factors.is_embedding) update = {inputs, outputs};
  fail(ErrorCode::invalid_argument,
       "the adapter is for another model: its update has the shape {}, but the base has {}", shape_text(update),
       shape_text(shape));
}

void PendingWeight::add_product(const Factors& factors, double strength, bool may_be_transposed) {
  const bool is_transposed = is_transposed_for(factors, may_be_transposed);
  require_floats();
  LowRankUpdate update{.left = is_transposed ? transposed_f32_values(*factors.down) : f32_values(*factors.up),
                       .right = is_transposed ? transposed_f32_values(*factors.up) : f32_values(*factors.down),
                       .rank = rank_of(factors),
                       .scale = factors.scale,
                       .strength = strength,
                       .has_column_magnitudes = is_transposed};
  if (const Tensor* magnitudes = factors.magnitudes) {
    if (magnitudes->element_count() != static_cast<std::uint64_t>(factors.up->shape[0])) {
      fail(ErrorCode::corrupt, "{} has the shape {}, but the module has {} outputs", quote(magnitudes->name),
           shape_text(magnitudes->shape), factors.up->shape[0]);
    }
    update.magnitudes = f32_values(*magnitudes);
  }
  // Skipped rather than multiplied, since zero times an infinity is NaN.
  if (strength != 0) updates_.emplace_back(std::move(update));
}

void PendingWeight::add_bias(const Factors& factors, double strength) {
  require_floats();
  if (exact_.shape.size() != 1 || factors.bias->shape != exact_.shape) {
    fail(ErrorCode::invalid_argument, "the adapter adds a bias of the shape {}, but the base has {}",
         shape_text(factors.bias->shape), shape_text(exact_.shape));
  }
  // A bias is one row, and the product with 1 is exact.
  if (strength != 0)
    updates_.emplace_back(
        LowRankUpdate{make_storage(std::vector{1.0F}), f32_values(*factors.bias), 1, factors.scale, strength});
}

void PendingWeight::replace_rows(const TokenRows& tokens) {
  require_floats();
  const Shape& shape = exact_.shape;
  if (shape.size() != 2 || tokens.values->shape != Shape{std::ssize(tokens.rows), shape[1]}) {
    fail(ErrorCode::invalid_argument,
         "the adapter has {} trainable_token_indices and rows of the shape {}, but the base has {}", tokens.rows.size(),
         shape_text(tokens.values->shape), shape_text(shape));
  }
  for (const std::uint64_t row : tokens.rows) {
    if (row >= static_cast<std::uint64_t>(shape[0]))
      fail(ErrorCode::invalid_argument, "the adapter trained the token {}, but the base has {}", row, shape[0]);
  }
  updates_.emplace_back(RowUpdate{tokens.rows, f32_values(*tokens.values)});
}

Tensor PendingWeight::result(std::string name) const {
  if (updates_.empty() && exact_.dtype == dtype_) return exact_.tied_as(std::move(name));
  const std::uint64_t count = exact_.element_count();
  if (count == 0) return {.name = std::move(name), .dtype = dtype_, .shape = exact_.shape};
  const std::uint64_t columns = exact_.shape.size() == 1 ? count : row_length(exact_.shape);
  return make_tensor(std::move(name), dtype_, exact_.shape,
                     updated({content_of(exact_), exact_.dtype, count / columns, columns, updates_}, dtype_));
}

}  // namespace tensorctl::lora
