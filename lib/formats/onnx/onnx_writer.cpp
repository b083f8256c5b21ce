// Writes the model's own fields, and decides whether it needs external data.
#include "formats/onnx/onnx_writer.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "formats/kit/flat_output.h"
#include "formats/kit/text_metadata.h"
#include "formats/onnx/onnx_graph_writer.h"

namespace tensorctl::onnx {
namespace {

// For tensors without a graph: old enough for every runtime in use.
constexpr std::int64_t plain_ir_version = 8;
constexpr std::int64_t plain_opset = 18;

bool has_onnx_graph(const Checkpoint& checkpoint) {
  return checkpoint.graph && GraphResidue::of(*checkpoint.graph) && checkpoint.residue.format == format_name;
}

std::vector<Loss> check(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    static_cast<void>(element_type_of(tensor));
    if (tensor.name.empty() && !has_onnx_graph(checkpoint)) {
      fail(ErrorCode::unsupported, Remedy::rename, "ONNX cannot hold a tensor without a name");
    }
  }
  std::vector<Loss> losses;
  if (checkpoint.graph && !has_onnx_graph(checkpoint)) {
    losses.push_back({LossKind::graph, text("the graph of {} did not come from ONNX, and operators are not translated",
                                            count_text(checkpoint.graph->nodes.size(), "node"))});
  }
  check_flat_tensors(checkpoint, "ONNX", losses);
  if (has_external_ties(checkpoint))
    std::erase_if(losses, [](const Loss& loss) { return loss.kind == LossKind::sharing; });
  if (auto loss = text_metadata(checkpoint.metadata, "ONNX", TextRules::protobuf).loss)
    losses.push_back(std::move(*loss));
  return losses;
}

std::string plain_model_fields(const Checkpoint& checkpoint) {
  std::int64_t ir_version = plain_ir_version;
  for (const Tensor& tensor : checkpoint.tensors())
    ir_version = std::max(ir_version, element_type_of(tensor).first_ir_version);
  WireBuilder fields;
  fields.integer(model_proto::ir_version, ir_version).bytes(model_proto::producer_name, "tensorctl");
  fields.bytes(model_proto::opset_import, WireBuilder().integer(operator_set_id_proto::version, plain_opset).take());
  return fields.take();
}

/// The kept fields of a model, with its metadata entries set apart: they count only while the metadata has them too.
struct KeptModel {
  explicit KeptModel(std::string_view kept) {
    WireFile file(kept);
    for (ByteRange rest = file.whole(); const auto field = file.next(rest);) {
      if (field->number != model_proto::metadata_props) {
        others += file.verbatim(*field);
        continue;
      }
      std::string key = file.find_string(field->message(), string_string_entry_proto::key);
      unusual_entries[{std::move(key), file.find_string(field->message(), string_string_entry_proto::value)}] =
          file.string(*field);
    }
  }

  std::map<std::pair<std::string, std::string>, std::string> unusual_entries;
  std::string others;
};

WireBuilder model_message(const Checkpoint& checkpoint, TensorWriter& tensors) {
  const bool is_onnx = has_onnx_graph(checkpoint);
  const Graph plain{.name = "tensors"};
  const Graph& graph = is_onnx ? *checkpoint.graph : plain;
  GraphWriter graphs(checkpoint, tensors);
  const KeptModel kept(is_onnx ? checkpoint.residue.bytes : plain_model_fields(checkpoint));
  WireBuilder model(kept.others);
  model.message(model_proto::graph, graphs.main_graph(graph));
  for (const auto& entry : text_metadata(checkpoint.metadata, "ONNX", TextRules::protobuf).entries) {
    const auto unusual = kept.unusual_entries.find(entry);
    model.bytes(model_proto::metadata_props,
                unusual != kept.unusual_entries.end() ? unusual->second : encoded_entry(entry.first, entry.second));
  }
  graphs.add_definitions(graph, GraphRole::training, model);
  graphs.add_definitions(graph, GraphRole::function, model);
  return model;
}

SaveReport write(const Checkpoint& checkpoint, const Output& output) {
  write_model(checkpoint, output, largest_protobuf_message);
  return {};
}

constexpr std::array<std::string_view, 1> extensions = {".onnx"};

}  // namespace

void write_model(const Checkpoint& checkpoint, const Output& output, std::uint64_t largest_file) {
  const bool has_ties = has_external_ties(checkpoint);
  if (!has_ties) {
    TensorWriter tensors(checkpoint, std::nullopt);
    WireBuilder model = model_message(checkpoint, tensors);
    if (model.size() <= largest_file)
      return model.write(output.transaction.create(output.path), output.options.threads);
  }
  require_named_output(output, has_ties ? "ONNX keeps tied tensors in an external data file"
                                        : "an ONNX model over 2 GiB needs an external data file");
  const std::filesystem::path data_path = output.path.string() + ".data";
  TensorWriter tensors(checkpoint, data_path.filename().string());
  WireBuilder model = model_message(checkpoint, tensors);
  if (model.size() > largest_file) {
    fail(ErrorCode::unsupported, "the graph, strings and small tensors take {}, more than an ONNX file can hold",
         size_text(model.size()));
  }
  tensors.write_data_file(output.transaction.create(data_path), output.options.threads);
  model.write(output.transaction.create(output.path), output.options.threads);
}

const OutputFormat output_format{.name = format_name,
                                 .extensions = extensions,
                                 .holds_graph = true,
                                 .check = check,
                                 .write = write,
                                 .keeps_layout = is_written_sparse};

}  // namespace tensorctl::onnx
