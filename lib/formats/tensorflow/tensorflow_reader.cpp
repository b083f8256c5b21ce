// Recognises bundles, SavedModels and frozen graphs.
#include "formats/tensorflow/tensorflow_reader.h"

#include <algorithm>

#include "core/fail.h"
#include "formats/tensorflow/bundle_reader.h"
#include "formats/tensorflow/entry_files.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/saved_model.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/tensorflow_schema.h"

namespace tensorctl::tensorflow {
namespace {

bool probe_bundle(const Input& input) {
  // The first key of an index is empty, which makes its first two bytes zero unless the block is compressed.
  const bool starts_as_index = input.head.starts_with(std::string_view("\0\0", 2));
  if (input.place.key().extension() != index_extension)
    return find_index_of(input) || (starts_as_index && ends_as_table(*input.file));
  return starts_as_index || ends_as_table(*input.file);
}

Checkpoint open_bundle(const Input& input) {
  const std::optional<Location> index = find_index_of(input);
  if (index && !index->exists()) {
    fail(ErrorCode::not_found, "the index {} of this checkpoint is missing (not copied along?)", quote(index->name()));
  }
  Checkpoint checkpoint;
  read_bundle(index ? input.open_other(*index) : input, checkpoint);
  return checkpoint;
}

bool is_operator_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_' || character == '>';
  });
}

bool is_graph_def(WireFile& file, ByteRange message) {
  const WireSurvey graph = file.survey(message);
  const WireField* first_node = graph.find(graph_def::node, WireType::bytes);
  if (first_node == nullptr) return false;
  const WireSurvey node = file.survey(first_node->payload);
  const WireField* op = node.find(node_def::op, WireType::bytes);
  return node.find(node_def::name, WireType::bytes) != nullptr && op != nullptr && op->payload.size() < 1024 &&
         is_operator_name(file.string(*op));
}

bool is_saved_model(WireFile& file) {
  const WireSurvey model = file.survey(file.whole());
  const WireField* first = model.find(saved_model::meta_graphs, WireType::bytes);
  if (first == nullptr || model.find(saved_model::saved_model_schema_version, WireType::bytes) != nullptr) return false;
  const WireSurvey meta_graph = file.survey(first->payload);
  if (const WireField* graph = meta_graph.find(meta_graph_def::graph_def, WireType::bytes);
      graph != nullptr && is_graph_def(file, graph->payload)) {
    return true;
  }
  // It may be cut off before the graph begins.
  return model.is_cut_off && !meta_graph.is_malformed &&
         meta_graph.find(meta_graph_def::meta_info_def, WireType::bytes) != nullptr &&
         model.fields.front().is(saved_model::saved_model_schema_version, WireType::varint);
}

bool probe_graph(const Input& input) {
  WireFile file(input.file, input.label, input.options.limits);
  return is_saved_model(file) || is_graph_def(file, file.whole());
}

Checkpoint open_graph(const Input& input) {
  WireFile file(input.file, input.label, input.options.limits);
  if (is_saved_model(file)) return open_saved_model(input);
  Checkpoint checkpoint;
  checkpoint.graph = read_graph_def(file, file.whole(), ListedConstants::all, checkpoint);
  checkpoint.origin.files.push_back(input.source_file(false));
  return checkpoint;
}

}  // namespace

const InputFormat bundle_format{.name = format_name,
                                .evidence = Evidence::name_of_raw_data,
                                .probe = probe_bundle,
                                .open = open_bundle,
                                .find_entry = find_entry};
const InputFormat graph_format{
    .name = format_name, .evidence = Evidence::fields, .probe = probe_graph, .open = open_graph};

}  // namespace tensorctl::tensorflow
