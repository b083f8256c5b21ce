// The arithmetic of shapes and strides, and the ways to make a tensor.
#include "tensorctl/tensor.h"

#include <algorithm>
#include <array>

#include "core/checked.h"

namespace tensorctl {

std::uint64_t element_count(std::span<const std::int64_t> shape) {
  // Zeros are set aside so that the strides of an empty tensor cannot overflow either.
  std::uint64_t count = 1;
  bool is_empty = false;
  for (const std::int64_t dimension : shape) {
    if (dimension < 0) fail(ErrorCode::corrupt, "the shape {} has a negative dimension", shape_text(shape));
    is_empty = is_empty || dimension == 0;
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(dimension, 1), &count) || count > max_size) {
      fail(ErrorCode::corrupt, "the shape {} is too large: its size overflows", shape_text(shape));
    }
  }
  return is_empty ? 0 : count;
}

std::uint64_t byte_size(DType dtype, std::span<const std::int64_t> shape) {
  const DTypeInfo& type = info(dtype);
  const std::uint64_t scaled = checked_mul(element_count(shape), type.block_bytes);
  return type.block_elements == 1 ? scaled : divide_rounding_up(scaled, type.block_elements);
}

Shape row_major_strides(std::span<const std::int64_t> shape) {
  Shape strides(shape.size());
  std::uint64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride = checked_mul(stride, static_cast<std::uint64_t>(std::max<std::int64_t>(shape[axis], 1)));
  }
  return strides;
}

std::uint64_t Tensor::byte_size() const {
  if (dtype == DType::string) return storage ? storage->size() : 0;
  return tensorctl::byte_size(dtype, shape);
}

bool Tensor::is_contiguous() const {
  if (strides.empty() || element_count() == 0) return true;
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

ByteRange Tensor::viewed_range() const {
  if (sparse || element_count() == 0) return {};
  if (is_contiguous()) return {byte_offset, checked_add(byte_offset, byte_size())};

  const std::uint64_t element_bytes = info(dtype).block_bytes;
  std::uint64_t before = 0;
  std::uint64_t after = element_bytes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto stride = static_cast<std::uint64_t>(strides[axis]);
    const std::uint64_t steps = checked_mul(static_cast<std::uint64_t>(shape[axis] - 1), element_bytes);
    std::uint64_t& side = strides[axis] < 0 ? before : after;
    side = checked_add(side, checked_mul(steps, strides[axis] < 0 ? 0 - stride : stride));
  }
  if (before > byte_offset) {
    fail(ErrorCode::corrupt, "the view starts {} outside its storage", count_text(before - byte_offset, "byte"));
  }
  return {byte_offset - before, checked_add(byte_offset, after)};
}

bool Tensor::is_same_view(const Tensor& other) const {
  return storage == other.storage && sparse == other.sparse && dtype == other.dtype && shape == other.shape &&
         byte_offset == other.byte_offset && (strides == other.strides || (is_contiguous() && other.is_contiguous())) &&
         conjugate == other.conjugate && negate == other.negate;
}

Tensor Tensor::tied_as(std::string other_name) const {
  Tensor tied = *this;
  tied.name = std::move(other_name);
  tied.original_name.reset();
  return tied;
}

std::string_view to_string(SparseLayout layout) {
  constexpr std::array<std::string_view, 5> names = {"coo", "csr", "csc", "bsr", "bsc"};
  return names.at(static_cast<std::size_t>(layout));
}

Tensor make_tensor(std::string name, DType dtype, Shape shape, StoragePtr storage) {
  Tensor tensor{.name = std::move(name), .dtype = dtype, .shape = std::move(shape), .storage = std::move(storage)};
  in_tensor(tensor.name, [&] {
    const std::uint64_t given = tensor.storage ? tensor.storage->size() : 0;
    if (given != tensor.byte_size()) {
      fail(ErrorCode::invalid_argument, "{} {} needs {} bytes, but {} were given", to_string(dtype),
           shape_text(tensor.shape), tensor.byte_size(), given);
    }
    if (tensor.element_count() == 0) tensor.storage = nullptr;
  });
  return tensor;
}

Tensor make_string_tensor(std::string name, Shape shape, std::span<const std::string> values) {
  if (values.size() != element_count(shape)) {
    fail(ErrorCode::invalid_argument, "the shape {} of {} does not hold {}", shape_text(shape), quote(name),
         count_text(values.size(), "string"));
  }
  auto bytes = std::make_shared<std::string>();
  for (const std::string& value : values) {
    append_little_endian<std::uint64_t>(*bytes, value.size());
    *bytes += value;
  }
  return make_tensor(std::move(name), DType::string, std::move(shape), borrow_storage(as_bytes(*bytes), bytes));
}

}  // namespace tensorctl
