// Turns stored elements into numbers and back. Counts are in elements, and bytes need no alignment.
#pragma once

#include <cstddef>
#include <span>

#include "tensorctl/dtype.h"
#include "tensorctl/storage.h"

namespace tensorctl {

/// The elements that are decoded at a time: few enough for the L1 cache, and whole blocks of every dtype.
inline constexpr std::size_t elements_per_step = 2048;

/// The bytes of `count` elements, where `count` is whole blocks or reaches the end of a tensor.
[[nodiscard]] std::size_t bytes_of_elements(DType dtype, std::size_t count);

/// The largest power of two of elements that fits a chunk, for cutting a tensor into pieces. Not for strings.
[[nodiscard]] std::size_t elements_per_piece(DType dtype);

/// True for what decode_f32() reads: the floats that an f32 holds exactly, and the block types that we dequantize.
[[nodiscard]] bool decodes_to_f32(DType dtype);
/// True for integers, bool and quantized integers.
[[nodiscard]] bool is_integer(DType dtype);
/// True for the dtypes that decode_f64() reads: all real numbers whose layout we know.
[[nodiscard]] bool decodes_to_f64(DType dtype);
/// True for the dtypes that convert_floats() writes.
[[nodiscard]] bool is_cast_target(DType dtype);

void decode_f32(DType dtype, const std::byte* from, std::byte* to, std::size_t count);
/// Integers beyond 2^53 are rounded.
void decode_f64(DType dtype, const std::byte* from, std::span<double> to);

__extension__ using WideInteger = __int128;
[[nodiscard]] WideInteger integer_at(const DTypeInfo& type, const std::byte* elements, std::size_t index);

/// Rounds to nearest even. f64 goes to f16 in one step, as in NumPy, and to bf16 and 8-bit floats through f32, as in
/// PyTorch and ml_dtypes.
void convert_floats(DType from_dtype, const std::byte* from, DType to_dtype, std::byte* to, std::size_t count);

/// into += addends, element by element, for any addressable dtype. Integers wrap, and bools are or-ed.
void add_elements(DType dtype, const std::byte* addends, MutableBytes into);

}  // namespace tensorctl
