// The types that elements can have.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// Element types. The numbers are those of the file format and never change.
enum class DType : std::uint8_t {
  // clang-format off
  f64 = 1, f32, f16, bf16, f8_e4m3, f8_e5m2, f8_e4m3fnuz, f8_e5m2fnuz, f8_e8m0, f6_e2m3, f6_e3m2, f4_e2m1,
  i64 = 20, i32, i16, i8, i4, i2,
  u64 = 30, u32, u16, u8, u4, u2,
  boolean = 40, c64, c128, string,
  qint8 = 50, quint8, qint16, quint16, qint32,
  // GGUF's block types.
  q4_0 = 64, q4_1, q5_0, q5_1, q8_0, q8_1, q2_k, q3_k, q4_k, q5_k, q6_k, q8_k,
  iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s, iq1_s, iq1_m, iq4_nl, iq4_xs, tq1_0, tq2_0, mxfp4, nvfp4, q1_0, q2_0,
  // clang-format on
};

enum class DTypeKind : std::uint8_t {
  floating,
  signed_integer,
  unsigned_integer,
  boolean,
  complex,
  quantized,  ///< Integers that a tensor's Quantization turns into real numbers.
  block,      ///< Blocks that hold their own scales.
  string,     ///< Each element is its length as a u64, then its bytes.
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  DTypeKind kind;
  /// `block_elements` values take `block_bytes` bytes: 1 and 4 for f32, 2 and 1 for i4, 1 and 0 for string.
  std::uint16_t block_elements;
  std::uint16_t block_bytes;

  /// True where an element is a fixed number of whole bytes. Only such tensors may have strides.
  [[nodiscard]] constexpr bool is_addressable() const { return block_elements == 1 && block_bytes != 0; }
};

[[nodiscard]] std::span<const DTypeInfo> all_dtypes();
/// Throws Error: invalid_argument for a number that is no DType.
[[nodiscard]] const DTypeInfo& info(DType dtype);
[[nodiscard]] inline std::string_view to_string(DType dtype) { return info(dtype).name; }
[[nodiscard]] std::optional<DType> find_dtype(std::string_view name);
[[nodiscard]] std::optional<DType> find_dtype(std::uint64_t number);

/// The DType of a C++ type.
template <class T>
[[nodiscard]] consteval DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::c64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return DType::c128;
  } else {
    static_assert(std::is_integral_v<T> && sizeof(T) <= 8, "this type has no DType");
    constexpr int steps_below_64_bits = sizeof(T) == 8 ? 0 : sizeof(T) == 4 ? 1 : sizeof(T) == 2 ? 2 : 3;
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::i64 : DType::u64) + steps_below_64_bits);
  }
}

/// As find_dtype(), and also as frameworks spell them: "torch.bfloat16", "np.float16", "fp32", "half".
[[nodiscard]] std::optional<DType> find_dtype_as_spelled(std::string_view spelling);

}  // namespace tensorctl
