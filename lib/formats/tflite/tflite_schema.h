// The numbers of TFLite's schema.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tensorctl/dtype.h"

namespace tensorctl::tflite {

// clang-format off
struct ModelField { enum : unsigned { version, operator_codes, subgraphs, description, buffers, metadata = 6, signatures }; };
struct SubgraphField { enum : unsigned { tensors, inputs, outputs, operators, name }; };
struct TensorField { enum : unsigned { shape, type, buffer, name, quantization, sparsity = 6, external_buffer = 10 }; };
struct BufferField { enum : unsigned { data, offset, size }; };
struct QuantizationField { enum : unsigned { scales = 2, zero_points, details_type, axis = 6 }; };
struct OperatorCodeField { enum : unsigned { old_code, custom_code, version, code }; };
struct OperatorField {
  enum : unsigned { code_index, inputs, outputs, options_type, options, custom_options, large_options_offset = 9,
                    large_options_size, second_options_type, second_options };
};
struct MetadataField { enum : unsigned { name, buffer }; };
struct SignatureField { enum : unsigned { inputs, outputs, key, subgraph = 4 }; };
struct SignatureTensorField { enum : unsigned { name, tensor }; };
// clang-format on

inline constexpr std::int32_t custom_operator = 32;

[[nodiscard]] std::optional<DType> find_tensor_type(std::uint8_t number);

/// A code that is newer than this table is given by its number.
[[nodiscard]] std::string operator_name(std::int32_t code);

/// The fields of a table of options, by their numbers and with spaces between them. Each is "name:type" with a letter
/// of Python's struct module, "s" for text, and "[" before the type of a vector. "=" and a digit give a default, and
/// "-" stands for a field that is no longer used. Nothing for a table that is newer than this one.
[[nodiscard]] std::optional<std::string_view> find_option_fields(bool is_second_union, std::uint8_t type);

}  // namespace tensorctl::tflite
