// Nests the graph's nodes as modules, and moves the weights to a file of their own if need be.
#include "formats/bigdl/bigdl_writer.h"

#include "core/fail.h"
#include "core/values/typed_values.h"
#include "formats/bigdl/attribute_values.h"
#include "formats/bigdl/bigdl_tensor_writer.h"
#include "formats/kit/text_metadata.h"

namespace tensorctl::bigdl {
namespace {

std::unordered_set<std::int32_t> module_ids_of(const Graph& graph) {
  std::unordered_set<std::int32_t> ids;
  for (const Node& node : graph.nodes) {
    if (node.residue.format != format_name) continue;
    WireFile kept(node.residue.bytes);
    ids.insert(static_cast<std::int32_t>(kept.find_int64(kept.whole(), big_dl_module::id)));
  }
  return ids;
}

/// Nests the nodes again, as their attributes say.
class ModuleWriter {
 public:
  ModuleWriter(const Graph& graph, TensorWriter& tensors)
      : graph_(graph),
        tensors_(tensors),
        encoder_{[this](const Value& value) { return tensor(value); },
                 [this](const Value& value) { return module(value, nullptr).take(); }} {
    for (const Node& node : graph.nodes) unwritten_[node.name] = &node;
  }

  /// `global_storage` is left out if it is null.
  WireBuilder root(WireBuilder* global_storage) {
    WireBuilder message = module(text_or_blob(graph_.name), global_storage);
    if (!unwritten_.empty()) {
      fail(ErrorCode::unsupported, "BigDL cannot hold the node {}, which is in no container",
           quote(unwritten_.begin()->first));
    }
    if (const std::vector<std::string> unused = tensors_.unused_tensors(); !unused.empty()) {
      fail(ErrorCode::unsupported, Remedy::exclude, "BigDL holds only the tensors of its modules, and none has {}",
           name_list(unused));
    }
    return message;
  }

 private:
  std::string tensor(const Value& value) {
    if (const auto* reference = value.get_if<TensorRef>()) return tensors_.descriptor(reference->name);
    if (const auto* null_tensor = value.get_if<Blob>()) return null_tensor->bytes;
    fail(ErrorCode::unsupported, "BigDL needs a tensor where the graph has {}", printable(to_string(value), 40));
  }

  WireBuilder module(const Value& name, WireBuilder* global_storage) {
    const auto entry = unwritten_.extract(find_bytes(name) != nullptr ? *find_bytes(name) : "");
    if (!entry || entry.mapped()->residue.format != format_name) {
      fail(ErrorCode::unsupported, "the node {} is missing, is in two containers, or is no BigDL module",
           printable(to_string(name), 80));
    }
    check_limit(++depth_, Limits().max_nesting + 1, "the nesting of modules", "max_nesting");
    const Node& node = *entry.mapped();
    WireBuilder message(node.residue.bytes);
    for (const ModuleField& field : {sub_modules_field, weight_field, bias_field}) add_field(node, field, message);
    message.bytes(big_dl_module::module_type, node.domain.empty() ? node.op : node.domain + "." + node.op);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.residue.format != format_name)
        message.bytes(big_dl_module::attr, encoder_.encode_entry(attribute.name, attribute.value));
    }
    if (global_storage != nullptr) message.message(big_dl_module::attr, std::move(*global_storage));
    add_field(node, parameters_field, message);
    --depth_;
    return message;
  }

  void add_field(const Node& node, const ModuleField& field, WireBuilder& message) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.residue != Residue{std::string(format_name), std::to_string(field.number)}) continue;
      const std::vector<Value>* items = attribute.value.find_items();
      for (const Value& item : items != nullptr ? std::span(*items) : std::span(&attribute.value, 1)) {
        message.bytes(field.number,
                      field.number == big_dl_module::sub_modules ? module(item, nullptr).take() : tensor(item));
      }
    }
  }

  const Graph& graph_;
  TensorWriter& tensors_;
  AttributeEncoder encoder_;
  std::map<std::string, const Node*> unwritten_;
  std::uint64_t depth_ = 0;
};

const Graph& module_tree_of(const Checkpoint& checkpoint) {
  if (!checkpoint.graph || checkpoint.graph->residue.format != format_name) {
    fail(ErrorCode::unsupported,
         "only a checkpoint with a BigDL module tree can be written as BigDL, since the format has no plain list of "
         "tensors");
  }
  return *checkpoint.graph;
}

std::vector<Loss> check(const Checkpoint& checkpoint) {
  module_tree_of(checkpoint);
  std::vector<std::string> renamed;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (was_renamed(tensor)) renamed.push_back(tensor.name);
    static_cast<void>(element_type_of(tensor));
    if (tensor.quantization || tensor.placement) {
      in_tensor(tensor.name, [] {
        fail(ErrorCode::unsupported, "BigDL cannot hold quantization scales, or a place in a larger tensor");
      });
    }
  }
  std::vector<Loss> losses;
  if (!renamed.empty()) {
    losses.push_back(
        {LossKind::metadata, "BigDL names only modules, so it cannot keep the new names " + name_list(renamed)});
  }
  check_no_metadata(checkpoint.metadata, "BigDL", losses);
  return losses;
}

SaveReport write(const Checkpoint& checkpoint, const Output& output) {
  write_model(checkpoint, output, largest_protobuf_message);
  return {};
}

constexpr std::array<std::string_view, 2> extensions = {".bigdl", ".model"};

}  // namespace

void write_model(const Checkpoint& checkpoint, const Output& output, std::uint64_t largest_file) {
  const Graph& graph = module_tree_of(checkpoint);
  TensorWriter tensors(checkpoint, module_ids_of(graph));
  WireBuilder global_storage = tensors.global_storage();
  WireBuilder model = ModuleWriter(graph, tensors).root(&global_storage);
  if (model.size() > largest_file) {
    require_named_output(output, "a BigDL model over 2 GiB needs a separate weight file");
    const std::filesystem::path weights = output.path.extension() == ".bin"
                                              ? std::filesystem::path(output.path.string() + ".bin")
                                              : std::filesystem::path(output.path).replace_extension(".bin");
    model = ModuleWriter(graph, tensors).root(nullptr);
    write_weight_file(tensors.storages(), output.transaction.create(weights), output.options.threads);
  }
  model.write(output.transaction.create(output.path), output.options.threads);
}

const OutputFormat output_format{
    .name = format_name, .extensions = extensions, .holds_graph = true, .check = check, .write = write};

}  // namespace tensorctl::bigdl
