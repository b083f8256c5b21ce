// The table of dtypes: their names, kinds and block sizes.
#include "tensorctl/dtype.h"

#include <array>

#include "core/fail.h"

namespace tensorctl {
namespace {

using Kind = DTypeKind;

constexpr auto dtype_table = std::to_array<DTypeInfo>({
    {DType::f64, "f64", Kind::floating, 1, 8},
    {DType::f32, "f32", Kind::floating, 1, 4},
    {DType::f16, "f16", Kind::floating, 1, 2},
    {DType::bf16, "bf16", Kind::floating, 1, 2},
    {DType::f8_e4m3, "f8_e4m3", Kind::floating, 1, 1},
    {DType::f8_e5m2, "f8_e5m2", Kind::floating, 1, 1},
    {DType::f8_e4m3fnuz, "f8_e4m3fnuz", Kind::floating, 1, 1},
    {DType::f8_e5m2fnuz, "f8_e5m2fnuz", Kind::floating, 1, 1},
    {DType::f8_e8m0, "f8_e8m0", Kind::floating, 1, 1},
    {DType::f6_e2m3, "f6_e2m3", Kind::floating, 4, 3},
    {DType::f6_e3m2, "f6_e3m2", Kind::floating, 4, 3},
    {DType::f4_e2m1, "f4_e2m1", Kind::floating, 2, 1},
    {DType::i64, "i64", Kind::signed_integer, 1, 8},
    {DType::i32, "i32", Kind::signed_integer, 1, 4},
    {DType::i16, "i16", Kind::signed_integer, 1, 2},
    {DType::i8, "i8", Kind::signed_integer, 1, 1},
    {DType::i4, "i4", Kind::signed_integer, 2, 1},
    {DType::i2, "i2", Kind::signed_integer, 4, 1},
    {DType::u64, "u64", Kind::unsigned_integer, 1, 8},
    {DType::u32, "u32", Kind::unsigned_integer, 1, 4},
    {DType::u16, "u16", Kind::unsigned_integer, 1, 2},
    {DType::u8, "u8", Kind::unsigned_integer, 1, 1},
    {DType::u4, "u4", Kind::unsigned_integer, 2, 1},
    {DType::u2, "u2", Kind::unsigned_integer, 4, 1},
    {DType::boolean, "bool", Kind::boolean, 1, 1},
    {DType::c64, "c64", Kind::complex, 1, 8},
    {DType::c128, "c128", Kind::complex, 1, 16},
    {DType::string, "string", Kind::string, 1, 0},
    {DType::qint8, "qint8", Kind::quantized, 1, 1},
    {DType::quint8, "quint8", Kind::quantized, 1, 1},
    {DType::qint16, "qint16", Kind::quantized, 1, 2},
    {DType::quint16, "quint16", Kind::quantized, 1, 2},
    {DType::qint32, "qint32", Kind::quantized, 1, 4},
    {DType::q4_0, "q4_0", Kind::block, 32, 18},
    {DType::q4_1, "q4_1", Kind::block, 32, 20},
    {DType::q5_0, "q5_0", Kind::block, 32, 22},
    {DType::q5_1, "q5_1", Kind::block, 32, 24},
    {DType::q8_0, "q8_0", Kind::block, 32, 34},
    {DType::q8_1, "q8_1", Kind::block, 32, 36},
    {DType::q2_k, "q2_k", Kind::block, 256, 84},
    {DType::q3_k, "q3_k", Kind::block, 256, 110},
    {DType::q4_k, "q4_k", Kind::block, 256, 144},
    {DType::q5_k, "q5_k", Kind::block, 256, 176},
    {DType::q6_k, "q6_k", Kind::block, 256, 210},
    {DType::q8_k, "q8_k", Kind::block, 256, 292},
    {DType::iq2_xxs, "iq2_xxs", Kind::block, 256, 66},
    {DType::iq2_xs, "iq2_xs", Kind::block, 256, 74},
    {DType::iq2_s, "iq2_s", Kind::block, 256, 82},
    {DType::iq3_xxs, "iq3_xxs", Kind::block, 256, 98},
    {DType::iq3_s, "iq3_s", Kind::block, 256, 110},
    {DType::iq1_s, "iq1_s", Kind::block, 256, 50},
    {DType::iq1_m, "iq1_m", Kind::block, 256, 56},
    {DType::iq4_nl, "iq4_nl", Kind::block, 32, 18},
    {DType::iq4_xs, "iq4_xs", Kind::block, 256, 136},
    {DType::tq1_0, "tq1_0", Kind::block, 256, 54},
    {DType::tq2_0, "tq2_0", Kind::block, 256, 66},
    {DType::mxfp4, "mxfp4", Kind::block, 32, 17},
    {DType::nvfp4, "nvfp4", Kind::block, 64, 36},
    {DType::q1_0, "q1_0", Kind::block, 128, 18},
    {DType::q2_0, "q2_0", Kind::block, 64, 18},
});

constexpr auto dtypes_by_number = [] {
  std::array<const DTypeInfo*, 256> by_number{};
  for (const DTypeInfo& row : dtype_table) by_number[static_cast<std::size_t>(row.dtype)] = &row;
  return by_number;
}();

}  // namespace

std::span<const DTypeInfo> all_dtypes() { return dtype_table; }

const DTypeInfo& info(DType dtype) {
  const DTypeInfo* row = dtypes_by_number[static_cast<std::size_t>(dtype)];
  if (row == nullptr) fail(ErrorCode::invalid_argument, "{} is not a dtype", static_cast<int>(dtype));
  return *row;
}

std::optional<DType> find_dtype(std::string_view name) {
  for (const DTypeInfo& row : dtype_table) {
    if (row.name == name) return row.dtype;
  }
  return std::nullopt;
}

std::optional<DType> find_dtype(std::uint64_t number) {
  if (number >= dtypes_by_number.size() || dtypes_by_number[number] == nullptr) return std::nullopt;
  return static_cast<DType>(number);
}

}  // namespace tensorctl
