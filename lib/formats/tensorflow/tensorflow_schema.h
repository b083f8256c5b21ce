// The field numbers of proto/tensorctl/foreign/tensorflow.proto that the reader and the writer act on.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "containers/protobuf/wire_file.h"

namespace tensorctl::tensorflow {

inline constexpr std::string_view format_name = "tensorflow";
inline constexpr std::string_view index_extension = ".index";
inline constexpr std::string_view state_file_name = "checkpoint";
inline constexpr std::int64_t bundle_version = 1;

/// The exact type of a metadata entry that carries a bundle entry which is no tensor to us, such as a saved iterator.
/// Its Blob is a message with these two fields.
inline constexpr std::string_view opaque_entry_type = "tensorflow entry";
inline constexpr std::uint32_t opaque_description_field = 1;
inline constexpr std::uint32_t opaque_data_field = 2;

// clang-format off
namespace map_entry { enum : std::uint32_t { key = 1, value = 2 }; }
namespace bundle_header_proto { enum : std::uint32_t { num_shards = 1, endianness = 2, version = 3 }; }
namespace version_def { enum : std::uint32_t { producer = 1, min_consumer = 2 }; }
namespace bundle_entry_proto { enum : std::uint32_t { dtype = 1, shape = 2, shard_id = 3, offset = 4, size = 5,
  crc32c = 6, slices = 7 }; }
namespace tensor_shape_proto { enum : std::uint32_t { dim = 2, unknown_rank = 3 }; }
namespace dim { enum : std::uint32_t { size = 1 }; }
namespace tensor_slice_proto { enum : std::uint32_t { extent = 1 }; }
namespace extent { enum : std::uint32_t { start = 1, length = 2 }; }
namespace saved_model { enum : std::uint32_t { saved_model_schema_version = 1, meta_graphs = 2 }; }
namespace meta_graph_def { enum : std::uint32_t { meta_info_def = 1, graph_def = 2, signature_def = 5 }; }
namespace meta_info_def { enum : std::uint32_t { tags = 4, tensorflow_version = 5 }; }
namespace signature_def { enum : std::uint32_t { inputs = 1, outputs = 2 }; }
namespace tensor_info { enum : std::uint32_t { name = 1 }; }
namespace graph_def { enum : std::uint32_t { node = 1, library = 2, versions = 4 }; }
namespace function_def_library { enum : std::uint32_t { function = 1 }; }
namespace function_def { enum : std::uint32_t { signature = 1, node_def = 3, ret = 4 }; }
namespace op_def { enum : std::uint32_t { name = 1, input_arg = 2, output_arg = 3 }; }
namespace arg_def { enum : std::uint32_t { name = 1 }; }
namespace node_def { enum : std::uint32_t { name = 1, op = 2, input = 3, device = 4, attr = 5 }; }
namespace attr_value { enum : std::uint32_t { list = 1, s = 2, i = 3, f = 4, b = 5, type = 6, shape = 7, tensor = 8,
  placeholder = 9, func = 10 }; }
namespace list_value { enum : std::uint32_t { func = 9 }; }
namespace name_attr_list { enum : std::uint32_t { name = 1, attr = 2 }; }
namespace tensor_proto { enum : std::uint32_t { dtype = 1, tensor_shape = 2, tensor_content = 4, float_val = 5,
  double_val = 6, int_val = 7, string_val = 8, scomplex_val = 9, int64_val = 10, bool_val = 11, dcomplex_val = 12,
  half_val = 13, uint32_val = 16, uint64_val = 17, float8_val = 18 }; }
// clang-format on

struct DataType {
  DType dtype;
  std::int64_t number;
  /// Where the values of a constant are when they are not raw.
  std::uint32_t typed_field = tensor_proto::int_val;
  WireType wire_type = WireType::varint;
};

inline constexpr auto data_types = std::to_array<DataType>({
    {DType::f32, 1, tensor_proto::float_val, WireType::fixed32},
    {DType::f64, 2, tensor_proto::double_val, WireType::fixed64},
    {DType::i32, 3},
    {DType::u8, 4},
    {DType::i16, 5},
    {DType::i8, 6},
    {DType::string, 7, tensor_proto::string_val, WireType::bytes},
    {DType::c64, 8, tensor_proto::scomplex_val, WireType::fixed32},
    {DType::i64, 9, tensor_proto::int64_val},
    {DType::boolean, 10, tensor_proto::bool_val},
    {DType::qint8, 11},
    {DType::quint8, 12},
    {DType::qint32, 13},
    {DType::bf16, 14, tensor_proto::half_val},
    {DType::qint16, 15},
    {DType::quint16, 16},
    {DType::u16, 17},
    {DType::c128, 18, tensor_proto::dcomplex_val, WireType::fixed64},
    {DType::f16, 19, tensor_proto::half_val},
    {DType::u32, 22, tensor_proto::uint32_val},
    {DType::u64, 23, tensor_proto::uint64_val},
    {DType::f8_e5m2, 24, tensor_proto::float8_val, WireType::bytes},
    {DType::f8_e4m3, 25, tensor_proto::float8_val, WireType::bytes},
    {DType::f8_e4m3fnuz, 26, tensor_proto::float8_val, WireType::bytes},
    {DType::f8_e5m2fnuz, 28, tensor_proto::float8_val, WireType::bytes},
    {DType::i4, 29},
    {DType::u4, 30},
    {DType::i2, 31},
    {DType::u2, 32},
    {DType::f4_e2m1, 33, tensor_proto::float8_val, WireType::bytes},
});

/// These two stand for state that is no array of numbers, such as an iterator.
inline constexpr std::int64_t resource_type = 20;
inline constexpr std::int64_t variant_type = 21;

/// Null for resources, variants and the types that we lack. TF1's reference types are 100 higher.
[[nodiscard]] const DataType* find_data_type(std::int64_t number);
[[nodiscard]] std::string data_type_name(std::int64_t number);

/// Unknown sizes are -1.
[[nodiscard]] Shape read_shape(WireFile& file, ByteRange message);

/// "prefix.data-00001-of-00003"
[[nodiscard]] std::string data_file_name(const std::string& prefix, std::int64_t shard, std::int64_t shard_count);

}  // namespace tensorctl::tensorflow
