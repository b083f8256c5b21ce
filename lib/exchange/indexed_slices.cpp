// Makes, merges and densifies gradients that touch only some rows.
#include "tensorctl/indexed_slices.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "exchange/any_cast.h"
#include "numeric/numbers.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

Shape with_rows(Shape shape, std::size_t rows) {
  shape.front() = static_cast<std::int64_t>(rows);
  return shape;
}

/// The same values, row-major, under another dtype or shape.
Tensor relabelled(const Tensor& tensor, DType dtype, Shape shape) {
  if (!tensor.is_contiguous() || tensor.conjugate || tensor.negate)
    return make_tensor(tensor.name, dtype, std::move(shape), content_of(tensor));
  return {tensor.name, dtype, std::move(shape), tensor.storage, tensor.byte_offset};
}

std::uint64_t bytes_in_row(const Tensor& tensor) {
  if (!info(tensor.dtype).is_addressable()) {
    fail(ErrorCode::unsupported, "rows of {} cannot be added up or saved as slices; cast them first",
         to_string(tensor.dtype));
  }
  return byte_size(tensor.dtype, std::span(tensor.shape).subspan(1));
}

Tensor index_tensor(std::vector<std::int64_t> indices) {
  const Shape shape = {std::ssize(indices)};
  return make_tensor("", shape, std::move(indices));
}

}  // namespace

bool is_indexed_slices(const Tensor& tensor) {
  return tensor.sparse && tensor.sparse->layout == SparseLayout::coo && tensor.sparse->indices.shape.size() == 2 &&
         tensor.sparse->indices.shape.front() == 1;
}

IndexedSlices::IndexedSlices(Tensor indices, Tensor values, std::optional<Shape> dense_shape, std::string device)
    : indices_(std::move(indices)),
      values_(std::move(values)),
      dense_shape_(std::move(dense_shape)),
      device_(std::move(device)) {
  validate(indices_, no_limits);
  validate(values_, no_limits);
  if ((indices_.dtype != DType::i32 && indices_.dtype != DType::i64) || indices_.shape.size() != 1 || indices_.sparse) {
    fail(ErrorCode::invalid_argument, "the indices must be a dense list of i32 or i64, not {} {}",
         to_string(indices_.dtype), shape_text(indices_.shape));
  }
  if (values_.shape.empty() || values_.shape.front() != indices_.shape.front() || values_.sparse ||
      values_.quantization) {
    fail(ErrorCode::invalid_argument,
         "the values {} must be dense and without scales, with a row for each of {} indices", shape_text(values_.shape),
         indices_.shape.front());
  }
  if (dense_shape_ && (dense_shape_->empty() || dense_shape_->front() < 0 ||
                       with_rows(*dense_shape_, 0) != with_rows(values_.shape, 0))) {
    fail(ErrorCode::invalid_argument, "the values {} are no rows of the dense shape {}", shape_text(values_.shape),
         shape_text(*dense_shape_));
  }
}

IndexedSlices IndexedSlices::from_dense(const Tensor& dense, std::string device) {
  if (dense.shape.empty() || dense.quantization)
    fail(ErrorCode::invalid_argument, "a scalar, or a tensor with scales, cannot become slices");
  const std::uint64_t row_bytes = std::max<std::uint64_t>(1, bytes_in_row(dense));
  const std::uint64_t rows_in_piece = std::max<std::uint64_t>(1, chunk_bytes / row_bytes);
  std::vector<std::int64_t> indices;
  std::vector<std::byte> values;
  const ScanItem item{dense.name, {content_of(dense), rows_in_piece * row_bytes}};
  scan({&item, 1}, {.threads = 1}, [&](const Piece& piece) {
    for (std::uint64_t row = 0; row < piece.first.size() / row_bytes; ++row) {
      const Bytes bytes = piece.first.subspan(row * row_bytes, row_bytes);
      if (bytes.front() == std::byte{0} && std::memcmp(bytes.data(), bytes.data() + 1, row_bytes - 1) == 0) continue;
      indices.push_back(static_cast<std::int64_t>(piece.index * rows_in_piece + row));
      values.insert(values.end(), bytes.begin(), bytes.end());
    }
  });
  Tensor rows =
      make_tensor(dense.name, dense.dtype, with_rows(dense.shape, indices.size()), make_storage(std::move(values)));
  return {index_tensor(std::move(indices)), std::move(rows), dense.shape, std::move(device)};
}

IndexedSlices IndexedSlices::from_sparse(const Tensor& tensor) {
  if (!is_indexed_slices(tensor)) fail(ErrorCode::invalid_argument, "{} is not indexed slices", quote(tensor.name));
  const Sparse& parts = *tensor.sparse;
  Tensor values = parts.values.tied_as(tensor.name);
  values.conjugate = values.conjugate != tensor.conjugate;
  values.negate = values.negate != tensor.negate;
  return {relabelled(parts.indices, parts.indices.dtype, {parts.indices.shape.back()}), std::move(values),
          parts.lacks_dense_shape ? std::nullopt : std::optional(tensor.shape), parts.device};
}

std::vector<std::int64_t> IndexedSlices::read_indices() const {
  std::vector<std::int64_t> indices =
      read_values<std::int64_t>(cast_values(indices_, DType::i64, RoundingMode::nearest_even));
  const std::int64_t rows = dense_shape_ ? dense_shape_->front() : INT64_MAX;
  const auto wrong =
      std::find_if(indices.begin(), indices.end(), [&](std::int64_t index) { return index < 0 || index >= rows; });
  if (wrong != indices.end()) {
    fail(ErrorCode::invalid_argument, "the index {} at position {} is out of range{}", *wrong, wrong - indices.begin(),
         dense_shape_ ? text(" for {} rows", rows) : "");
  }
  return indices;
}

IndexedSlices IndexedSlices::cast(DType dtype, RoundingMode mode) const {
  return {indices_, cast_values(values_, dtype, mode), dense_shape_, device_};
}

IndexedSlices IndexedSlices::bitcast(DType dtype) const {
  const DTypeInfo& from = info(values_.dtype);
  const DTypeInfo& to = info(dtype);
  Shape shape = values_.shape;
  if (shape.size() == 1 && from.block_bytes * to.block_elements != to.block_bytes * from.block_elements)
    shape.push_back(1);
  const auto last = static_cast<std::uint64_t>(shape.back());
  if (from.block_bytes == 0 || to.block_bytes == 0 || last % from.block_elements != 0 ||
      last / from.block_elements * from.block_bytes % to.block_bytes != 0) {
    fail(ErrorCode::invalid_argument, "a last dimension of {} {} is no whole number of {}", last, from.name, to.name);
  }
  shape.back() =
      static_cast<std::int64_t>(last / from.block_elements * from.block_bytes / to.block_bytes * to.block_elements);
  std::optional<Shape> dense_shape;
  if (dense_shape_) dense_shape = with_rows(shape, static_cast<std::size_t>(dense_shape_->front()));
  return {indices_, relabelled(values_, dtype, shape), std::move(dense_shape), device_};
}

IndexedSlices IndexedSlices::coalesce() const {
  const std::uint64_t row_bytes = bytes_in_row(values_);
  const std::vector<std::int64_t> indices = read_indices();
  std::vector<std::size_t> order(indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t left, std::size_t right) { return indices[left] < indices[right]; });
  std::vector<std::byte> rows(values_.byte_size());
  read_into(values_, rows);

  std::vector<std::int64_t> distinct;
  std::vector<std::byte> sums;
  for (const std::size_t position : order) {
    const Bytes row = Bytes(rows).subspan(position * row_bytes, row_bytes);
    if (!distinct.empty() && distinct.back() == indices[position]) {
      add_elements(values_.dtype, row.data(), MutableBytes(sums).last(row_bytes));
    } else {
      distinct.push_back(indices[position]);
      sums.insert(sums.end(), row.begin(), row.end());
    }
  }
  Tensor values = make_tensor(values_.name, values_.dtype, with_rows(values_.shape, distinct.size()),
                              make_storage(std::move(sums)));
  return {cast_values(index_tensor(std::move(distinct)), indices_.dtype, RoundingMode::nearest_even), std::move(values),
          dense_shape_, device_};
}

Tensor IndexedSlices::to_dense(std::string name) const {
  if (!dense_shape_) fail(ErrorCode::invalid_argument, "indexed slices without a dense shape cannot be made dense");
  return make_tensor(std::move(name), values_.dtype, *dense_shape_, content_of(to_sparse({})));
}

Tensor IndexedSlices::to_sparse(std::string name) const {
  bytes_in_row(values_);
  const std::vector<std::int64_t> indices = read_indices();
  const std::int64_t covered = indices.empty() ? 0 : *std::max_element(indices.begin(), indices.end()) + 1;
  auto parts = std::make_shared<Sparse>(
      Sparse{.values = values_.tied_as(""),
             .indices = relabelled(indices_.tied_as(""), indices_.dtype, {1, std::ssize(indices)}),
             .coalesced = std::adjacent_find(indices.begin(), indices.end(), std::greater_equal<>()) == indices.end(),
             .lacks_dense_shape = !dense_shape_,
             .device = device_});
  return {.name = std::move(name),
          .dtype = values_.dtype,
          .shape = dense_shape_.value_or(with_rows(values_.shape, static_cast<std::size_t>(covered))),
          .sparse = std::move(parts)};
}

}  // namespace tensorctl
