// The names that safetensors gives to dtypes.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "tensorctl/dtype.h"

namespace tensorctl::safetensors {

inline constexpr std::string_view metadata_key = "__metadata__";

inline constexpr auto dtype_names = std::to_array<std::pair<DType, std::string_view>>({
    {DType::f32, "F32"},
    {DType::bf16, "BF16"},
    {DType::f16, "F16"},
    {DType::f64, "F64"},
    {DType::c64, "C64"},
    {DType::i64, "I64"},
    {DType::i32, "I32"},
    {DType::i16, "I16"},
    {DType::i8, "I8"},
    {DType::u64, "U64"},
    {DType::u32, "U32"},
    {DType::u16, "U16"},
    {DType::u8, "U8"},
    {DType::boolean, "BOOL"},
    {DType::f8_e4m3, "F8_E4M3"},
    {DType::f8_e5m2, "F8_E5M2"},
    {DType::f8_e4m3fnuz, "F8_E4M3FNUZ"},
    {DType::f8_e5m2fnuz, "F8_E5M2FNUZ"},
    {DType::f8_e8m0, "F8_E8M0"},
    {DType::f6_e2m3, "F6_E2M3"},
    {DType::f6_e3m2, "F6_E3M2"},
    {DType::f4_e2m1, "F4"},
});

}  // namespace tensorctl::safetensors
