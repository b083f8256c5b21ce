// Encodes and decodes the residues of graphs and tensors.
#include "formats/onnx/onnx_residue.h"

#include <vector>

#include "containers/protobuf/wire_builder.h"
#include "containers/protobuf/wire_file.h"
#include "core/wire.h"
#include "formats/onnx/onnx_schema.h"

namespace tensorctl::onnx {
namespace {

/// A field that is a name, or that has names in the fields `inside` it.
struct NameField {
  std::uint32_t number;
  std::vector<NameField> inside{};
};

std::string renamed(std::string_view message, const std::vector<NameField>& names, const Renamer& rename) {
  WireFile file(message);
  WireBuilder result;
  for (ByteRange rest = file.whole(); const auto field = file.next(rest);) {
    const auto name = std::find_if(names.begin(), names.end(),
                                   [&](const NameField& each) { return field->is(each.number, WireType::bytes); });
    if (name == names.end()) {
      result.verbatim(file.verbatim(*field));
    } else {
      const std::string value = file.string(*field);
      result.bytes(field->number, name->inside.empty() ? rename(value) : renamed(value, name->inside, rename));
    }
  }
  return result.take();
}

}  // namespace

Residue onnx_residue(std::string kept) { return {std::string(format_name), std::move(kept)}; }

std::string_view kept_fields(const Residue& residue) {
  return residue.format == format_name ? std::string_view(residue.bytes) : std::string_view();
}

std::string encoded_entry(std::string_view key, std::string_view value) {
  return WireBuilder().bytes(string_string_entry_proto::key, key).bytes(string_string_entry_proto::value, value).take();
}

Residue GraphResidue::encode() const { return onnx_residue(static_cast<char>(role) + kept); }

std::optional<GraphResidue> GraphResidue::of(const Graph& graph) {
  const std::string_view bytes = kept_fields(graph.residue);
  if (bytes.empty()) return std::nullopt;
  return GraphResidue{static_cast<GraphRole>(bytes.front()), std::string(bytes.substr(1))};
}

Residue TensorResidue::encode() const {
  WireBuilder message;
  message.bytes_unless_empty(1, kept).bytes_unless_empty(2, loaded_name).bytes_unless_empty(3, shadowed_name);
  message.integer_unless_zero(4, is_named ? 1 : 0).bytes_unless_empty(5, kept_sparse);
  message.bytes_unless_empty(6, kept_indices).integer_unless_zero(7, has_flat_indices ? 1 : 0);
  return onnx_residue(message.take());
}

std::optional<TensorResidue> TensorResidue::of(const Tensor& tensor) {
  if (tensor.residue.format != format_name) return std::nullopt;
  TensorResidue residue;
  for (WireReader reader(tensor.residue.bytes); reader.next();) {
    switch (reader.field()) {
      case 1: residue.kept = reader.bytes(); break;
      case 2: residue.loaded_name = reader.bytes(); break;
      case 3: residue.shadowed_name = reader.bytes(); break;
      case 4: residue.is_named = reader.boolean(); break;
      case 5: residue.kept_sparse = reader.bytes(); break;
      case 6: residue.kept_indices = reader.bytes(); break;
      case 7: residue.has_flat_indices = reader.boolean(); break;
      default: break;
    }
  }
  return residue;
}

std::string with_renamed_values(std::string_view kept, GraphRole role, const Renamer& rename) {
  const std::vector<NameField> value_info = {{value_info_proto::name}};
  if (role == GraphRole::function) return renamed(kept, {{function_proto::value_info, value_info}}, rename);
  if (role == GraphRole::training) {
    const std::vector<NameField> binding = {{string_string_entry_proto::key}, {string_string_entry_proto::value}};
    return renamed(
        kept, {{training_info_proto::initialization_binding, binding}, {training_info_proto::update_binding, binding}},
        rename);
  }
  const NameField parameter{tensor_annotation::quant_parameter_tensor_names, {{string_string_entry_proto::value}}};
  return renamed(kept,
                 {{graph_proto::input, value_info},
                  {graph_proto::output, value_info},
                  {graph_proto::value_info, value_info},
                  {graph_proto::quantization_annotation, {{tensor_annotation::tensor_name}, parameter}}},
                 rename);
}

std::string with_renamed_node_values(std::string_view kept, const Renamer& rename) {
  if (kept.empty()) return {};
  const NameField sharding{node_device_configuration_proto::sharding_spec, {{sharding_spec_proto::tensor_name}}};
  return renamed(kept, {{node_proto::device_configurations, {sharding}}}, rename);
}

}  // namespace tensorctl::onnx
