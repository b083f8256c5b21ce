// Prints a graph as lines of text, or as DOT.
#include "tensorctl/graph_text.h"

#include <unordered_map>

#include "core/format.h"
#include "tensorctl/text.h"

namespace tensorctl {
namespace {

constexpr std::size_t longest_edge_name = 200;
constexpr std::size_t longest_attribute = 60;

std::string edge_list(const std::vector<std::string>& names) {
  std::string list;
  // An optional input that is left out has no name.
  for (const std::string& name : names)
    list += (list.empty() ? "" : ", ") + (name.empty() ? "_" : printable(name, longest_edge_name));
  return list;
}

std::string operator_name(const Node& node) {
  return printable(node.domain.empty() ? node.op : node.domain + "." + node.op, longest_edge_name);
}

std::string node_line(const Node& node) {
  std::string line = node.outputs.empty() ? "" : edge_list(node.outputs) + " = ";
  line += text("{}({})", operator_name(node), edge_list(node.inputs));
  std::string attributes;
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graphs.empty()) continue;
    attributes += text("{}{}: {}", attributes.empty() ? "" : ", ", printable(attribute.name, longest_attribute),
                       printable(to_string(attribute.value), longest_attribute));
  }
  if (!attributes.empty()) line += " {" + attributes + "}";
  // A name that the first output repeats, as exporters make them, would only be noise.
  if (!node.name.empty() && (node.outputs.empty() || !node.outputs.front().starts_with(node.name)))
    line += "  # " + printable(node.name, longest_edge_name);
  return line;
}

void append_graph(const Graph& graph, std::string_view title, std::size_t depth, std::string& lines) {
  const std::string indent(2 * depth, ' ');
  lines += text("{}{}{}{}({}) -> ({})\n", indent, title, graph.name.empty() ? "" : " ",
                printable(graph.name, longest_edge_name), edge_list(graph.inputs), edge_list(graph.outputs));
  for (const Node& node : graph.nodes) {
    lines += text("{}  {}\n", indent, node_line(node));
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& nested : attribute.graphs)
        append_graph(nested, printable(attribute.name, longest_attribute) + ": graph", depth + 2, lines);
    }
  }
  for (const Graph& function : graph.functions) append_graph(function, "function", depth + 1, lines);
}

/// For the inside of a quoted label, where Graphviz reads both backslash escapes and HTML entities.
std::string dot_label(std::string_view name) {
  std::string label;
  for (const char character : printable(name, longest_edge_name)) {
    switch (character) {
      case '\\': label += "\\\\"; break;
      case '"': label += "&quot;"; break;
      case '&': label += "&amp;"; break;
      case '<': label += "&lt;"; break;
      case '>': label += "&gt;"; break;
      default: label += character;
    }
  }
  return label;
}

/// Vertices are numbered, so that no name from a file is ever an identifier.
class DotWriter {
 public:
  std::string write(const Graph& graph) {
    write_graph(graph, nullptr);
    return "digraph {\n  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n" + vertices_ + edges_ + "}\n";
  }

 private:
  struct Scope {
    const Scope* outer;
    std::unordered_map<std::string_view, std::size_t> producers{};

    [[nodiscard]] const std::size_t* find(std::string_view edge) const {
      const auto found = producers.find(edge);
      return found != producers.end() ? &found->second : outer != nullptr ? outer->find(edge) : nullptr;
    }
  };

  std::size_t add_terminal(const std::string& name) {
    vertices_ += text("  n{} [shape=ellipse, label=\"{}\"];\n", count_, dot_label(name));
    return count_++;
  }

  void add_edge(std::size_t from, std::size_t to, std::string_view style = "") {
    edges_ += text("  n{} -> n{}{};\n", from, to, style);
  }

  /// Returns the vertices of the outputs.
  std::vector<std::size_t> write_graph(const Graph& graph, const Scope* outer) {
    Scope scope{outer};
    for (const std::string& input : graph.inputs) scope.producers[input] = add_terminal(input);
    const std::size_t first_node = count_;
    for (const Node& node : graph.nodes) {
      for (const std::string& output : node.outputs) scope.producers[output] = count_;
      ++count_;
    }
    for (std::size_t index = 0; index < graph.nodes.size(); ++index)
      write_node(graph.nodes[index], first_node + index, scope);
    std::vector<std::size_t> outputs;
    for (const std::string& output : graph.outputs) {
      outputs.push_back(add_terminal(output));
      if (const std::size_t* producer = scope.find(output)) add_edge(*producer, outputs.back());
    }
    for (const Graph& function : graph.functions) write_cluster(function, function.name, nullptr);
    return outputs;
  }

  void write_node(const Node& node, std::size_t vertex, const Scope& scope) {
    std::string label = dot_label(node.op);
    for (const std::string& input : node.inputs) {
      if (input.empty()) continue;
      if (const std::size_t* producer = scope.find(input)) {
        add_edge(*producer, vertex);
      } else {
        label += "\\n" + dot_label(input);
      }
    }
    vertices_ += text("  n{} [label=\"{}\", tooltip=\"{}\"];\n", vertex, label, dot_label(node.name));
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& nested : attribute.graphs) {
        for (const std::size_t output : write_cluster(nested, attribute.name, &scope))
          add_edge(output, vertex, " [style=dashed]");
      }
    }
  }

  std::vector<std::size_t> write_cluster(const Graph& graph, const std::string& title, const Scope* outer) {
    vertices_ += text("  subgraph cluster_{} {{\n  label=\"{}\";\n", count_++, dot_label(title));
    std::vector<std::size_t> outputs = write_graph(graph, outer);
    vertices_ += "  }\n";
    return outputs;
  }

  std::string vertices_;
  /// Kept apart, since an edge inside a cluster would pull both of its ends in.
  std::string edges_;
  std::size_t count_ = 0;
};

}  // namespace

std::string graph_text(const Graph& graph) {
  std::string lines;
  append_graph(graph, "graph", 0, lines);
  return lines;
}

std::string graph_dot(const Graph& graph) { return DotWriter().write(graph); }

}  // namespace tensorctl
