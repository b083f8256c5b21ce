// The lines of `inspect` above and below its table.
#include <algorithm>

#include "render/inspect_text.h"
#include "render/verdict_text.h"
#include "tensorctl/outputs.h"
#include "tensorctl/text.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

constexpr std::size_t most_metadata_lines = 20;
constexpr std::size_t most_operators = 10;

std::string graph_line(const GraphSummary& graph, bool shows_all) {
  std::vector<std::pair<std::string, std::uint64_t>> ops(graph.ops.begin(), graph.ops.end());
  std::stable_sort(ops.begin(), ops.end(),
                   [](const auto& left, const auto& right) { return left.second > right.second; });
  std::string line = styled("graph", Style::bold) + "  " + count_text(graph.nodes, "node");
  for (std::size_t index = 0; index < ops.size(); ++index) {
    if (index == most_operators && !shows_all) return line + ", ...\n";
    line += (index == 0 ? ": " : ", ") + std::to_string(ops[index].second) + " " + printable(ops[index].first, 60);
  }
  return line + "\n";
}

std::string edge_lines(const GraphSummary& graph) {
  const auto line = [](std::string_view title, const std::vector<std::string>& names) {
    constexpr std::size_t most_shown = 8;
    std::string text(title);
    for (std::size_t index = 0; index < std::min(names.size(), most_shown); ++index)
      text += (index == 0 ? "" : ", ") + printable(names[index], 60);
    return names.empty() ? "" : text + (names.size() > most_shown ? ", ...\n" : "\n");
  };
  return line("  inputs: ", graph.inputs) + line("  outputs: ", graph.outputs);
}

/// Maps get a line for each entry, and so do lists of maps. Anything else is one line.
void collect_metadata(const Value& value, const std::string& path, bool shows_all, std::vector<std::string>& lines) {
  const std::string prefix = path.empty() ? "" : path + ".";
  const std::vector<Value>* items = value.find_items();
  const auto* map = value.get_if<Map>();
  const auto* object = value.get_if<Object>();
  if (map != nullptr && (!map->entries.empty() || path.empty())) {
    for (const MapEntry& entry : map->entries)
      collect_metadata(entry.value, prefix + key_text(entry.key), shows_all, lines);
  } else if (items != nullptr && !items->empty() && items->front().get_if<Map>() != nullptr) {
    for (std::size_t index = 0; index < items->size(); ++index)
      collect_metadata((*items)[index], prefix + std::to_string(index), shows_all, lines);
  } else if (object != nullptr && object->state && object->state->get_if<Map>() != nullptr &&
             object->arguments.empty()) {
    lines.push_back(printable(path, 100) + (path.empty() ? "" : ": ") + "<" + printable(object->class_name, 100) + ">");
    collect_metadata(*object->state, path, shows_all, lines);
  } else if (!value.is_null() || !path.empty()) {
    lines.push_back(printable(path, 100) + (path.empty() ? "" : ": ") +
                    printable(to_string(value), shows_all ? std::string::npos : 80));
  }
}

std::string globals_section(const std::vector<std::string>& globals) {
  if (globals.empty()) return {};
  std::string section =
      "\n" + styled("globals", Style::bold) + " (unpickling would import these; tensorctl does not)\n";
  for (const std::string& name : globals) section += "  " + printable(name, 160) + "\n";
  return section;
}

std::string metadata_section(const Value& metadata, bool shows_all) {
  std::vector<std::string> lines;
  collect_metadata(metadata, "", shows_all, lines);
  if (lines.empty()) return {};
  std::string section = "\n" + styled("metadata", Style::bold) + "\n";
  for (std::size_t index = 0; index < lines.size(); ++index) {
    if (index == most_metadata_lines && !shows_all)
      return section + "  ... and " + std::to_string(lines.size() - index) + " more (--all lists them)\n";
    section += "  " + lines[index] + "\n";
  }
  return section;
}

std::string dtypes_line(const InspectReport& report) {
  std::vector<std::pair<DType, Totals>> dtypes(report.dtypes.begin(), report.dtypes.end());
  std::stable_sort(dtypes.begin(), dtypes.end(),
                   [](const auto& left, const auto& right) { return left.second.bytes > right.second.bytes; });
  std::string line;
  for (const auto& [dtype, totals] : dtypes) {
    line.append(line.empty() ? "" : ", ").append(to_string(dtype));
    line += " " + size_text(totals.bytes) + " in " + count_text(totals.tensors, "tensor");
  }
  return line.empty() ? "" : line + "\n";
}

std::string quantization_lines(const InspectReport& report) {
  if (!report.quantization) return {};
  const QuantizationSummary& summary = *report.quantization;
  if (!summary.problem.empty())
    return styled("quantized, and counted as stored", Style::warning) + ": " + summary.problem + "\n";
  std::string lines;
  for (const QuantizedGroup& group : summary.groups) {
    lines += styled(group.scheme, Style::bold) + "  " + count_text(group.weights, "weight") + " as " + group.codes +
             "  " + magnitude_text(group.parameters) + " parameters at " + number_text(group.bits_per_weight()) +
             " bits each\n";
  }
  return lines;
}

std::string finiteness_line(const InspectReport& report) {
  bool has_statistics = false;
  bool is_all_seen = report.unread.empty();
  std::vector<std::string> with_nans;
  std::vector<std::string> with_infinities;
  for (const TensorSummary& tensor : report.tensors) {
    if (!tensor.statistics && tensor.dtype != DType::string) is_all_seen = false;
    if (!tensor.statistics) continue;
    has_statistics = true;
    if (tensor.statistics->nans != 0) with_nans.push_back(tensor.name);
    if (tensor.statistics->infinities != 0) with_infinities.push_back(tensor.name);
  }
  std::string lines;
  if (!with_nans.empty()) lines += styled("NaNs", Style::bad) + " in " + name_list(with_nans) + "\n";
  if (!with_infinities.empty())
    lines += styled("infinities", Style::warning) + " in " + name_list(with_infinities) + "\n";
  if (!has_statistics || !lines.empty()) return lines;
  return is_all_seen ? "no NaNs or infinities found\n" : "no NaNs or infinities found in what could be decoded\n";
}

std::string parameters_text(const InspectReport& report) {
  const bool is_quantized = report.quantization && report.quantization->problem.empty();
  const std::uint64_t count =
      is_quantized ? report.quantization->parameters : report.roles.at(Role::weights).parameters;
  std::string beside;
  for (const auto& [role, totals] : report.roles) {
    if (role != Role::weights)
      beside += (beside.empty() ? "" : ", ") + magnitude_text(totals.parameters) + " of " + role_text(role);
  }
  return magnitude_text(count) + (count == 1 ? " parameter" : " parameters") +
         (beside.empty() ? "" : " (and " + beside + ")");
}

}  // namespace

std::string headline(const std::string& input, const InspectReport& report) {
  std::string line = styled(printable(without_secrets(input)), Style::bold) + "  " + report.format;
  if (report.file_count > 1) line += " in " + count_text(report.file_count, "file");
  line += "  " + count_text(report.tensors.size(), "tensor");
  const auto any_tensor = [&](const auto& test) {
    return std::any_of(report.tensors.begin(), report.tensors.end(), test);
  };
  if (any_tensor([](const TensorSummary& tensor) { return tensor.shares.has_value(); }))
    line += " in " + count_text(report.storage_count, "storage");
  line += "  " + parameters_text(report) + "  " + size_text(report.bytes);
  if (report.bytes_saved_by_sharing != 0)
    line += " (" + size_text(report.bytes_saved_by_sharing) + " saved by sharing)";
  if (any_tensor(
          [](const TensorSummary& tensor) { return tensor.encoding.compressed || tensor.encoding.stored_dtype; })) {
    line += "  " + size_text(report.file_bytes) + " on disk";
    if (any_tensor([](const TensorSummary& tensor) { return tensor.encoding.compressed; })) line += ", compressed";
  }
  if (!report.unread.empty()) line += "  " + styled(unread_summary(report.unread), Style::warning);
  return line + "\n";
}

std::string summary_lines(const InspectReport& report, bool is_whole) {
  std::string lines = unread_lines(report.unread) + quantization_lines(report) + dtypes_line(report);
  if (is_whole && report.unused_bytes != 0)
    lines +=
        styled(size_text(report.unused_bytes), Style::warning) + " of the storages is unused: no tensor views it\n";
  for (const BaseLink& base : report.bases) {
    lines += (&base == report.bases.data() ? "needs " : "  and ") + printable(base.path) + "  " +
             (base.format.empty() ? styled("does not open", Style::warning) : base.format) + "\n";
  }
  if (!report.fingerprint.empty()) lines += "fingerprint " + report.fingerprint + "\n";
  return lines + finiteness_line(report);
}

std::string detail_sections(const InspectReport& report, bool shows_all) {
  return (report.graph ? "\n" + graph_line(*report.graph, shows_all) + edge_lines(*report.graph) : "") +
         metadata_section(report.metadata, shows_all) + globals_section(report.globals);
}

}  // namespace tensorctl::cli
