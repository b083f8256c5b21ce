// Fills in protobuf's generated messages.
#include "native/write/manifest_encoder.h"

#include <tensorctl/v1/checkpoint.pb.h>

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "core/fail.h"
#include "core/overloaded.h"
#include "native/read/manifest_values.h"

namespace tensorctl::native {
namespace {

// What we write must open with the default limits.
constexpr Limits reader_limits;

/// Appends one element of a Manifest field, so that the whole manifest never exists as message objects.
void append_field(std::string& manifest, int number, const google::protobuf::MessageLite& message) {
  const std::size_t byte_size = message.ByteSizeLong();
  check_limit(byte_size, reader_limits.max_index_bytes, "the size of the manifest", "max_index_bytes");
  protozero::add_varint_to_buffer(&manifest, static_cast<std::uint64_t>(number) << 3 | 2);
  protozero::add_varint_to_buffer(&manifest, byte_size);
  manifest.resize(manifest.size() + byte_size);
  auto* const place = reinterpret_cast<std::uint8_t*>(manifest.data() + manifest.size() - byte_size);
  static_cast<void>(message.SerializeWithCachedSizesToArray(place));
}

template <class Field, class Values>
void add_all(Field* field, const Values& values) {
  for (const auto& value : values) *field->Add() = static_cast<typename Field::value_type>(value);
}

void fill(const Residue& residue, v1::Residue& message) {
  message.set_format(residue.format);
  message.set_data(residue.bytes);
}

template <class Message>
void fill_residue(const Residue& residue, Message& holder) {
  if (residue != Residue()) fill(residue, *holder.mutable_residue());
}

void fill_view(const Tensor& tensor, std::optional<StorageId> storage, v1::Tensor& message) {
  message.set_dtype(static_cast<v1::DType>(tensor.dtype));
  add_all(message.mutable_shape(), tensor.shape);
  if (storage) message.set_storage(*storage);
  message.set_byte_offset(tensor.byte_offset);
  add_all(message.mutable_strides(), tensor.strides);
  message.set_conjugate(tensor.conjugate);
  message.set_negate(tensor.negate);
}

void fill(const Tensor& tensor, const TensorStorages& storages, v1::Tensor& message) {
  message.set_name(tensor.name);
  fill_view(tensor, storages.own, message);
  if (tensor.quantization) {
    v1::Quantization& quantization = *message.mutable_quantization();
    add_all(quantization.mutable_scales(), tensor.quantization->scales);
    add_all(quantization.mutable_zero_points(), tensor.quantization->zero_points);
    if (tensor.quantization->axis) quantization.set_axis(*tensor.quantization->axis);
    quantization.set_has_float_zero_points(tensor.quantization->has_float_zero_points);
  }
  if (tensor.placement) {
    add_all(message.mutable_placement()->mutable_full_shape(), tensor.placement->full_shape);
    add_all(message.mutable_placement()->mutable_start(), tensor.placement->start);
  }
  if (tensor.sparse) {
    v1::Sparse& sparse = *message.mutable_sparse();
    sparse.set_layout(static_cast<v1::Sparse::Layout>(tensor.sparse->layout));
    fill_view(tensor.sparse->values, storages.values, *sparse.mutable_values());
    fill_view(tensor.sparse->indices, storages.indices, *sparse.mutable_indices());
    if (tensor.sparse->starts) fill_view(*tensor.sparse->starts, storages.starts, *sparse.mutable_starts());
    sparse.set_coalesced(tensor.sparse->coalesced);
    sparse.set_lacks_dense_shape(tensor.sparse->lacks_dense_shape);
    sparse.set_device(tensor.sparse->device);
  }
  if (tensor.original_name) message.set_original_name(*tensor.original_name);
  fill_residue(tensor.residue, message);
}

void fill(const Value& value, v1::Value& message) {
  const auto size_of = [](const auto& children) { return static_cast<std::uint32_t>(children.size()); };
  std::visit(Overloaded{[](std::monostate) {}, [&](bool flag) { message.set_boolean(flag); },
                        [&](std::int64_t number) { message.set_integer(number); },
                        [&](const BigInteger& number) {
                          require_decimal(number.decimal, ErrorCode::invalid_argument);
                          message.set_big_integer(number.decimal);
                        },
                        [&](double number) { message.set_real(number); },
                        [&](const std::string& content) { message.set_text(content); },
                        [&](const Blob& blob) { message.set_blob(blob.bytes); },
                        [&](const TensorRef& reference) { message.set_tensor(reference.name); },
                        [&](const List& list) { message.set_list_size(size_of(list.items)); },
                        [&](const Tuple& tuple) { message.set_tuple_size(size_of(tuple.items)); },
                        [&](const Map& map) { message.set_map_size(size_of(map.entries)); },
                        [&](const Object& object) {
                          message.mutable_object()->set_class_name(object.class_name);
                          message.mutable_object()->set_argument_count(size_of(object.arguments));
                          message.mutable_object()->set_has_state(object.state != nullptr);
                        }},
             value.data);
  message.set_exact_type(value.exact_type);
}

/// Calls `emit` for the value and then for everything inside it.
void flatten(const Value& value, std::uint64_t depth, const std::function<void(const Value&)>& emit) {
  check_limit(depth, reader_limits.max_nesting, "the nesting of the metadata", "max_nesting");
  emit(value);
  if (const std::vector<Value>* items = value.find_items()) {
    for (const Value& item : *items) flatten(item, depth + 1, emit);
  } else if (const auto* map = value.get_if<Map>()) {
    for (const MapEntry& entry : map->entries) {
      flatten(entry.key, depth + 1, emit);
      flatten(entry.value, depth + 1, emit);
    }
  } else if (const auto* object = value.get_if<Object>()) {
    for (const Value& argument : object->arguments) flatten(argument, depth + 1, emit);
    if (object->state) flatten(*object->state, depth + 1, emit);
  }
}

/// Appends the graphs inside `graph` and then itself, and returns its position.
std::uint32_t append_graph(const Graph& graph, std::uint64_t depth, std::string& manifest, std::uint32_t& graph_count) {
  check_limit(depth, reader_limits.max_nesting, "the nesting of graphs", "max_nesting");
  v1::Graph message;
  message.set_name(graph.name);
  add_all(message.mutable_inputs(), graph.inputs);
  add_all(message.mutable_outputs(), graph.outputs);
  add_all(message.mutable_tensors(), graph.tensors);
  fill_residue(graph.residue, message);
  for (const Node& node : graph.nodes) {
    v1::Node& node_message = *message.add_nodes();
    node_message.set_op(node.op);
    add_all(node_message.mutable_inputs(), node.inputs);
    add_all(node_message.mutable_outputs(), node.outputs);
    node_message.set_name(node.name);
    node_message.set_domain(node.domain);
    fill_residue(node.residue, node_message);
    for (const Attribute& attribute : node.attributes) {
      v1::Attribute& attribute_message = *node_message.add_attributes();
      attribute_message.set_name(attribute.name);
      flatten(attribute.value, 0, [&](const Value& value) { fill(value, *attribute_message.add_value()); });
      for (const Graph& nested : attribute.graphs) {
        attribute_message.add_graphs(append_graph(nested, depth + 1, manifest, graph_count));
      }
      fill_residue(attribute.residue, attribute_message);
    }
  }
  for (const Graph& function : graph.functions)
    message.add_functions(append_graph(function, depth + 1, manifest, graph_count));
  append_field(manifest, v1::Manifest::kGraphsFieldNumber, message);
  return graph_count++;
}

void fill(const Chunk& chunk, v1::Chunk& message) {
  message.set_file_offset(chunk.file_offset);
  message.set_checksum(chunk.checksum);
  if (chunk.delta) {
    v1::Delta& delta = *message.mutable_delta();
    delta.set_kind(static_cast<v1::Delta::Kind>(chunk.delta->kind));
    delta.set_base_checksum(chunk.delta->base_checksum);
    delta.set_width(chunk.delta->width);
    delta.set_index_size(chunk.delta->index_size);
    delta.set_values_size(chunk.delta->values_size);
    delta.set_stored_index_size(chunk.delta->stored_index_size);
  }
  if (!chunk.planes) return;
  message.set_codec(chunk.planes->recoding == Recoding::magnitudes       ? v1::CODEC_MAGNITUDE_PLANES
                    : chunk.planes->recoding == Recoding::exponent_pairs ? v1::CODEC_PAIRED_PLANES
                    : chunk.planes->layout.isolates_exponent             ? v1::CODEC_EXPONENT_PLANES
                                                                         : v1::CODEC_PLANES);
  add_all(message.mutable_plane_sizes(), std::span(chunk.planes->sizes).first(chunk.planes->plane_count()));
}

void fill(const BaseRange& range, v1::BaseRange& message) {
  message.set_stream_offset(range.stream_offset);
  message.set_size(range.size);
  message.set_tensor(range.tensor);
  add_all(message.mutable_axes(), range.axes);
  if (range.dtype) message.set_dtype(static_cast<v1::DType>(*range.dtype));
}

}  // namespace

struct ManifestEncoder::Reused {
  v1::Tensor tensor;
};

ManifestEncoder::ManifestEncoder() : reused_(std::make_unique<Reused>()) {}
ManifestEncoder::~ManifestEncoder() = default;

void ManifestEncoder::add_tensor(const Tensor& tensor, const TensorStorages& storages) {
  reused_->tensor.Clear();
  fill(tensor, storages, reused_->tensor);
  append_field(tensors_, v1::Manifest::kTensorsFieldNumber, reused_->tensor);
}

void ManifestEncoder::set_metadata(const Value& metadata) {
  std::string encoded;
  v1::Value message;
  if (metadata != Value()) {
    flatten(metadata, 0, [&](const Value& value) {
      message.Clear();
      fill(value, message);
      append_field(encoded, v1::Manifest::kMetadataFieldNumber, message);
    });
  }
  metadata_ = std::move(encoded);
}

void ManifestEncoder::set_graph(const Graph& graph) {
  std::string encoded;
  std::uint32_t graph_count = 0;
  append_graph(graph, 0, encoded, graph_count);
  graphs_ = std::move(encoded);
}

void ManifestEncoder::set_residue(const Residue& residue) {
  v1::Manifest message;
  fill_residue(residue, message);
  residue_ = message.SerializeAsString();
}

std::string ManifestEncoder::encode(const Layout& layout) const {
  v1::Manifest head;
  if (!layout.base.empty()) head.add_required_features(std::string(base_feature));
  head.set_base(layout.base);
  std::string manifest = head.SerializeAsString();
  v1::Stream stream_message;
  for (const Stream& stream : layout.streams) {
    stream_message.Clear();
    stream_message.set_size(stream.size);
    stream_message.set_chunk_size(stream.chunk_size);
    for (const Chunk& chunk : std::span(layout.chunks).subspan(stream.first_chunk, stream.chunk_count)) {
      fill(chunk, *stream_message.add_chunks());
    }
    for (const BaseRange& range : stream.base_ranges) fill(range, *stream_message.add_base_ranges());
    append_field(manifest, v1::Manifest::kStreamsFieldNumber, stream_message);
  }
  for (const StorageRecord& storage : layout.storages) {
    v1::Storage message;
    message.set_stream(storage.stream);
    message.set_stream_offset(storage.stream_offset);
    message.set_size(storage.size);
    if (storage.narrowing) {
      message.set_stored_dtype(static_cast<v1::DType>(storage.narrowing->stored_dtype));
      message.set_dtype(static_cast<v1::DType>(storage.narrowing->dtype));
    }
    append_field(manifest, v1::Manifest::kStoragesFieldNumber, message);
  }
  manifest.append(tensors_).append(metadata_).append(graphs_).append(residue_);
  check_limit(manifest.size(), reader_limits.max_index_bytes, "the size of the manifest", "max_index_bytes");
  return manifest;
}

}  // namespace tensorctl::native
