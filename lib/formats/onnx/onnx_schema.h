// The field numbers of proto/tensorctl/foreign/onnx.proto that the reader and the writer act on.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "tensorctl/dtype.h"

namespace tensorctl::onnx {

inline constexpr std::string_view format_name = "onnx";
inline constexpr std::int64_t newest_ir_version = 14;

// clang-format off
namespace model_proto { enum : std::uint32_t { ir_version = 1, producer_name = 2, graph = 7, opset_import = 8,
  metadata_props = 14, training_info = 20, functions = 25 }; }
namespace operator_set_id_proto { enum : std::uint32_t { version = 2 }; }
namespace string_string_entry_proto { enum : std::uint32_t { key = 1, value = 2 }; }
namespace graph_proto { enum : std::uint32_t { node = 1, name = 2, initializer = 5, input = 11, output = 12,
  value_info = 13, quantization_annotation = 14, sparse_initializer = 15 }; }
namespace value_info_proto { enum : std::uint32_t { name = 1 }; }
namespace tensor_annotation { enum : std::uint32_t { tensor_name = 1, quant_parameter_tensor_names = 2 }; }
namespace node_proto { enum : std::uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7,
  device_configurations = 10 }; }
namespace node_device_configuration_proto { enum : std::uint32_t { sharding_spec = 2 }; }
namespace sharding_spec_proto { enum : std::uint32_t { tensor_name = 1 }; }
namespace attribute_proto { enum : std::uint32_t { name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8,
  strings = 9, tensors = 10, graphs = 11, tp = 14, type_protos = 15, type = 20, ref_attr_name = 21, sparse_tensor = 22,
  sparse_tensors = 23 }; }
namespace tensor_proto { enum : std::uint32_t { dims = 1, data_type = 2, segment = 3, float_data = 4, int32_data = 5,
  string_data = 6, int64_data = 7, name = 8, raw_data = 9, double_data = 10, uint64_data = 11, external_data = 13,
  data_location = 14, metadata_props = 16 }; }
namespace sparse_tensor_proto { enum : std::uint32_t { values = 1, indices = 2, dims = 3 }; }
namespace function_proto { enum : std::uint32_t { name = 1, input = 4, output = 5, node = 7, attribute_proto = 11,
  value_info = 12 }; }
namespace training_info_proto { enum : std::uint32_t { initialization = 1, algorithm = 2, initialization_binding = 3,
  update_binding = 4 }; }
// clang-format on

inline constexpr std::int64_t external_location = 1;

/// One kind of attribute value: its fields and its numbers in AttributeType, alone and as a list.
struct AttributeKind {
  std::uint32_t field;
  std::uint32_t list_field;
  std::int64_t type;
  std::int64_t list_type;
};

inline constexpr auto attribute_kinds = std::to_array<AttributeKind>({
    {attribute_proto::f, attribute_proto::floats, 1, 6},
    {attribute_proto::i, attribute_proto::ints, 2, 7},
    {attribute_proto::s, attribute_proto::strings, 3, 8},
    {attribute_proto::t, attribute_proto::tensors, 4, 9},
    {attribute_proto::g, attribute_proto::graphs, 5, 10},
    {attribute_proto::sparse_tensor, attribute_proto::sparse_tensors, 11, 12},
    {attribute_proto::tp, attribute_proto::type_protos, 13, 14},
});

[[nodiscard]] constexpr const AttributeKind* find_attribute_kind(std::uint32_t field) {
  for (const AttributeKind& kind : attribute_kinds) {
    if (kind.field == field || kind.list_field == field) return &kind;
  }
  return nullptr;
}

/// The exact types of the attribute values that are not what they seem.
inline constexpr std::string_view type_proto_type = "type";
inline constexpr std::string_view reference_type = "attribute reference";

struct ElementType {
  DType dtype;
  std::int64_t number;
  /// Where the values are when they are neither raw nor external.
  std::uint32_t typed_field = tensor_proto::int32_data;
  std::int64_t first_ir_version = 1;
};

inline constexpr auto element_types = std::to_array<ElementType>({
    {DType::f32, 1, tensor_proto::float_data},
    {DType::u8, 2},
    {DType::i8, 3},
    {DType::u16, 4},
    {DType::i16, 5},
    {DType::i32, 6},
    {DType::i64, 7, tensor_proto::int64_data},
    {DType::string, 8, tensor_proto::string_data},
    {DType::boolean, 9},
    {DType::f16, 10},
    {DType::f64, 11, tensor_proto::double_data},
    {DType::u32, 12, tensor_proto::uint64_data},
    {DType::u64, 13, tensor_proto::uint64_data},
    {DType::c64, 14, tensor_proto::float_data},
    {DType::c128, 15, tensor_proto::double_data},
    {DType::bf16, 16, tensor_proto::int32_data, 4},
    {DType::f8_e4m3, 17, tensor_proto::int32_data, 9},
    {DType::f8_e4m3fnuz, 18, tensor_proto::int32_data, 9},
    {DType::f8_e5m2, 19, tensor_proto::int32_data, 9},
    {DType::f8_e5m2fnuz, 20, tensor_proto::int32_data, 9},
    {DType::u4, 21, tensor_proto::int32_data, 10},
    {DType::i4, 22, tensor_proto::int32_data, 10},
    {DType::f4_e2m1, 23, tensor_proto::int32_data, 11},
    {DType::f8_e8m0, 24, tensor_proto::int32_data, 12},
    {DType::u2, 25, tensor_proto::int32_data, 13},
    {DType::i2, 26, tensor_proto::int32_data, 13},
    {DType::f6_e2m3, 27, tensor_proto::int32_data, 14},
    {DType::f6_e3m2, 28, tensor_proto::int32_data, 14},
});

}  // namespace tensorctl::onnx
