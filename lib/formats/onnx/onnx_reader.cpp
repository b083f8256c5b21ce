// Recognises the top-level message, and reads the model's own fields.
#include "formats/onnx/onnx_reader.h"

#include <algorithm>

#include "containers/protobuf/wire_count.h"
#include "containers/protobuf/wire_values.h"
#include "core/ascii.h"
#include "core/fail.h"
#include "formats/kit/file_names.h"
#include "formats/onnx/onnx_graph_reader.h"
#include "formats/onnx/onnx_schema.h"
#include "io/read_hints.h"

namespace tensorctl::onnx {
namespace {

bool is_model(const WireSurvey& survey, const Input& input) {
  if (survey.find(model_proto::ir_version, WireType::varint) == nullptr) return false;
  const bool is_named_so = lower_case(input.label).ends_with(".onnx");
  if (survey.fields.front().number == model_proto::ir_version && is_named_so) return true;
  // Fields may repeat, so in the order of their numbers the graph can come later than a survey looks.
  const auto precedes_graph = [](const WireField& field) { return field.number < model_proto::graph; };
  if (survey.has_more && std::all_of(survey.fields.begin(), survey.fields.end(), precedes_graph)) return true;
  return survey.find(model_proto::graph, WireType::bytes) != nullptr && (!survey.is_malformed || is_named_so);
}

/// The inputs and outputs that come with model zoo files are each one tensor message.
bool is_lone_tensor(const WireSurvey& survey) {
  const auto is_tensor_field = [](const WireField& field) { return field.number <= tensor_proto::metadata_props; };
  return survey.find(tensor_proto::data_type, WireType::varint) != nullptr && !survey.is_malformed &&
         survey.fields.front().number <= tensor_proto::data_type &&
         std::all_of(survey.fields.begin(), survey.fields.end(), is_tensor_field);
}

/// They may also be a SequenceProto or an OptionalProto: 1 a name, 2 the kind of element, and from 3 on a field for the
/// elements of each kind. That parses as a tensor with its values in the wrong field.
bool is_lone_sequence(WireFile& file, const WireSurvey& survey) {
  constexpr std::uint64_t of_sequences = 3;
  constexpr std::uint64_t last_kind = 5;
  const WireField* kind = survey.find(tensor_proto::data_type, WireType::varint);
  if (kind == nullptr || kind->bits > last_kind || survey.is_malformed || survey.is_cut_off) return false;
  const auto elements = static_cast<std::uint32_t>(tensor_proto::data_type + kind->bits);
  const auto belongs = [&](const WireField& field) {
    return &field == kind || field.is(tensor_proto::dims, WireType::bytes) || field.is(elements, WireType::bytes);
  };
  if (!std::all_of(survey.fields.begin(), survey.fields.end(), belongs)) return false;
  const WireField* first = survey.find(elements, WireType::bytes);
  if (first == nullptr) {
    // A tensor without values has a dimension of 0, which no name has.
    const WireField* name = survey.find(tensor_proto::dims, WireType::bytes);
    return name != nullptr && file.string(*name).find('\0') == std::string::npos;
  }
  // For this kind alone, the field is the right one for a tensor.
  const WireSurvey inner = file.survey(first->payload);
  const WireField* inner_kind = inner.find(tensor_proto::data_type, WireType::varint);
  return kind->bits != of_sequences ||
         (inner_kind != nullptr && inner_kind->bits != of_sequences && is_lone_sequence(file, inner));
}

bool probe(const Input& input) {
  WireFile file(input.file, input.label, input.options.limits);
  const WireSurvey survey = file.survey(file.whole());
  return is_lone_tensor(survey) || is_model(survey, input);
}

void read_model(WireFile& file, TensorReader& tensors, Checkpoint& checkpoint) {
  std::int64_t ir_version = 0;
  bool has_opset = false;
  std::optional<ByteRange> main_graph;
  std::vector<WireField> definitions;
  Map metadata;
  std::string kept;
  for (ByteRange rest = file.whole(); const auto field = file.next(rest);) {
    file.count_value();
    switch (field->number) {
      case model_proto::graph:
        if (main_graph) fail(ErrorCode::corrupt, "it has two graphs (two files joined together?)");
        main_graph = field->message();
        break;
      case model_proto::training_info:
      case model_proto::functions: definitions.push_back(*field); break;
      case model_proto::metadata_props: {
        std::string key = file.find_string(field->message(), string_string_entry_proto::key);
        std::string value = file.find_string(field->message(), string_string_entry_proto::value);
        if (file.string(*field) != encoded_entry(key, value)) kept += file.verbatim(*field);
        metadata.entries.push_back({text_or_blob(std::move(key)), text_or_blob(std::move(value))});
        break;
      }
      default:
        if (field->number == model_proto::ir_version) ir_version = field->int64();
        has_opset = has_opset || field->number == model_proto::opset_import;
        kept += file.verbatim(*field);
    }
  }
  if (ir_version > newest_ir_version) {
    fail(ErrorCode::unsupported, "its ONNX IR version {} is newer than {}, the last that this build reads", ir_version,
         newest_ir_version);
  }
  // A protobuf file that is cut between two fields still parses. The opsets come after the graph.
  if (!main_graph || (ir_version >= 3 && !has_opset)) {
    fail(ErrorCode::corrupt, "it ends without {} (cut off by an incomplete download?)",
         main_graph ? "the list of opsets" : "a graph");
  }

  GraphReader graphs(file, tensors);
  Graph graph = graphs.main_graph(*main_graph);
  for (const WireField& field : definitions) {
    graph.functions.push_back(field.number == model_proto::functions ? graphs.function(field.message())
                                                                     : graphs.training(field.message()));
  }
  checkpoint.graph = std::move(graph);
  if (!metadata.entries.empty()) checkpoint.metadata = std::move(metadata);
  checkpoint.residue = onnx_residue(std::move(kept));
}

enum OnnxMessage : std::uint8_t { in_model, in_graph, in_function, in_node, in_attribute };
constexpr auto onnx_count_rules = std::to_array<CountRule>({
    {in_model, model_proto::graph, in_graph},
    {in_model, model_proto::functions, in_function},
    {in_graph, graph_proto::node, in_node},
    {in_graph, graph_proto::initializer},
    {in_graph, graph_proto::input},
    {in_graph, graph_proto::output},
    {in_function, function_proto::node, in_node},
    {in_function, function_proto::input},
    {in_function, function_proto::output},
    {in_node, node_proto::input},
    {in_node, node_proto::output},
    {in_node, node_proto::attribute, in_attribute},
    {in_attribute, attribute_proto::g, in_graph},
    {in_attribute, attribute_proto::graphs, in_graph},
    {in_attribute, attribute_proto::strings},
    {in_attribute, attribute_proto::tensors},
    {in_attribute, attribute_proto::floats, {}, WireType::fixed32},
    {in_attribute, attribute_proto::ints, {}, WireType::varint},
});

/// Models that were exported together may keep their tensors in one data file. What the others keep there is theirs.
void account_for_other_models(const Input& input, SideFiles& side_files, Origin& origin) {
  const Location folder = input.place.folder();
  std::vector<std::string> sharing;
  std::vector<std::string> names;
  try {
    names = folder.list();
  } catch (const Error& error) {
    // Where nothing can be listed, those bytes are reported as unread.
    if (error.code() != ErrorCode::unsupported) throw;
  }
  for (const std::string& name : names) {
    if (name == input.place.name() || !lower_case(name).ends_with(".onnx")) continue;
    try {
      const Input other = input.open_other(folder.inside(name));
      WireFile file(other.file, other.label, other.options.limits);
      count_ahead_when_large(file, file.whole(), onnx_count_rules);
      Checkpoint model;
      TensorReader tensors(file, other, model);
      read_model(file, tensors, model);
      if (side_files.share_with(tensors.side_files())) sharing.push_back(name);
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
      // A model that does not open accounts for nothing.
      continue;
    }
    if (!side_files.has_unclaimed_bytes()) break;
  }
  if (!sharing.empty()) origin.notes.push_back("its external data also holds tensors of " + name_list(sharing));
}

Checkpoint open(const Input& input) {
  Checkpoint checkpoint;
  checkpoint.origin.files.push_back(input.source_file(false));
  WireFile file(input.file, input.label, input.options.limits);
  count_ahead_when_large(file, file.whole(), onnx_count_rules);
  TensorReader tensors(file, input, checkpoint);
  if (const WireSurvey survey = file.survey(file.whole()); is_lone_tensor(survey)) {
    if (is_lone_sequence(file, survey)) {
      fail(
          ErrorCode::unsupported,
          "this is an ONNX sequence or optional value, as test data has them; only models and single tensors are read");
    }
    const std::string name = file.find_string(file.whole(), tensor_proto::name);
    tensors.add_constant(file.whole(), false, name.empty() ? "tensor" : name);
  } else {
    read_model(file, tensors, checkpoint);
  }
  if (tensors.side_files().has_unclaimed_bytes())
    account_for_other_models(input, tensors.side_files(), checkpoint.origin);
  tensors.describe_origin();
  return checkpoint;
}

}  // namespace

const InputFormat input_format{.name = format_name, .evidence = Evidence::few_fields, .probe = probe, .open = open};

}  // namespace tensorctl::onnx
