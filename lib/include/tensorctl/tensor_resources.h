// The tensors of one inference request, in memory that is reused for the next.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tensorctl/error.h"
#include "tensorctl/tensor_view.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tensorctl {

/// A shape as an argument: `{batch, 768}`, a Shape, or the shape of another tensor. `{}` is a scalar.
class ShapeView : public std::span<const std::int64_t> {
 public:
  using std::span<const std::int64_t>::span;  // NOLINT(modernize-use-equals-default): a false alarm.
  ShapeView() = default;
  ShapeView(std::span<const std::int64_t> sizes) : std::span<const std::int64_t>(sizes) {}
  ShapeView(std::initializer_list<std::int64_t> sizes) : std::span<const std::int64_t>(sizes.begin(), sizes.size()) {}
};

namespace resources_detail {

/// Describes numbers or strings inside any depth of vectors.
template <class T>
struct Nested {
  using Element = T;
  static constexpr std::size_t rank = 0;
};

template <class T, class Allocator>
struct Nested<std::vector<T, Allocator>> {
  using Element = typename Nested<T>::Element;
  static constexpr std::size_t rank = Nested<T>::rank + 1;
};

[[noreturn]] void fail_ragged(std::span<const std::int64_t> place, std::size_t found, std::int64_t expected);

template <class T>
void take_shape(const T& values, std::span<std::int64_t> shape) {
  if constexpr (Nested<T>::rank != 0) {
    shape.front() = static_cast<std::int64_t>(values.size());
    if (!values.empty()) take_shape<typename T::value_type>(values.front(), shape.subspan(1));
  }
}

/// Visits the elements in row-major order, and checks each vector against `shape`.
template <class T, class Visit>
void walk(const T& values, std::span<const std::int64_t> shape, std::span<std::int64_t> place, const Visit& visit) {
  if constexpr (Nested<T>::rank == 0) {
    visit(values);
  } else {
    const std::size_t depth = shape.size() - Nested<T>::rank;
    if (values.size() != static_cast<std::size_t>(shape[depth])) {
      fail_ragged(place.first(depth), values.size(), shape[depth]);
    }
    for (std::size_t index = 0; index < values.size(); ++index) {
      place[depth] = static_cast<std::int64_t>(index);
      walk<typename T::value_type>(values[index], shape, place, visit);
    }
  }
}

}  // namespace resources_detail

/// Owns the tensors of one request: those that it makes, and the outputs that it adopts. It keeps its memory, so a
/// request like an earlier one allocates nothing. Views die at the clear that releases them, and AddressSanitizer
/// reports a later use. Not thread-safe: give each request or thread its own.
///
/// Whatever makes or adopts throws Error (invalid_argument, or limit for the budget) and std::bad_alloc.
class TensorResources {
 public:
  /// What it makes is aligned to this many bytes.
  static constexpr std::size_t alignment = 64;

  /// `budget_bytes` caps live_bytes().
  explicit TensorResources(std::uint64_t budget_bytes = UINT64_MAX);
  /// Views stay valid. The source can then only be assigned to or destroyed.
  TensorResources(TensorResources&& other) noexcept;
  TensorResources& operator=(TensorResources&& other) noexcept;
  ~TensorResources();

  /// `count` zeros, so that nothing of an earlier request shows through.
  [[nodiscard]] MutableBytes make_buffer(DType dtype, std::uint64_t count);
  template <class T>
  [[nodiscard]] std::span<T> make_buffer(std::uint64_t count) {
    return {reinterpret_cast<T*>(make_buffer(dtype_of<T>(), count).data()), count};
  }

  /// A tensor of zeros.
  [[nodiscard]] MutableTensorView make_tensor(DType dtype, ShapeView shape);
  /// A tensor over a buffer, which is not copied and must have exactly the size of the shape.
  [[nodiscard]] MutableTensorView make_tensor(DType dtype, ShapeView shape, MutableBytes buffer);
  template <class T>
  [[nodiscard]] MutableTensorView make_tensor(ShapeView shape, std::span<T> buffer) {
    return make_tensor(dtype_of<T>(), shape, std::as_writable_bytes(buffer));
  }

  /// A copy of a number, a string, or vectors of them nested to any depth. The error for ragged input says where.
  template <class T>
  [[nodiscard]] MutableTensorView make_tensor_from(const T& values);

  /// Takes over an output that something else allocated: `release(context)` is called once, by clear_outputs(), or at
  /// once if this throws. It may be null, and must not throw. Misaligned values are copied.
  TensorView adopt_output(DType dtype, ShapeView shape, Bytes bytes, void (*release)(void*), void* context);
  /// The same through DLPack. Strided values are copied too. Also throws Error (unsupported) for a dtype that we lack,
  /// or memory that is not the CPU's.
  TensorView adopt_output(DLManagedTensorVersioned* output);
  TensorView adopt_output(DLManagedTensor* output);

  /// Releases every buffer and tensor that it made.
  void clear_tensors() noexcept;
  /// Releases every output that it adopted, the last first.
  void clear_outputs() noexcept;
  /// Frees the memory that is kept for reuse.
  void trim() noexcept;

  /// The values that were made or adopted, and not yet released.
  [[nodiscard]] std::uint64_t live_bytes() const noexcept;
  /// The memory that it has allocated, in use or not.
  [[nodiscard]] std::uint64_t reserved_bytes() const noexcept;

 private:
  [[nodiscard]] MutableTensorView make_strings(ShapeView shape, std::uint64_t byte_size);

  class State;
  std::unique_ptr<State> state_;
};

template <class T>
MutableTensorView TensorResources::make_tensor_from(const T& values) {
  using Nested = resources_detail::Nested<T>;
  using Element = typename Nested::Element;
  constexpr bool is_text = std::is_convertible_v<const Element&, std::string_view>;
  std::array<std::int64_t, Nested::rank> shape{};
  std::array<std::int64_t, Nested::rank> place{};
  resources_detail::take_shape(values, shape);
  std::uint64_t string_bytes = 0;
  resources_detail::walk(values, shape, place, [&]([[maybe_unused]] const Element& element) {
    if constexpr (is_text) string_bytes += sizeof(std::uint64_t) + std::string_view(element).size();
  });

  MutableTensorView tensor;
  if constexpr (is_text) {
    tensor = make_strings(shape, string_bytes);
  } else {
    tensor = make_tensor(dtype_of<Element>(), shape);
  }
  std::byte* next = tensor.bytes.data();
  const auto append = [&](const void* from, std::size_t size) {
    next = std::copy_n(static_cast<const std::byte*>(from), size, next);
  };
  resources_detail::walk(values, shape, place, [&](const Element& element) {
    if constexpr (is_text) {
      const std::string_view string(element);
      const std::uint64_t length = string.size();
      append(&length, sizeof length);
      append(string.data(), string.size());
    } else {
      append(&element, sizeof element);
    }
  });
  return tensor;
}

}  // namespace tensorctl
