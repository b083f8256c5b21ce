// The tables of types, operators and options, as of TensorFlow 2.22.
#include "formats/tflite/tflite_schema.h"

#include <array>
#include <span>

namespace tensorctl::tflite {
namespace {

struct OptionTable {
  std::uint8_t type;
  std::string_view fields;
};

// clang-format off
constexpr auto operator_names = std::to_array<std::string_view>({
    "ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE", "DEQUANTIZE",
    "EMBEDDING_LOOKUP", "FLOOR", "FULLY_CONNECTED", "HASHTABLE_LOOKUP", "L2_NORMALIZATION", "L2_POOL_2D",
    "LOCAL_RESPONSE_NORMALIZATION", "LOGISTIC", "LSH_PROJECTION", "LSTM", "MAX_POOL_2D", "MUL", "RELU", "RELU_N1_TO_1",
    "RELU6", "RESHAPE", "RESIZE_BILINEAR", "RNN", "SOFTMAX", "SPACE_TO_DEPTH", "SVDF", "TANH", "CONCAT_EMBEDDINGS",
    "SKIP_GRAM", "CALL", "CUSTOM", "EMBEDDING_LOOKUP_SPARSE", "PAD", "UNIDIRECTIONAL_SEQUENCE_RNN", "GATHER",
    "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "TRANSPOSE", "MEAN", "SUB", "DIV", "SQUEEZE",
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "STRIDED_SLICE", "BIDIRECTIONAL_SEQUENCE_RNN", "EXP", "TOPK_V2", "SPLIT",
    "LOG_SOFTMAX", "DELEGATE", "BIDIRECTIONAL_SEQUENCE_LSTM", "CAST", "PRELU", "MAXIMUM", "ARG_MAX", "MINIMUM", "LESS",
    "NEG", "PADV2", "GREATER", "GREATER_EQUAL", "LESS_EQUAL", "SELECT", "SLICE", "SIN", "TRANSPOSE_CONV",
    "SPARSE_TO_DENSE", "TILE", "EXPAND_DIMS", "EQUAL", "NOT_EQUAL", "LOG", "SUM", "SQRT", "RSQRT", "SHAPE", "POW",
    "ARG_MIN", "FAKE_QUANT", "REDUCE_PROD", "REDUCE_MAX", "PACK", "LOGICAL_OR", "ONE_HOT", "LOGICAL_AND", "LOGICAL_NOT",
    "UNPACK", "REDUCE_MIN", "FLOOR_DIV", "REDUCE_ANY", "SQUARE", "ZEROS_LIKE", "FILL", "FLOOR_MOD", "RANGE",
    "RESIZE_NEAREST_NEIGHBOR", "LEAKY_RELU", "SQUARED_DIFFERENCE", "MIRROR_PAD", "ABS", "SPLIT_V", "UNIQUE", "CEIL",
    "REVERSE_V2", "ADD_N", "GATHER_ND", "COS", "WHERE", "RANK", "ELU", "REVERSE_SEQUENCE", "MATRIX_DIAG", "QUANTIZE",
    "MATRIX_SET_DIAG", "ROUND", "HARD_SWISH", "IF", "WHILE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5",
    "SCATTER_ND", "SELECT_V2", "DENSIFY", "SEGMENT_SUM", "BATCH_MATMUL", "PLACEHOLDER_FOR_GREATER_OP_CODES", "CUMSUM",
    "CALL_ONCE", "BROADCAST_TO", "RFFT2D", "CONV_3D", "IMAG", "REAL", "COMPLEX_ABS", "HASHTABLE", "HASHTABLE_FIND",
    "HASHTABLE_IMPORT", "HASHTABLE_SIZE", "REDUCE_ALL", "CONV_3D_TRANSPOSE", "VAR_HANDLE", "READ_VARIABLE",
    "ASSIGN_VARIABLE", "BROADCAST_ARGS", "RANDOM_STANDARD_NORMAL", "BUCKETIZE", "RANDOM_UNIFORM", "MULTINOMIAL", "GELU",
    "DYNAMIC_UPDATE_SLICE", "RELU_0_TO_1", "UNSORTED_SEGMENT_PROD", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_SUM",
    "ATAN2", "UNSORTED_SEGMENT_MIN", "SIGN", "BITCAST", "BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_LOGISTIC",
    "STABLEHLO_ADD", "STABLEHLO_DIVIDE", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_RESHAPE",
    "STABLEHLO_CLAMP", "STABLEHLO_CONCATENATE", "STABLEHLO_BROADCAST_IN_DIM", "STABLEHLO_CONVOLUTION",
    "STABLEHLO_SLICE", "STABLEHLO_CUSTOM_CALL", "STABLEHLO_REDUCE", "STABLEHLO_ABS", "STABLEHLO_AND",
    "STABLEHLO_COSINE", "STABLEHLO_EXPONENTIAL", "STABLEHLO_FLOOR", "STABLEHLO_LOG", "STABLEHLO_MINIMUM",
    "STABLEHLO_NEGATE", "STABLEHLO_OR", "STABLEHLO_POWER", "STABLEHLO_REMAINDER", "STABLEHLO_RSQRT", "STABLEHLO_SELECT",
    "STABLEHLO_SUBTRACT", "STABLEHLO_TANH", "STABLEHLO_SCATTER", "STABLEHLO_COMPARE", "STABLEHLO_CONVERT",
    "STABLEHLO_DYNAMIC_SLICE", "STABLEHLO_DYNAMIC_UPDATE_SLICE", "STABLEHLO_PAD", "STABLEHLO_IOTA",
    "STABLEHLO_DOT_GENERAL", "STABLEHLO_REDUCE_WINDOW", "STABLEHLO_SORT", "STABLEHLO_WHILE", "STABLEHLO_GATHER",
    "STABLEHLO_TRANSPOSE", "DILATE", "STABLEHLO_RNG_BIT_GENERATOR", "REDUCE_WINDOW", "STABLEHLO_COMPOSITE",
    "STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE",
});

/// The types below these that are not listed have no fields.
constexpr std::size_t first_union_size = 127;
constexpr std::size_t second_union_size = 24;

constexpr auto first_union = std::to_array<OptionTable>({
    {1, "padding:b stride_w:i stride_h:i fused_activation_function:b dilation_w_factor:i=1 "
    "dilation_h_factor:i=1 quantized_bias_type:b"},
    {2, "padding:b stride_w:i stride_h:i depth_multiplier:i fused_activation_function:b dilation_w_factor:i=1"
    " dilation_h_factor:i=1"}, {3, "num_channels:i num_columns_per_channel:[i embedding_dim_per_channel:[i"},
    {4, "type:b"}, {5, "padding:b stride_w:i stride_h:i filter_width:i filter_height:i fused_activation_function:b"},
    {6, "rank:i fused_activation_function:b asymmetric_quantize_inputs:?"},
    {7, "fused_activation_function:b asymmetric_quantize_inputs:?"},
    {8, "fused_activation_function:b weights_format:b keep_num_dims:? asymmetric_quantize_inputs:? "
    "quantized_bias_type:b"}, {9, "beta:f"}, {10, "axis:i fused_activation_function:b"},
    {11, "fused_activation_function:b pot_scale_int16:?=1"}, {12, "fused_activation_function:b"},
    {13, "radius:i bias:f alpha:f beta:f"},
    {14, "fused_activation_function:b cell_clip:f proj_clip:f kernel_type:b asymmetric_quantize_inputs:?"},
    {15, "- - align_corners:? half_pixel_centers:?"}, {16, "subgraph:I"}, {17, "new_shape:[i"},
    {18, "ngram_size:i max_skip_size:i include_all_ngrams:?"}, {19, "block_size:i"}, {20, "combiner:b"},
    {21, "fused_activation_function:b"}, {23, "axis:i batch_dims:i"}, {27, "keep_dims:?"},
    {28, "fused_activation_function:b pot_scale_int16:?=1"}, {29, "fused_activation_function:b"},
    {30, "squeeze_dims:[i"}, {31, "time_major:? fused_activation_function:b asymmetric_quantize_inputs:?"},
    {32, "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:?"}, {35, "num_splits:i"},
    {37, "in_data_type:b out_data_type:b"}, {40, "output_type:b"},
    {49, "padding:b stride_w:i stride_h:i fused_activation_function:b quantized_bias_type:b"},
    {50, "validate_indices:?"}, {55, "out_type:b"}, {57, "output_type:b"},
    {58, "min:f max:f num_bits:i narrow_range:?"}, {59, "values_count:i axis:i"}, {61, "axis:i"}, {64, "num:i axis:i"},
    {69, "fused_activation_function:b cell_clip:f proj_clip:f merge_outputs:? time_major:?=1 "
    "asymmetric_quantize_inputs:?"},
    {70, "time_major:? fused_activation_function:b merge_outputs:? asymmetric_quantize_inputs:?"},
    {71, "fused_activation_function:b cell_clip:f proj_clip:f time_major:? asymmetric_quantize_inputs:? "
    "diagonal_recurrent_tensors:?"}, {74, "align_corners:? half_pixel_centers:?"}, {75, "alpha:f"}, {77, "mode:b"},
    {79, "num_splits:i"}, {80, "idx_out_type:b=2"}, {87, "seq_dim:i batch_dim:i"},
    {92, "then_subgraph_index:i else_subgraph_index:i"}, {93, "cond_subgraph_index:i body_subgraph_index:i"},
    {94, "block_size:i"}, {101, "adj_x:? adj_y:? asymmetric_quantize_inputs:?"}, {102, "exclusive:? reverse:?"},
    {103, "init_subgraph_index:i"},
    {106, "padding:b stride_d:i stride_w:i stride_h:i fused_activation_function:b dilation_d_factor:i=1 "
    "dilation_w_factor:i=1 dilation_h_factor:i=1"}, {107, "table_id:i key_dtype:b value_dtype:b"},
    {111, "container:s shared_name:s"}, {114, "seed:q seed2:q"}, {115, "boundaries:[f"}, {116, "approximate:?"},
});

constexpr auto second_union = std::to_array<OptionTable>({
    {1, "dimension:q"}, {2, "broadcast_dimensions:[q"}, {3, "start_indices:[q limit_indices:[q strides:[q"},
    {4, "window_strides:[q padding:[q lhs_dilation:[q rhs_dilation:[q window_reversal:[? "
    "input_batch_dimension:q input_feature_dimension:q input_spatial_dimensions:[q "
    "kernel_input_feature_dimension:q kernel_output_feature_dimension:q kernel_spatial_dimensions:[q "
    "output_batch_dimension:q output_feature_dimension:q output_spatial_dimensions:[q "
    "feature_group_count:q batch_group_count:q precision_config:[I"},
    {5, "call_target_name:s has_side_effect:? backend_config:s api_version:i called_computations:[i "
    "custom_attributes:[B"}, {6, "dimensions:[q body_subgraph_index:i"},
    {7, "indices_are_sorted:? update_window_dims:[q inserted_window_dims:[q scatter_dims_to_operand_dims:[q "
    "index_vector_dim:q unique_indices:? update_computation_subgraph_index:i"},
    {8, "comparison_direction:I compare_type:I"}, {9, "slice_sizes:[q"},
    {10, "edge_padding_low:[q edge_padding_high:[q interior_padding:[q"}, {11, "iota_dimension:q"},
    {12, "lhs_batching_dimensions:[q rhs_batching_dimensions:[q lhs_contracting_dimensions:[q "
    "rhs_contracting_dimensions:[q precision_config:[I"},
    {13, "window_dimensions:[q window_strides:[q base_dilations:[q window_dilations:[q padding:[q "
    "body_subgraph_index:i"}, {14, "dimension:q is_stable:? comparator_subgraph_index:i"},
    {15, "cond_subgraph_index:i body_subgraph_index:i"},
    {16, "offset_dims:[q collapsed_slice_dims:[q start_index_map:[q index_vector_dim:q slice_sizes:[q "
    "indices_are_sorted:?"}, {17, "permutation:[q"}, {19, "algorithm:b"}, {20, "reduce_function:i"},
    {21, "name:s decomposition_subgraph_index:i composite_attributes:[B composite_attributes_format:b " "version:i"},
    {23, "branch_subgraph_indices:[i"},
});
// clang-format on

}  // namespace

std::optional<DType> find_tensor_type(std::uint8_t number) {
  using enum DType;
  // The two without a dtype are resources and variants.
  constexpr auto types = std::to_array<std::optional<DType>>(
      {f32, f16,          i32,          u8,  i64, string, boolean, i16, c64, i8,      f64,    c128,
       u64, std::nullopt, std::nullopt, u32, u16, i4,     bf16,    i2,  u4,  f8_e4m3, f8_e5m2});
  return number < types.size() ? types.at(number) : std::nullopt;
}

std::string operator_name(std::int32_t code) {
  if (code < 0 || code >= std::ssize(operator_names)) return "BUILTIN_" + std::to_string(code);
  return std::string(operator_names.at(static_cast<std::size_t>(code)));
}

std::optional<std::string_view> find_option_fields(bool is_second_union, std::uint8_t type) {
  if (type >= (is_second_union ? second_union_size : first_union_size)) return std::nullopt;
  using Tables = std::span<const OptionTable>;
  for (const OptionTable& table : is_second_union ? Tables(second_union) : Tables(first_union)) {
    if (table.type == type) return table.fields;
  }
  return "";
}

}  // namespace tensorctl::tflite
