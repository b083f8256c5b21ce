// A tensor is a weight if its buffer has bytes. Each buffer is accounted for, as a tensor's or as metadata.
#include "formats/tflite/tflite_reader.h"

#include <unordered_set>

#include "containers/unread_bytes.h"
#include "containers/zip/zip_reader.h"
#include "core/storages.h"
#include "core/unique_names.h"
#include "core/values/typed_values.h"
#include "formats/kit/blocked_tensors.h"
#include "formats/tflite/operator_options.h"
#include "formats/tflite/tflite_schema.h"
#include "formats/tflite/tflite_tensors.h"

namespace tensorctl::tflite {
namespace {

/// Of metadata buffers and appended files together.
constexpr std::uint64_t most_attached_bytes = 32 << 20;

Value scales_value(const Quantization& quantization) {
  const auto numbers = [](const std::vector<double>& all) {
    return all.size() == 1 ? Value(all.front()) : Value(List{std::vector<Value>(all.begin(), all.end())});
  };
  return Map{{{"scale", numbers(quantization.scales)}, {"zero_point", numbers(quantization.zero_points)}}};
}

template <class Items>
auto& item_at(Items& items, std::int64_t index, std::string_view what) {
  if (index < 0 || index >= std::ssize(items))
    fail(ErrorCode::corrupt, "it refers to {} {}, of {}", what, index, items.size());
  return items[static_cast<std::size_t>(index)];
}

class ModelReader {
 public:
  explicit ModelReader(const Input& input)
      : input_(input), file_(input.file, input.options.limits), model_(FlatTable::root(file_)), blocked_(input.label) {}

  Checkpoint read() && {
    Origin& origin = result_.origin;
    origin.files.push_back(input_.source_file(false));
    read_buffers();
    for (const FlatTable& code : model_.tables(ModelField::operator_codes)) add_operator_code(code);
    for (const FlatTable& subgraph : model_.tables(ModelField::subgraphs)) {
      Graph graph = read_subgraph(subgraph);
      if (result_.graph) {
        result_.graph->functions.push_back(std::move(graph));
      } else {
        result_.graph = std::move(graph);
      }
    }
    if (!result_.graph) fail(ErrorCode::corrupt, "the TFLite model has no subgraph (is its start damaged?)");
    read_metadata();
    read_trailing_data();
    if (!metadata_.entries.empty()) result_.metadata = std::move(metadata_);

    blocked_.describe(origin);
    UnreadGroup unused;
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
      if (buffers_[index].bytes && !buffers_[index].is_used)
        unused.add(std::to_string(index), buffers_[index].bytes->size());
    }
    unused.report(input_.label, "buffer", "that no tensor uses", origin.unread);
    new_options_.report(input_.label, "operator", "with options that are newer than this reader", origin.unread);
    other_schemes_.report(input_.label, "tensor",
                          "listed as integers, with a blockwise or custom quantization that is not read",
                          origin.unread);
    return std::move(result_);
  }

 private:
  struct ModelBuffer {
    /// Null if it is empty.
    StoragePtr bytes;
    bool is_used = false;
  };

  struct OperatorCode {
    std::string name;
    bool is_custom;
  };

  /// The file states no length, so only a buffer past its end shows that it is cut off.
  void read_buffers() {
    for (const FlatTable& buffer : model_.tables(ModelField::buffers)) {
      const ByteRange data = buffer.vector(BufferField::data, 1);
      // In a model over 2 GB, the buffers follow the FlatBuffer.
      const auto offset = buffer.scalar<std::uint64_t>(BufferField::offset);
      const std::uint64_t size = offset > 1 ? buffer.scalar<std::uint64_t>(BufferField::size) : data.size();
      ModelBuffer& added = buffers_.emplace_back();
      try {
        if (size != 0) added.bytes = file_.range(offset > 1 ? offset : data.begin, size, "a buffer");
      } catch (const Error& error) {
        if (!input_.options.salvage || size > max_size) throw;
        added.bytes = unreadable_storage(size, error);
      }
    }
  }

  void add_operator_code(const FlatTable& table) {
    // The old field has one byte, and codes above 127 are only in the new one.
    const std::int32_t code = std::max<std::int32_t>(table.scalar<std::uint8_t>(OperatorCodeField::old_code),
                                                     table.scalar<std::int32_t>(OperatorCodeField::code));
    const bool is_custom = code == custom_operator;
    codes_.push_back({is_custom ? table.string(OperatorCodeField::custom_code) : operator_name(code), is_custom});
  }

  /// Names are only for debugging, and may be absent or repeated.
  std::string unique_name(const FlatTable& described, std::size_t index) {
    std::string name = described.string(TensorField::name);
    if (name.empty()) name = text("tensor_{}", index);
    name = numbering_.next_free(name, [&](const std::string& candidate) { return taken_.contains(candidate); });
    file_.charge(sizeof(std::string) + 2 * name.size());
    taken_.insert(name);
    return name;
  }

  /// False for an activation.
  bool add_if_constant(const FlatTable& described, const std::string& name) {
    const auto index = described.scalar<std::uint32_t>(TensorField::buffer);
    ModelBuffer none;
    ModelBuffer& buffer = index == 0 && buffers_.empty() ? none : item_at(buffers_, index, "buffer");
    if (!buffer.bytes && described.scalar<std::uint32_t>(TensorField::external_buffer) == 0) return false;
    buffer.is_used = true;
    file_.charge(sizeof(Tensor));
    Tensor tensor{.name = name, .dtype = DType::u8, .shape = {1}};
    try {
      read_constant(file_, described, buffer.bytes, input_.options.limits, tensor);
    } catch (const Error& error) {
      tensor = blocked_.block(std::move(tensor), error);
    }
    const std::optional<FlatTable> quantization = described.table(TensorField::quantization);
    if (quantization && quantization->scalar<std::uint8_t>(QuantizationField::details_type) != 0)
      other_schemes_.add(name, 0);
    result_.add(std::move(tensor), input_.options.limits);
    return true;
  }

  Graph read_subgraph(const FlatTable& subgraph) {
    file_.charge(sizeof(Graph));
    Graph graph{.name = subgraph.string(SubgraphField::name)};
    const std::vector<FlatTable> tensors = subgraph.tables(SubgraphField::tensors);
    std::vector<std::string>& names = tensor_names_.emplace_back();
    for (const FlatTable& described : tensors) {
      names.push_back(unique_name(described, names.size()));
      if (add_if_constant(described, names.back())) graph.tensors.push_back(names.back());
    }
    // An input that is left out is -1, and gets the empty name.
    const auto names_in = [&](const FlatTable& table, FlatTable::Field field) {
      std::vector<std::string> listed;
      for (const std::int32_t index : table.numbers<std::int32_t>(field)) {
        listed.push_back(index == -1 ? "" : item_at(names, index, "tensor"));
        file_.charge(sizeof(std::string) + listed.back().size());
      }
      return listed;
    };
    const auto scales_in = [&](const FlatTable& table, FlatTable::Field field) {
      Map scales;
      for (const std::int32_t index : table.numbers<std::int32_t>(field)) {
        const auto found = index == -1 ? nullptr : read_quantization(file_, item_at(tensors, index, "tensor"));
        if (!found) continue;
        file_.charge(sizeof(Value) * (found->scales.size() + found->zero_points.size()));
        scales.entries.push_back({text_or_blob(item_at(names, index, "tensor")), scales_value(*found)});
      }
      return scales;
    };
    graph.inputs = names_in(subgraph, SubgraphField::inputs);
    graph.outputs = names_in(subgraph, SubgraphField::outputs);
    for (MapEntry& entry : scales_in(subgraph, SubgraphField::inputs).entries)
      input_scales_.entries.push_back(std::move(entry));

    for (const FlatTable& operation : subgraph.tables(SubgraphField::operators)) {
      const OperatorCode& code =
          item_at(codes_, operation.scalar<std::uint32_t>(OperatorField::code_index), "operator");
      file_.charge(sizeof(Node) + code.name.size());
      Node& node = graph.nodes.emplace_back(Node{.op = code.name,
                                                 .inputs = names_in(operation, OperatorField::inputs),
                                                 .outputs = names_in(operation, OperatorField::outputs),
                                                 .domain = code.is_custom ? "custom" : ""});
      if (!add_options(file_, operation, node)) new_options_.add(code.name, 0);
      if (Map scales = scales_in(operation, OperatorField::outputs); !scales.entries.empty())
        node.attributes.push_back({"output_quantization", std::move(scales)});
    }
    return graph;
  }

  /// Nothing once these would take too much memory.
  std::optional<Value> read_attached(const Storage& bytes) {
    if (bytes.size() > attached_room_) return std::nullopt;
    attached_room_ -= bytes.size();
    std::string content = read_string(bytes, 0, bytes.size());
    bytes.confirm_reads();
    // Text is padded with NULs.
    std::string trimmed = content.substr(0, content.find_last_not_of('\0') + 1);
    return trimmed.find('\0') == std::string::npos && is_utf8(trimmed) ? Value(std::move(trimmed))
                                                                       : Value(Blob{std::move(content)});
  }

  Value read_signature(const FlatTable& signature) {
    const auto& names = item_at(tensor_names_, signature.scalar<std::uint32_t>(SignatureField::subgraph), "subgraph");
    const auto tensors_in = [&](FlatTable::Field field) {
      Map tensors;
      for (const FlatTable& each : signature.tables(field)) {
        const std::string& name = item_at(names, each.scalar<std::uint32_t>(SignatureTensorField::tensor), "tensor");
        file_.charge(sizeof(MapEntry) + name.size());
        tensors.entries.push_back({text_or_blob(each.string(SignatureTensorField::name)), text_or_blob(name)});
      }
      return tensors;
    };
    file_.charge(3 * sizeof(MapEntry));
    return Map{{{"inputs", tensors_in(SignatureField::inputs)}, {"outputs", tensors_in(SignatureField::outputs)}}};
  }

  void add_setting(const char* key, Map entries) {
    if (!entries.entries.empty()) metadata_.entries.push_back({key, std::move(entries)});
  }

  void read_metadata() {
    if (std::string description = model_.string(ModelField::description); !description.empty())
      metadata_.entries.push_back({"description", text_or_blob(std::move(description))});
    Map entries;
    for (const FlatTable& entry : model_.tables(ModelField::metadata)) {
      ModelBuffer& buffer = item_at(buffers_, entry.scalar<std::uint32_t>(MetadataField::buffer), "buffer");
      Value key = text_or_blob(entry.string(MetadataField::name));
      file_.charge(sizeof(MapEntry));
      std::optional<Value> content = buffer.bytes ? read_attached(*buffer.bytes) : Value("");
      if (!content) continue;
      buffer.is_used = true;
      entries.entries.push_back({std::move(key), std::move(*content)});
    }
    add_setting("metadata", std::move(entries));
    Map signatures;
    for (const FlatTable& signature : model_.tables(ModelField::signatures))
      signatures.entries.push_back({text_or_blob(signature.string(SignatureField::key)), read_signature(signature)});
    add_setting("signatures", std::move(signatures));
    add_setting("input_quantization", std::move(input_scales_));
  }

  /// The metadata tools append a zip archive of labels and vocabularies.
  void read_trailing_data() {
    // Fields that we do not read may lie after the last one that we do.
    constexpr std::uint64_t most_slack = 1024;
    const std::uint64_t end = file_.furthest_end();
    const std::size_t zip_at = read_string(*input_.file, end, std::min(most_slack, file_.size() - end)).find("PK\3\4");
    if (zip_at != std::string::npos) return read_appended_files(end + zip_at);
    if (file_.size() - end <= most_slack) return;
    if (auto rest = find_trailing_data(*input_.file, end, input_.label, "the model"))
      result_.origin.unread.push_back(std::move(*rest));
  }

  /// Its offsets count from the start of the file, or from its own.
  [[nodiscard]] zip::Archive appended_archive(std::uint64_t start) const {
    try {
      return {input_.file, input_.label, input_.options};
    } catch (const Error& error) {
      if (error.code() != ErrorCode::corrupt) throw;
      return {slice_storage(input_.file, start, file_.size() - start), input_.label, input_.options};
    }
  }

  void read_appended_files(std::uint64_t start) {
    Map files;
    UnreadGroup large;
    const zip::Archive archive = appended_archive(start);
    for (const zip::Member& member : archive.members()) {
      if (std::optional<Value> content = read_attached(*archive.open(member))) {
        files.entries.push_back({text_or_blob(member.name), std::move(*content)});
      } else {
        large.add(member.name, member.byte_size);
      }
    }
    large.report(input_.label, "appended file", "too large for metadata", result_.origin.unread);
    add_setting("associated_files", std::move(files));
  }

  const Input& input_;
  PagedFile file_;
  FlatTable model_;
  BlockedTensors blocked_;
  Checkpoint result_;
  std::vector<ModelBuffer> buffers_;
  std::vector<OperatorCode> codes_;
  /// For each subgraph.
  std::vector<std::vector<std::string>> tensor_names_;
  std::unordered_set<std::string> taken_;
  UniqueNames numbering_;
  Map metadata_;
  Map input_scales_;
  UnreadGroup new_options_;
  UnreadGroup other_schemes_;
  std::uint64_t attached_room_ = most_attached_bytes;
};

}  // namespace

Checkpoint read_tflite(const Input& input) { return ModelReader(input).read(); }

}  // namespace tensorctl::tflite
