// The field numbers of proto/tensorctl/foreign/bigdl.proto that the reader and the writer act on.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "containers/protobuf/wire_file.h"

namespace tensorctl::bigdl {

inline constexpr std::string_view format_name = "bigdl";
inline constexpr std::string_view global_storage_name = "global_storage";
/// The storage id of an empty tensor.
inline constexpr std::int32_t no_storage = -1;

// clang-format off
namespace map_entry { enum : std::uint32_t { key = 1, value = 2 }; }
namespace big_dl_module { enum : std::uint32_t { name = 1, sub_modules = 2, weight = 3, bias = 4, pre_modules = 5,
  module_type = 7, attr = 8, version = 9, name_postfix = 11, id = 12, parameters = 16 }; }
namespace big_dl_tensor { enum : std::uint32_t { datatype = 1, size = 2, stride = 3, offset = 4, dimension = 5,
  n_elements = 6, is_scalar = 7, storage = 8, id = 9, tensor_type = 10 }; }
namespace tensor_storage { enum : std::uint32_t { datatype = 1, float_data = 2, double_data = 3, bool_data = 4,
  string_data = 5, int_data = 6, long_data = 7, bytes_data = 8, id = 9 }; }
namespace attr_value { enum : std::uint32_t { data_type = 1, tensor_value = 10, module_value = 13,
  name_attr_list_value = 14, array_value = 15 }; }
namespace array_value { enum : std::uint32_t { size = 1, datatype = 2, i32 = 3, i64 = 4, flt = 5, dbl = 6, str = 7,
  boolean = 8, modules = 13 }; }
namespace name_attr_list { enum : std::uint32_t { name = 1, attr = 2 }; }
// clang-format on

/// The fields of a module that become attributes of its node. Such an attribute has the field's number as its residue.
struct ModuleField {
  std::uint32_t number;
  std::string_view attribute;
};

inline constexpr ModuleField sub_modules_field{big_dl_module::sub_modules, "subModules"};
inline constexpr ModuleField weight_field{big_dl_module::weight, "weight"};
inline constexpr ModuleField bias_field{big_dl_module::bias, "bias"};
inline constexpr ModuleField parameters_field{big_dl_module::parameters, "parameters"};

/// The DataTypes that an attribute can have.
enum class Kind : std::uint8_t {
  // clang-format off
  i32, i64, f32, f64, string, boolean, regularizer = 9, tensor, variable_format, init_method, module, attributes, array,
  data_format, custom, shape,
  // clang-format on
};

struct KindInfo {
  Kind kind;
  /// A Value's exact_type. That of an array is the name of its elements and `array_suffix`.
  std::string_view name;
  std::uint32_t field;
  std::uint32_t array_field;
  WireType wire_type = WireType::bytes;
};

inline constexpr std::string_view array_suffix = "[]";
/// The exact types of an Object around a value whose message has other fields than its kind implies. The Object's one
/// argument is those fields.
inline constexpr std::string_view annotated_value = "AttrValue";
inline constexpr std::string_view annotated_array = "ArrayValue";

inline constexpr auto kinds = std::to_array<KindInfo>({
    {Kind::i32, "i32", 3, 3, WireType::varint},
    {Kind::i64, "i64", 4, 4, WireType::varint},
    {Kind::f32, "f32", 5, 5, WireType::fixed32},
    {Kind::f64, "f64", 6, 6, WireType::fixed64},
    {Kind::string, "string", 7, 7},
    {Kind::boolean, "bool", 8, 8, WireType::varint},
    {Kind::regularizer, "Regularizer", 9, 9},
    {Kind::tensor, "tensor", attr_value::tensor_value, 10},
    {Kind::variable_format, "VarFormat", 11, 11, WireType::varint},
    {Kind::init_method, "InitMethod", 12, 12},
    {Kind::module, "module", attr_value::module_value, array_value::modules},
    {Kind::attributes, "NameAttrList", attr_value::name_attr_list_value, 14},
    {Kind::array, "array", attr_value::array_value, 0},
    {Kind::data_format, "DataFormat", 16, 15, WireType::varint},
    {Kind::custom, "Any", 17, 16},
    {Kind::shape, "Shape", 18, 17},
});

/// The first row of a table whose `member` is `wanted`, or null.
template <class Row, std::size_t count, class Member, class Wanted>
[[nodiscard]] const Row* find_row(const std::array<Row, count>& table, Member Row::*member, const Wanted& wanted) {
  for (const Row& row : table) {
    if (row.*member == wanted) return &row;
  }
  return nullptr;
}

/// The DataTypes that a storage can have.
struct ElementType {
  std::int64_t data_type;
  DType dtype;
  std::uint32_t field;
  WireType wire_type;
  /// Its number in a separate weight file.
  std::int64_t file_code;
};

inline constexpr auto element_types = std::to_array<ElementType>({
    {0, DType::i32, tensor_storage::int_data, WireType::varint, 5},
    {1, DType::i64, tensor_storage::long_data, WireType::varint, 7},
    {2, DType::f32, tensor_storage::float_data, WireType::fixed32, 0},
    {3, DType::f64, tensor_storage::double_data, WireType::fixed64, 1},
    {4, DType::string, tensor_storage::string_data, WireType::bytes, 4},
    {5, DType::boolean, tensor_storage::bool_data, WireType::varint, 3},
    {6, DType::u16, tensor_storage::int_data, WireType::varint, 2},
    {7, DType::i16, tensor_storage::int_data, WireType::varint, 6},
    {8, DType::string, tensor_storage::bytes_data, WireType::bytes, 8},
});

/// A quantized tensor claims to be f32, and has its integers as one string of bytes.
inline constexpr ElementType quantized_type{2, DType::qint8, tensor_storage::bytes_data, WireType::bytes, 9};

/// The fields of a tensor's residue.
namespace tensor_residue {
enum : std::uint32_t {
  tensor_id = 1,
  storage_id = 2,
  data_type = 3,
  /// The fields of the descriptor that the view does not give. For an empty or quantized tensor that is all of them.
  kept = 4,
  /// The row statistics and the description of a quantized tensor.
  kept_storage = 5,
  /// The name that the reader gave it.
  loaded_name = 6,
};
}  // namespace tensor_residue

}  // namespace tensorctl::bigdl
