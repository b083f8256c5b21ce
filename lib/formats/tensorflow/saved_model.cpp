// Chooses a meta graph, and links its variables and signatures.
#include "formats/tensorflow/saved_model.h"

#include <algorithm>
#include <map>
#include <set>

#include "containers/protobuf/wire_values.h"
#include "core/fail.h"
#include "formats/kit/same_bytes.h"
#include "formats/tensorflow/bundle_reader.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/tensorflow_schema.h"
#include "io/read_hints.h"
#include "tensorctl/content.h"

namespace tensorctl::tensorflow {
namespace {

constexpr std::int64_t newest_schema_version = 1;

ByteRange part_of(WireFile& file, ByteRange message, std::uint32_t number) {
  const std::optional<WireField> field = file.find(message, number);
  return field ? field->message() : ByteRange();
}

/// A protobuf map of messages, whose order in the file means nothing.
std::map<std::string, ByteRange> map_of(WireFile& file, ByteRange message, std::uint32_t number) {
  std::map<std::string, ByteRange> entries;
  while (const auto field = file.next(message)) {
    if (field->number != number) continue;
    file.count_value();
    entries[file.find_string(field->message(), map_entry::key)] = part_of(file, field->message(), map_entry::value);
  }
  return entries;
}

std::vector<std::string> tags_of(WireFile& file, ByteRange meta_graph) {
  return repeated_strings(file, part_of(file, meta_graph, meta_graph_def::meta_info_def), meta_info_def::tags);
}

/// The one for serving, or else the first.
ByteRange choose_meta_graph(WireFile& file, Origin& origin) {
  std::vector<ByteRange> all;
  for (ByteRange rest = file.whole(); const auto field = file.next(rest);) {
    file.count_value();
    if (field->number == saved_model::meta_graphs) all.push_back(field->message());
    if (field->number == saved_model::saved_model_schema_version && field->int64() > newest_schema_version) {
      fail(ErrorCode::unsupported, "its SavedModel schema version {} is newer than {}, the last that this build reads",
           field->int64(), newest_schema_version);
    }
  }
  const auto serving = std::find_if(
      all.begin(), all.end(), [&](ByteRange each) { return tags_of(file, each) == std::vector<std::string>{"serve"}; });
  const ByteRange chosen = serving == all.end() ? all.at(0) : *serving;
  if (all.size() > 1) {
    origin.notes.push_back(
        text("of its {} graphs, read the one tagged {}", all.size(), name_list(tags_of(file, chosen))));
  }
  return chosen;
}

/// The signatures become metadata, and say what the graph's inputs and outputs are.
void describe(WireFile& file, ByteRange meta_graph, Graph& graph, Value& metadata) {
  List tags;
  for (std::string& tag : tags_of(file, meta_graph)) tags.items.push_back(text_or_blob(std::move(tag)));
  metadata.set("tags", std::move(tags));
  metadata.set("tensorflow_version",
               text_or_blob(file.find_string(part_of(file, meta_graph, meta_graph_def::meta_info_def),
                                             meta_info_def::tensorflow_version)));

  std::set<std::string> inputs;
  std::set<std::string> outputs;
  const auto side_of = [&](ByteRange signature, std::uint32_t number, std::set<std::string>& edges) {
    Map side;
    for (const auto& [key, info] : map_of(file, signature, number)) {
      const std::string edge = file.find_string(info, tensor_info::name);
      side.entries.push_back({text_or_blob(key), text_or_blob(edge)});
      edges.insert(edge_name(edge));
    }
    return side;
  };
  Map signatures;
  for (const auto& [name, signature] : map_of(file, meta_graph, meta_graph_def::signature_def)) {
    if (name.starts_with("__saved_model_")) continue;
    Value sides;
    sides.set("inputs", side_of(signature, signature_def::inputs, inputs));
    sides.set("outputs", side_of(signature, signature_def::outputs, outputs));
    signatures.entries.push_back({text_or_blob(name), std::move(sides)});
  }
  if (signatures.entries.empty()) return;
  metadata.set("signatures", std::move(signatures));
  graph.inputs.assign(inputs.begin(), inputs.end());
  graph.outputs.assign(outputs.begin(), outputs.end());
}

/// The graphs share the variables, and mostly the constants too. Those that only another graph has are unread.
void report_other_graphs(const Input& input, ByteRange chosen, Checkpoint& checkpoint) {
  WireFile file(input.file, input.label, input.options.limits);
  for (ByteRange rest = file.whole(); const auto field = file.next(rest);) {
    if (field->number != saved_model::meta_graphs || field->message().begin == chosen.begin) continue;
    Checkpoint other;
    std::vector<std::string> own;
    std::uint64_t own_bytes = 0;
    try {
      static_cast<void>(read_graph_def(file, part_of(file, field->message(), meta_graph_def::graph_def),
                                       ListedConstants::large, other));
      for (const Tensor& constant : other.tensors()) {
        const Tensor* known = checkpoint.find(constant.name);
        // One value can stand for terabytes, which are not gone through.
        if (known != nullptr && known->dtype == constant.dtype && known->shape == constant.shape &&
            constant.byte_size() / 16 <= input.file->size() + (1 << 20) &&
            hold_same_bytes(*content_of(*known), *content_of(constant))) {
          continue;
        }
        own.push_back(constant.name);
        own_bytes += constant.byte_size();
      }
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
      return checkpoint.origin.unread.push_back(
          input.unread("another of its graphs: " + error.detail(), field->message().size()));
    }
    if (own.empty()) continue;
    checkpoint.origin.unread.push_back(input.unread(
        text("the constants {} of the graph tagged {}", name_list(own), name_list(tags_of(file, field->message()))),
        own_bytes));
  }
}

bool has_variables(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable";
  });
}

}  // namespace

Checkpoint open_saved_model(const Input& input) {
  Checkpoint checkpoint;
  checkpoint.origin.files.push_back(input.source_file(false));
  WireFile file(input.file, input.label, input.options.limits);
  const ByteRange meta_graph = choose_meta_graph(file, checkpoint.origin);

  const Location index = input.place.beside("variables/variables.index");
  const bool has_bundle = index.exists();
  if (has_bundle) read_bundle(input.open_other(index), checkpoint);
  std::vector<std::string> variables;
  for (const Tensor& tensor : checkpoint.tensors()) variables.push_back(tensor.name);

  Graph graph =
      read_graph_def(file, part_of(file, meta_graph, meta_graph_def::graph_def), ListedConstants::large, checkpoint);
  if (!has_bundle && has_variables(graph)) {
    fail(ErrorCode::not_found,
         "the graph has variables, but \"variables/variables.index\" is missing (not copied along with the model?)");
  }
  graph.tensors = std::move(variables);
  describe(file, meta_graph, graph, checkpoint.metadata);
  checkpoint.graph = std::move(graph);
  report_other_graphs(input, meta_graph, checkpoint);
  return checkpoint;
}

}  // namespace tensorctl::tensorflow
