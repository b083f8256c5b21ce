// Names the modules, and orders them by their edges.
#include "formats/bigdl/module_reader.h"

#include <algorithm>

#include "containers/protobuf/wire_values.h"
#include "core/fail.h"
#include "formats/bigdl/attribute_values.h"

namespace tensorctl::bigdl {
namespace {

using Names = std::vector<std::string>;

Attribute field_attribute(const ModuleField& field, Value value) {
  return {std::string(field.attribute), std::move(value), {}, {std::string(format_name), std::to_string(field.number)}};
}

/// A graph is stored from its outputs backwards, in no useful order. The nodes of a loop come last.
std::vector<std::size_t> order_of_execution(const Names& nodes, const std::vector<Names>& inputs) {
  std::unordered_map<std::string_view, std::vector<std::size_t>> readers;
  std::vector<std::size_t> awaited(nodes.size());
  std::vector<std::size_t> order;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (const std::string& input : inputs[node]) readers[input].push_back(node);
    awaited[node] = inputs[node].size();
    if (awaited[node] == 0) order.push_back(node);
  }
  for (std::size_t done = 0; done < order.size(); ++done) {
    for (const std::size_t reader : readers[nodes[order[done]]]) {
      if (--awaited[reader] == 0) order.push_back(reader);
    }
  }
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    if (awaited[node] != 0) order.push_back(node);
  }
  return order;
}

class ModuleReader {
 public:
  ModuleReader(WireFile& file, TensorReader& tensors) : file_(file), tensors_(tensors) {}

  Graph read() {
    graph_.name = claim(own_name(file_.whole()));
    graph_.inputs = {claim("input")};
    graph_.outputs = {graph_.name};
    graph_.residue.format = format_name;
    add_module(file_.whole(), graph_.outputs.front(), graph_.inputs, 0);
    return std::move(graph_);
  }

 private:
  struct Children {
    /// In the order of the file.
    List paths;
    /// By the name that their siblings know them by.
    std::unordered_map<std::string, std::string> paths_by_name;
    bool has_edges = false;
  };

  struct Parts {
    std::vector<ByteRange> children;
    std::vector<std::pair<std::string, ByteRange>> attributes;
    std::vector<WireField> tensors;
  };

  std::string own_name(ByteRange module) {
    std::string name = file_.find_string(module, big_dl_module::name);
    if (!name.empty()) return name;
    const std::string type = file_.find_string(module, big_dl_module::module_type);
    return type.substr(type.rfind('.') + 1) + file_.find_string(module, big_dl_module::name_postfix);
  }

  std::string claim(const std::string& path) {
    file_.count_value();
    file_.count_bytes(4 * path.size());
    return *paths_.insert(repeats_.next_free(path, [&](const std::string& name) { return paths_.contains(name); }))
                .first;
  }

  Parts split(ByteRange message, Node& node) {
    Parts parts;
    node.residue.format = format_name;
    while (const auto field = file_.next(message)) {
      file_.count_value();
      switch (field->number) {
        case big_dl_module::sub_modules: parts.children.push_back(field->message()); break;
        case big_dl_module::module_type: node.op = file_.string(*field); break;
        case big_dl_module::weight:
        case big_dl_module::bias:
        case big_dl_module::parameters: parts.tensors.push_back(*field); break;
        case big_dl_module::attr: {
          std::string key = file_.find_string(field->message(), map_entry::key);
          const std::optional<WireField> value = file_.find(field->message(), map_entry::value);
          if (key != global_storage_name) {
            parts.attributes.emplace_back(std::move(key), value ? value->message() : ByteRange());
          } else if (value) {
            tensors_.add_global_storage(value->message());
          }
          break;
        }
        default: node.residue.bytes += file_.verbatim(*field);
      }
    }
    // A protobuf file that is cut between two fields still parses. BigDL writes the version after the attributes.
    WireFile kept(node.residue.bytes);
    if (node.op.empty() || !kept.find(kept.whole(), big_dl_module::version)) {
      fail(ErrorCode::corrupt, "the module {} ends without its {} (cut off by an incomplete download?)",
           quote(node.name), node.op.empty() ? "type" : "version");
    }
    if (const std::size_t dot = node.op.rfind('.'); dot != std::string::npos) {
      node.domain = node.op.substr(0, dot);
      node.op.erase(0, dot + 1);
    }
    return parts;
  }

  void add_module(ByteRange message, const std::string& path, const Names& inputs, std::uint64_t depth) {
    file_.check_depth(depth);
    Node node{.inputs = inputs, .outputs = {path}, .name = path};
    for (const std::string& input : inputs) file_.count_bytes(input.size() + sizeof(std::string));
    const Parts parts = split(message, node);
    Children children = add_children(parts.children, node, depth);

    // Containers and wrappers repeat the parameters of what they hold, and an initial weight is often the parameter
    // itself. A tensor is named where it is first seen, so modules come first, then parameters, then the rest.
    const AttributeDecoder decoder{
        file_, [&](ByteRange tensor, const std::string& name) { return tensors_.describe(tensor, name); },
        [&](ByteRange module, std::uint64_t module_depth) {
          std::string inner = claim(path + "/" + own_name(module));
          add_module(module, inner, inputs, module_depth);
          return text_or_blob(std::move(inner));
        }};
    node.attributes.resize(parts.attributes.size());
    const auto decode_attributes = [&](bool of_modules) {
      for (std::size_t index = 0; index < parts.attributes.size(); ++index) {
        const auto& [name, value] = parts.attributes[index];
        if (holds_modules(file_, value) != of_modules) continue;
        node.attributes[index] = {name, decoder.decode(value, text("{}/{}", path, name), depth)};
      }
    };
    decode_attributes(true);
    // The order of a graph's nodes means nothing, nor then does that of their parameters.
    const std::string_view list_type = children.has_edges ? "set" : "";
    add_parameters(parts.tensors, list_type, node);
    decode_attributes(false);

    if (!children.paths.items.empty()) {
      node.inputs = results_of(children, node);
      node.attributes.push_back(field_attribute(sub_modules_field, typed(std::move(children.paths), list_type)));
    }
    graph_.nodes.push_back(std::move(node));
  }

  Children add_children(const std::vector<ByteRange>& messages, const Node& parent, std::uint64_t depth) {
    Children children;
    Names paths;
    for (const ByteRange message : messages) {
      const std::string name = own_name(message);
      paths.push_back(claim(parent.name + "/" + name));
      children.paths.items.push_back(text_or_blob(paths.back()));
      children.paths_by_name[name] = paths.back();
      children.has_edges = children.has_edges || file_.find(message, big_dl_module::pre_modules);
    }
    std::vector<Names> inputs;
    for (std::size_t index = 0; index < messages.size(); ++index) {
      Names& own = inputs.emplace_back(repeated_strings(file_, messages[index], big_dl_module::pre_modules));
      for (std::string& input : own) input = path_of(children, input);
      if (own.empty() && is_sequential(parent) && index > 0) own = {paths[index - 1]};
    }
    for (const std::size_t index : order_of_execution(paths, inputs)) {
      add_module(messages[index], paths[index], inputs[index].empty() ? parent.inputs : inputs[index], depth + 1);
    }
    return children;
  }

  static bool is_sequential(const Node& node) { return node.op == "Sequential"; }

  std::string path_of(const Children& children, const std::string& name) {
    const auto found = children.paths_by_name.find(name);
    if (found == children.paths_by_name.end()) return name;
    file_.count_bytes(found->second.size());
    return found->second;
  }

  /// The children whose outputs make up that of the container.
  Names results_of(const Children& children, const Node& container) {
    if (is_sequential(container)) return {*find_bytes(children.paths.items.back())};
    const auto named = std::find_if(
        container.attributes.begin(), container.attributes.end(),
        [](const Attribute& each) { return each.name == "outputNames" && each.value.find_items() != nullptr; });
    const bool is_named = named != container.attributes.end();
    Names results;
    for (const Value& item : is_named ? *named->value.find_items() : children.paths.items) {
      if (const std::string* name = find_bytes(item)) results.push_back(is_named ? path_of(children, *name) : *name);
    }
    return results;
  }

  void add_parameters(const std::vector<WireField>& fields, std::string_view list_type, Node& node) {
    const auto count = std::count_if(fields.begin(), fields.end(),
                                     [](const WireField& field) { return field.number == big_dl_module::parameters; });
    List parameters;
    for (const WireField& field : fields) {
      const bool is_listed = field.number == big_dl_module::parameters;
      const ModuleField& role =
          (is_listed ? parameters.items.empty() : field.number == big_dl_module::weight) ? weight_field : bias_field;
      const std::string name =
          is_listed && count > 2 ? text("parameters.{}", parameters.items.size()) : std::string(role.attribute);
      Value tensor = tensors_.describe(field.message(), text("{}/{}", node.name, name));
      if (is_listed) {
        parameters.items.push_back(std::move(tensor));
      } else {
        node.attributes.push_back(field_attribute(role, std::move(tensor)));
      }
    }
    if (count != 0)
      node.attributes.push_back(field_attribute(parameters_field, typed(std::move(parameters), list_type)));
  }

  WireFile& file_;
  TensorReader& tensors_;
  Graph graph_;
  std::unordered_set<std::string> paths_;
  UniqueNames repeats_;
};

}  // namespace

Graph read_modules(WireFile& file, TensorReader& tensors) { return ModuleReader(file, tensors).read(); }

}  // namespace tensorctl::bigdl
