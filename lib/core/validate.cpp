// Checks that a tensor's description is consistent, and stays inside its storage.
#include "core/checked.h"
#include "core/sparse_geometry.h"
#include "tensorctl/tensor.h"

namespace tensorctl {
namespace {

void validate_view(const Tensor& tensor, const Limits& limits) {
  check_limit(tensor.shape.size(), limits.max_rank, "the rank", "max_rank");
  const DTypeInfo& type = info(tensor.dtype);
  const std::uint64_t count = tensor.element_count();
  const std::uint64_t byte_size = tensor.byte_size();
  if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size()) {
    fail(ErrorCode::corrupt, "the strides {} do not fit the shape {}", shape_text(tensor.strides),
         shape_text(tensor.shape));
  }
  if (!type.is_addressable() && (!tensor.is_contiguous() || tensor.sparse || tensor.negate)) {
    fail(ErrorCode::corrupt, "a {} tensor must be plain and contiguous", type.name);
  }
  if (tensor.negate && (tensor.dtype == DType::boolean || tensor.dtype == DType::f8_e8m0))
    fail(ErrorCode::corrupt, "a {} tensor has no sign to negate", type.name);
  if (type.kind == DTypeKind::block && (tensor.shape.empty() || tensor.shape.back() % type.block_elements != 0)) {
    fail(ErrorCode::corrupt, "the rows of {} are not whole {} blocks of {} elements", shape_text(tensor.shape),
         type.name, type.block_elements);
  }
  if (count == 0 || tensor.sparse) return;
  if (!tensor.storage) fail(ErrorCode::corrupt, "it has {} but no storage", count_text(count, "element"));
  if (type.kind == DTypeKind::string && byte_size / sizeof(std::uint64_t) < count) {
    fail(ErrorCode::corrupt, "{} bytes cannot hold {}", byte_size, count_text(count, "string"));
  }
  const std::uint64_t end =
      tensor.strides.empty() ? checked_add(tensor.byte_offset, byte_size) : tensor.viewed_range().end;
  if (end > tensor.storage->size()) {
    fail(ErrorCode::corrupt, "the view ends at byte {}, outside its storage of {} bytes", end, tensor.storage->size());
  }
}

void validate_sparse(const Tensor& tensor, const Limits& limits) {
  const Sparse& parts = *tensor.sparse;
  const auto validate_part = [&](const Tensor& part, bool has_right_dtype) {
    if (part.sparse || !has_right_dtype) {
      fail(ErrorCode::corrupt, "a sparse {} tensor cannot have a part of {}", to_string(tensor.dtype),
           part.sparse ? "sparse layout" : to_string(part.dtype));
    }
    validate_view(part, limits);
  };
  const auto is_index = [](const Tensor& part) { return part.dtype == DType::i64 || part.dtype == DType::i32; };
  if (tensor.storage) fail(ErrorCode::corrupt, "a sparse tensor has no storage of its own");
  validate_part(parts.values, parts.values.dtype == tensor.dtype);
  validate_part(parts.indices, is_index(parts.indices));
  if (parts.starts) validate_part(*parts.starts, is_index(*parts.starts));
  sparse_geometry(tensor);
}

void validate_quantization(const Quantization& quantization, const Shape& shape) {
  const std::optional<std::uint32_t> axis = quantization.axis;
  if ((axis && *axis >= shape.size()) || quantization.scales.size() != quantization.zero_points.size() ||
      quantization.scales.size() != (axis ? static_cast<std::uint64_t>(shape[*axis]) : 1)) {
    fail(ErrorCode::corrupt, "{} scales and {} zero points do not fit the shape {}", quantization.scales.size(),
         quantization.zero_points.size(), shape_text(shape));
  }
}

void validate_placement(const Placement& placement, const Shape& shape) {
  bool fits = placement.full_shape.size() == shape.size() && placement.start.size() == shape.size();
  for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = placement.start[axis] >= 0 && placement.start[axis] <= placement.full_shape[axis] &&
           shape[axis] <= placement.full_shape[axis] - placement.start[axis];
  }
  if (!fits) {
    fail(ErrorCode::corrupt, "a box of {} at {} lies outside the full shape {}", shape_text(shape),
         shape_text(placement.start), shape_text(placement.full_shape));
  }
}

}  // namespace

void validate(const Tensor& tensor, const Limits& limits) {
  in_tensor(tensor.name, [&] {
    check_limit(tensor.name.size(), limits.max_name_bytes, "the length of the name", "max_name_bytes");
    validate_view(tensor, limits);
    if (tensor.sparse) validate_sparse(tensor, limits);
    if (tensor.quantization) validate_quantization(*tensor.quantization, tensor.shape);
    if (tensor.placement) validate_placement(*tensor.placement, tensor.shape);
  });
}

}  // namespace tensorctl
