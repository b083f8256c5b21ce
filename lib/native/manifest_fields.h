// The field numbers of checkpoint.proto, for the decoder, which does without protobuf's generated code.
#pragma once

#include <cstdint>

namespace tensorctl::native {

// The enums are unscoped, so that they compare with the number of a field that was read.
struct ManifestField {
  enum : std::uint8_t {
    required_features = 1,
    streams = 2,
    storages = 3,
    tensors = 4,
    metadata = 5,
    graphs = 6,
    residue = 7,
    base = 8
  };
};

struct StreamField {
  enum : std::uint8_t { size = 1, chunk_size = 2, chunks = 3, base_ranges = 4 };
};

struct BaseRangeField {
  enum : std::uint8_t { stream_offset = 1, size = 2, tensor = 3, axes = 4, dtype = 5 };
};

struct ChunkField {
  enum : std::uint8_t { file_offset = 1, checksum = 2, codec = 3, plane_sizes = 4, delta = 5 };
};

struct DeltaField {
  enum : std::uint8_t {
    kind = 1,
    base_checksum = 2,
    width = 3,
    index_size = 4,
    values_size = 5,
    stored_index_size = 6
  };
};

struct StorageField {
  enum : std::uint8_t { stream = 1, stream_offset = 2, size = 3, stored_dtype = 4, dtype = 5 };
};

struct TensorField {
  enum : std::uint8_t {
    name = 1,
    dtype = 2,
    shape = 3,
    storage = 4,
    byte_offset = 5,
    strides = 6,
    conjugate = 7,
    negate = 8,
    quantization = 9,
    placement = 10,
    sparse = 11,
    original_name = 12,
    residue = 13
  };
};

struct QuantizationField {
  enum : std::uint8_t { scales = 1, zero_points = 2, axis = 3, has_float_zero_points = 4 };
};

struct PlacementField {
  enum : std::uint8_t { full_shape = 1, start = 2 };
};

struct SparseField {
  enum : std::uint8_t {
    layout = 1,
    values = 2,
    indices = 3,
    starts = 4,
    coalesced = 5,
    lacks_dense_shape = 6,
    device = 7
  };
};

struct ValueField {
  enum : std::uint8_t {
    boolean = 1,
    integer = 2,
    big_integer = 3,
    real = 4,
    text = 5,
    blob = 6,
    tensor = 7,
    list_size = 8,
    tuple_size = 9,
    map_size = 10,
    object = 11,
    exact_type = 12
  };
};

struct ObjectField {
  enum : std::uint8_t { class_name = 1, argument_count = 2, has_state = 3 };
};

struct GraphField {
  enum : std::uint8_t { name = 1, inputs = 2, outputs = 3, nodes = 4, tensors = 5, functions = 6, residue = 7 };
};

struct NodeField {
  enum : std::uint8_t { op = 1, inputs = 2, outputs = 3, name = 4, domain = 5, attributes = 6, residue = 7 };
};

struct AttributeField {
  enum : std::uint8_t { name = 1, value = 2, graphs = 3, residue = 4 };
};

struct ResidueField {
  enum : std::uint8_t { format = 1, data = 2 };
};

}  // namespace tensorctl::native
