#include <algorithm>

#include "commands.h"
#include "folding.h"
#include "json_writer.h"
#include "tensorctl/inspect.h"
#include "tensorctl/load.h"
#include "tensorctl/text.h"
#include "terminal.h"

namespace tensorctl::cli {
namespace {

constexpr std::size_t most_metadata_lines = 20;
constexpr std::size_t most_operators = 10;

void print_json(const InspectReport& report) {
  JsonWriter json;
  json.member("format", report.format);
  json.member("file_bytes", report.file_bytes);
  json.member("parameters", report.parameters);
  json.member("bytes", report.bytes);
  json.member("storages", report.storage_count);
  json.objects("tensors", report.tensors, [&](const TensorSummary& tensor) {
    json.member("name", tensor.name);
    json.member("dtype", to_string(tensor.dtype));
    json.member("shape", tensor.shape);
    json.member("storage", tensor.storage);
    json.member("bytes", tensor.bytes);
    if (tensor.encoding.stored_dtype) json.member("stored_dtype", to_string(*tensor.encoding.stored_dtype));
    if (tensor.encoding.compressed) json.member("compressed", true);
    if (tensor.sparse) json.member("sparse", to_string(*tensor.sparse));
    if (!tensor.xxh128.empty()) json.member("xxh128", tensor.xxh128);
  });
  json.member("metadata", report.metadata.is_null() ? Value(Map{}) : report.metadata);
  if (report.graph) {
    json.key("graph").object([&] {
      json.member("nodes", report.graph->nodes);
      json.key("ops").object([&] {
        for (const auto& [op, count] : report.graph->ops) json.member(op, count);
      });
    });
  } else {
    json.key("graph").null();
  }
  json.member("globals", report.globals);
  json.member("notes", report.notes);
  json.finish();
}

std::string headline(const std::string& input, const InspectReport& report) {
  std::string line = styled(printable(input), Style::bold) + "  " + report.format;
  if (report.file_count > 1) line += " in " + count_text(report.file_count, "file");
  line += "  " + count_text(report.tensors.size(), "tensor");
  const auto any_tensor = [&](const auto& test) {
    return std::any_of(report.tensors.begin(), report.tensors.end(), test);
  };
  if (any_tensor([](const TensorSummary& tensor) { return tensor.shares.has_value(); }))
    line += " in " + count_text(report.storage_count, "storage");
  line += "  " + magnitude_text(report.parameters) + (report.parameters == 1 ? " parameter  " : " parameters  ") +
          size_text(report.bytes);
  if (report.bytes_saved_by_sharing != 0)
    line += " (" + size_text(report.bytes_saved_by_sharing) + " saved by sharing)";
  if (any_tensor(
          [](const TensorSummary& tensor) { return tensor.encoding.compressed || tensor.encoding.stored_dtype; })) {
    line += "  " + size_text(report.file_bytes) + " on disk";
  }
  return line + "\n";
}

std::string remark(const TensorSummary& tensor) {
  std::string remarks;
  const auto add = [&](std::string_view first, std::string_view second) {
    remarks.append(remarks.empty() ? "" : ", ").append(first).append(second);
  };
  if (tensor.shares) add("shares ", printable(*tensor.shares, 100));
  if (tensor.sparse) add("sparse ", to_string(*tensor.sparse));
  if (tensor.encoding.stored_dtype && !tensor.shares) add("stored as ", to_string(*tensor.encoding.stored_dtype));
  return remarks;
}

std::string tensor_table(const InspectReport& report, bool folds) {
  std::vector<Foldable> rows;
  for (const TensorSummary& tensor : report.tensors) {
    rows.push_back({tensor.name, std::string(to_string(tensor.dtype)) + shape_text(tensor.shape) + remark(tensor)});
  }
  Table table({{"NAME"}, {"DTYPE"}, {"SHAPE"}, {"SIZE", true}, {"XXH128"}, {""}});
  for (const Fold& fold : fold_names(rows, folds)) {
    const TensorSummary& first = report.tensors[fold.members.front()];
    std::uint64_t bytes = 0;
    for (const std::size_t member : fold.members) bytes += report.tensors[member].bytes;
    std::string remarks = remark(first);
    if (fold.members.size() > 1)
      remarks.insert(0, count_text(fold.members.size(), "tensor") + (remarks.empty() ? "" : ", "));
    table.add_row({printable(fold.name, 200), std::string(to_string(first.dtype)), shape_text(first.shape),
                   first.is_tied ? "" : size_text(bytes), first.xxh128, remarks});
  }
  return table.render();
}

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

}  // namespace

int run(const InspectCommand& command, const CommonFlags& flags) {
  const InspectReport report =
      inspect(select(load(command.input), flags.selection), {.hash = command.hash, .threads = flags.threads});
  if (flags.json) {
    print_json(report);
    return exit_done;
  }
  std::string page = headline(command.input, report);
  if (!flags.quiet) {
    if (!report.tensors.empty()) page += "\n" + tensor_table(report, !command.all && !command.hash);
    if (report.graph) page += "\n" + graph_line(*report.graph, command.all);
    page += metadata_section(report.metadata, command.all) + globals_section(report.globals);
  }
  print(page);
  if (!flags.quiet) print_notes(report.notes);
  return exit_done;
}

}  // namespace tensorctl::cli
