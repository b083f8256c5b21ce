// Sends each pair of dtypes to its kernel.
#include "numeric/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/checked.h"
#include "numeric/dequantize.h"
#include "numeric/kernels.h"
#include "pipeline/scan.h"

namespace tensorctl {
namespace {

using Floats = std::array<float, elements_per_step>;

std::byte* bytes_of(Floats& values) { return reinterpret_cast<std::byte*>(values.data()); }

/// Elements of fewer than 8 bits fill each byte from the low end.
unsigned packed_field(const std::byte* elements, std::size_t index, unsigned per_byte) {
  const unsigned bits = 8 / per_byte;
  return (static_cast<unsigned>(elements[index / per_byte]) >> (index % per_byte * bits)) & ((1U << bits) - 1);
}

bool is_signed(const DTypeInfo& type) {
  return type.kind == DTypeKind::signed_integer ||
         (type.kind == DTypeKind::quantized && type.dtype != DType::quint8 && type.dtype != DType::quint16);
}

/// Truncates, and marks an inexact result in the last bit, so that rounding it again equals rounding once.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (static_cast<double>(nearest) == value || std::isnan(value)) return nearest;
  const std::uint32_t overshoot = std::abs(static_cast<double>(nearest)) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - overshoot) | 1);
}

void encode_f32(const std::byte* from, DType dtype, std::byte* to, std::size_t count) {
  const FloatKernels& floats = kernels().floats;
  if (dtype == DType::f16) return floats.f32_to_f16(from, to, count);
  if (dtype == DType::bf16) return floats.f32_to_bf16(from, to, count);
  if (dtype == DType::f32) {
    std::memcpy(to, from, count * 4);
  } else if (dtype == DType::f64) {
    for (std::size_t index = 0; index < count; ++index) {
      store_unaligned(to + index * 8, static_cast<double>(load_unaligned<float>(from + index * 4)));
    }
  } else {
    floats.f32_to_f8(from, to, count, *find_minifloat(dtype));
  }
}

template <class T, class Combine>
void combine_each(const std::byte* operands, MutableBytes into, const Combine& combine) {
  for (std::size_t offset = 0; offset < into.size(); offset += sizeof(T)) {
    const T result = combine(load_unaligned<T>(&into[offset]), load_unaligned<T>(operands + offset));
    store_unaligned(&into[offset], result);
  }
}

template <class T>
void add_each(const std::byte* addends, MutableBytes into) {
  combine_each<T>(addends, into, [](T left, T right) { return static_cast<T>(left + right); });
}

void add_through_f32(DType dtype, const std::byte* addends, MutableBytes into) {
  if (!is_cast_target(dtype)) fail(ErrorCode::unsupported, "{} values cannot be added up", to_string(dtype));
  const std::size_t width = info(dtype).block_bytes;
  Floats sums;
  Floats others;
  for (std::size_t offset = 0; offset < into.size(); offset += elements_per_step * width) {
    const std::size_t count = std::min(elements_per_step, (into.size() - offset) / width);
    decode_f32(dtype, &into[offset], bytes_of(sums), count);
    decode_f32(dtype, addends + offset, bytes_of(others), count);
    for (std::size_t index = 0; index < count; ++index) sums[index] += others[index];
    encode_f32(bytes_of(sums), dtype, &into[offset], count);
  }
}

}  // namespace

std::size_t bytes_of_elements(DType dtype, std::size_t count) {
  const DTypeInfo& type = info(dtype);
  return divide_rounding_up(count * type.block_bytes, type.block_elements);
}

std::size_t elements_per_piece(DType dtype) {
  const DTypeInfo& type = info(dtype);
  return std::bit_floor(chunk_bytes / type.block_bytes * type.block_elements);
}

bool decodes_to_f32(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16 || find_value_table(dtype) != nullptr ||
         can_dequantize(dtype);
}

bool is_integer(DType dtype) {
  const DTypeKind kind = info(dtype).kind;
  return kind == DTypeKind::signed_integer || kind == DTypeKind::unsigned_integer || kind == DTypeKind::boolean ||
         kind == DTypeKind::quantized;
}

bool decodes_to_f64(DType dtype) { return dtype == DType::f64 || decodes_to_f32(dtype) || is_integer(dtype); }

bool is_cast_target(DType dtype) {
  return info(dtype).kind == DTypeKind::floating && info(dtype).is_addressable() && dtype != DType::f8_e8m0;
}

void decode_f32(DType dtype, const std::byte* from, std::byte* to, std::size_t count) {
  if (dtype == DType::f16) return kernels().floats.f16_to_f32(from, to, count);
  if (dtype == DType::bf16) return kernels().floats.bf16_to_f32(from, to, count);
  if (dtype == DType::f32) {
    std::memcpy(to, from, count * 4);
    return;
  }
  if (can_dequantize(dtype)) return dequantize(dtype, from, to, count);
  const float* table = find_value_table(dtype);
  if (dtype == DType::f4_e2m1) {
    for (std::size_t index = 0; index < count; ++index)
      store_unaligned(to + index * 4, table[packed_field(from, index, 2)]);
  } else {
    for (std::size_t index = 0; index < count; ++index)
      store_unaligned(to + index * 4, table[static_cast<std::size_t>(from[index])]);
  }
}

void decode_f64(DType dtype, const std::byte* from, std::span<double> to) {
  if (!is_integer(dtype)) return convert_floats(dtype, from, DType::f64, std::as_writable_bytes(to).data(), to.size());
  const DTypeInfo& type = info(dtype);
  for (std::size_t index = 0; index < to.size(); ++index) {
    const WideInteger value = integer_at(type, from, index);
    to[index] = dtype == DType::u64 ? static_cast<double>(static_cast<std::uint64_t>(value))
                                    : static_cast<double>(static_cast<std::int64_t>(value));
  }
}

WideInteger integer_at(const DTypeInfo& type, const std::byte* elements, std::size_t index) {
  std::uint64_t bits = 0;
  const std::byte* element = elements + index * type.block_bytes / type.block_elements;
  switch (type.block_bytes) {
    case 8: bits = load_unaligned<std::uint64_t>(element); break;
    case 4: bits = load_unaligned<std::uint32_t>(element); break;
    case 2: bits = load_unaligned<std::uint16_t>(element); break;
    default: bits = packed_field(elements, index, type.block_elements);
  }
  if (type.kind == DTypeKind::boolean) return bits != 0 ? 1 : 0;
  if (!is_signed(type)) return bits;
  const int unused_bits = 64 - 8 * type.block_bytes / type.block_elements;
  return static_cast<std::int64_t>(bits << unused_bits) >> unused_bits;
}

void convert_floats(DType from_dtype, const std::byte* from, DType to_dtype, std::byte* to, std::size_t count) {
  if (from_dtype == to_dtype) {
    std::memcpy(to, from, bytes_of_elements(from_dtype, count));
    return;
  }
  if (from_dtype == DType::f32) return encode_f32(from, to_dtype, to, count);
  if (to_dtype == DType::f32 && from_dtype != DType::f64) return decode_f32(from_dtype, from, to, count);

  Floats between;
  for (std::size_t done = 0; done < count; done += elements_per_step) {
    const std::size_t step = std::min(elements_per_step, count - done);
    const std::byte* input = from + bytes_of_elements(from_dtype, done);
    if (from_dtype == DType::f64) {
      for (std::size_t index = 0; index < step; ++index) {
        const auto value = load_unaligned<double>(input + index * 8);
        between[index] = to_dtype == DType::f16 ? round_to_odd(value) : static_cast<float>(value);
      }
    } else {
      decode_f32(from_dtype, input, bytes_of(between), step);
    }
    encode_f32(bytes_of(between), to_dtype, to + bytes_of_elements(to_dtype, done), step);
  }
}

void add_elements(DType dtype, const std::byte* addends, MutableBytes into) {
  if (dtype == DType::f32 || dtype == DType::c64) return add_each<float>(addends, into);
  if (dtype == DType::f64 || dtype == DType::c128) return add_each<double>(addends, into);
  if (dtype == DType::boolean) return combine_each<std::byte>(addends, into, std::bit_or<>());
  if (!is_integer(dtype)) return add_through_f32(dtype, addends, into);
  switch (info(dtype).block_bytes) {
    case 8: return add_each<std::uint64_t>(addends, into);
    case 4: return add_each<std::uint32_t>(addends, into);
    case 2: return add_each<std::uint16_t>(addends, into);
    default: return add_each<std::uint8_t>(addends, into);
  }
}

}  // namespace tensorctl
