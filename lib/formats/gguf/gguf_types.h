// A GGUF file: magic, u32 version, u64 tensor count, u64 key count, the keys, the tensor infos, then aligned data.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "tensorctl/tensor.h"

namespace tensorctl::gguf {

inline constexpr std::string_view format_name = "gguf";
inline constexpr std::string_view magic = "GGUF";
inline constexpr std::uint32_t newest_version = 3;
inline constexpr std::uint64_t default_alignment = 32;

inline constexpr std::string_view architecture_key = "general.architecture";
inline constexpr std::string_view alignment_key = "general.alignment";
inline constexpr std::string_view part_number_key = "split.no";
inline constexpr std::string_view part_count_key = "split.count";
inline constexpr std::string_view tensor_count_key = "split.tensors.count";

[[nodiscard]] constexpr bool is_split_key(std::string_view key) {
  return key == part_number_key || key == part_count_key || key == tensor_count_key;
}

/// The residue of a file that ggml refuses already. Its copies need not keep to ggml's limits either.
inline constexpr std::string_view beyond_ggml = "beyond ggml";

/// Why ggml would refuse the tensor. Empty if it would not.
[[nodiscard]] inline std::string_view ggml_objection(const Tensor& tensor) {
  if (tensor.name.size() >= 64) return "a name of 64 bytes or more";
  if (tensor.name.find('\0') != std::string::npos) return "a name with a zero byte";
  if (tensor.shape.size() > 4) return "more than 4 dimensions";
  return tensor.element_count() == 0 ? "no elements" : "";
}

enum class ValueType : std::uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

struct ValueTypeInfo {
  /// A Value's exact_type. That of an array is the name of its elements and `array_suffix`.
  std::string_view name;
  /// For a string or an array, the least that it takes.
  std::size_t width;
  bool is_integer = false;
  bool is_signed = false;
};

inline constexpr std::string_view array_suffix = "[]";

/// By ValueType.
inline constexpr auto value_types = std::to_array<ValueTypeInfo>({
    {"u8", 1, true},
    {"i8", 1, true, true},
    {"u16", 2, true},
    {"i16", 2, true, true},
    {"u32", 4, true},
    {"i32", 4, true, true},
    {"f32", 4},
    {"bool", 1},
    {"string", 8},
    {"array", 12},
    {"u64", 8, true},
    {"i64", 8, true, true},
    {"f64", 8},
});

[[nodiscard]] constexpr const ValueTypeInfo& info_of(ValueType type) {
  return value_types[static_cast<std::size_t>(type)];
}

inline constexpr auto tensor_types = std::to_array<std::pair<DType, std::uint32_t>>({
    {DType::f32, 0},     {DType::f16, 1},      {DType::q4_0, 2},   {DType::q4_1, 3},    {DType::q5_0, 6},
    {DType::q5_1, 7},    {DType::q8_0, 8},     {DType::q8_1, 9},   {DType::q2_k, 10},   {DType::q3_k, 11},
    {DType::q4_k, 12},   {DType::q5_k, 13},    {DType::q6_k, 14},  {DType::q8_k, 15},   {DType::iq2_xxs, 16},
    {DType::iq2_xs, 17}, {DType::iq3_xxs, 18}, {DType::iq1_s, 19}, {DType::iq4_nl, 20}, {DType::iq3_s, 21},
    {DType::iq2_s, 22},  {DType::iq4_xs, 23},  {DType::i8, 24},    {DType::i16, 25},    {DType::i32, 26},
    {DType::i64, 27},    {DType::f64, 28},     {DType::iq1_m, 29}, {DType::bf16, 30},   {DType::tq1_0, 34},
    {DType::tq2_0, 35},  {DType::mxfp4, 39},   {DType::nvfp4, 40}, {DType::q1_0, 41},   {DType::q2_0, 42},
});

}  // namespace tensorctl::gguf
