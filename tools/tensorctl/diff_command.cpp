#include <algorithm>
#include <cmath>
#include <map>

#include "commands.h"
#include "json_writer.h"
#include "tensorctl/error.h"
#include "tensorctl/load.h"
#include "tensorctl/text.h"
#include "terminal.h"

namespace tensorctl::cli {
namespace {

constexpr std::size_t most_rows = 20;

void write_type(JsonWriter& json, std::string_view side, const std::optional<TensorType>& type) {
  if (!type) return json.key(side).null();
  json.key(side).object([&] {
    json.member("dtype", to_string(type->dtype));
    json.member("shape", type->shape);
  });
}

void print_json(const DiffReport& report) {
  JsonWriter json;
  json.member("equal", report.equal);
  json.member("matching", report.matching);
  json.member("matching_max_abs", report.matching_max_abs);
  json.objects("tensors", report.tensors, [&](const TensorDiff& tensor) {
    json.member("name", tensor.name);
    json.member("status", to_string(tensor.status));
    if (tensor.new_name) json.member("new_name", *tensor.new_name);
    json.member("mismatched", tensor.mismatched);
    json.member("max_abs", tensor.distance ? std::optional(tensor.distance->max_abs) : std::nullopt);
    if (tensor.distance) {
      json.member("max_abs_at", tensor.distance->max_abs_at);
      json.member("max_rel", tensor.distance->max_rel);
      json.member("max_rel_at", tensor.distance->max_rel_at);
      json.member("relative_l2", tensor.distance->relative_l2);
      json.member("cosine", tensor.distance->cosine);
    }
    write_type(json, "a", tensor.a);
    write_type(json, "b", tensor.b);
    if (!tensor.remark.empty()) json.member("remark", tensor.remark);
  });
  json.member("graph", report.graph_changes);
  json.member("sharing", report.sharing_changes);
  json.member("metadata", report.metadata_changes);
  json.finish();
}

std::string headline(const DiffReport& report, bool has_tolerance) {
  std::map<DiffStatus, std::size_t> counts;
  for (const TensorDiff& tensor : report.tensors) ++counts[tensor.status];
  std::string line = report.equal ? styled(counts.empty() ? "equal" : "equal but for allowed differences", Style::good)
                                  : styled("different", Style::bad);
  line += ": " + count_text(report.matching, "tensor") + (has_tolerance ? " within tolerance" : " identical");
  if (report.matching_max_abs != 0) line += " (largest error " + number_text(report.matching_max_abs) + ")";
  for (const auto& [status, count] : counts) {
    const bool is_noun = status == DiffStatus::dtype || status == DiffStatus::shape;
    line.append(", " + std::to_string(count) + (is_noun ? " of another " : " ")).append(to_string(status));
  }
  if (!report.graph_changes.empty()) line += ", " + count_text(report.graph_changes.size(), "graph change");
  return line + "\n";
}

std::string type_text(const TensorType& type) {
  return std::string(to_string(type.dtype)) + " " + shape_text(type.shape);
}

std::string remark(const TensorDiff& tensor) {
  if (tensor.new_name) return "now " + printable(*tensor.new_name, 200);
  if (!tensor.a || !tensor.b) return type_text(tensor.a ? *tensor.a : *tensor.b);
  if (tensor.a->shape != tensor.b->shape) return type_text(*tensor.a) + " -> " + type_text(*tensor.b);
  if (tensor.a->dtype != tensor.b->dtype)
    return std::string(to_string(tensor.a->dtype)).append(" -> ").append(to_string(tensor.b->dtype));
  return tensor.remark;
}

std::string more_line(std::size_t total, std::size_t shown) {
  return total > shown ? "... and " + std::to_string(total - shown) + " more (--all lists them)\n" : "";
}

/// Changes in structure come first, then NaNs and infinities, then whatever moved furthest.
std::string tensor_table(const std::vector<TensorDiff>& tensors, std::size_t row_limit) {
  const auto severity = [](const TensorDiff* tensor) {
    if (!tensor->distance) return std::pair(2, 0.0);
    const bool is_finite = std::isfinite(tensor->distance->max_abs) && !std::isnan(tensor->distance->relative_l2);
    return is_finite ? std::pair(0, tensor->distance->relative_l2) : std::pair(1, 0.0);
  };
  std::vector<const TensorDiff*> ranked;
  ranked.reserve(tensors.size());
  for (const TensorDiff& tensor : tensors) ranked.push_back(&tensor);
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](const TensorDiff* left, const TensorDiff* right) { return severity(left) > severity(right); });
  ranked.resize(std::min(ranked.size(), row_limit));

  Table table({{"STATUS"}, {"NAME"}, {"DIFFER", true}, {"MAX ABS", true}, {"AT"}, {"REL L2", true}, {""}});
  for (const TensorDiff* tensor : ranked) {
    const std::optional<Distance>& distance = tensor->distance;
    table.add_row({std::string(to_string(tensor->status)), printable(tensor->name, 200),
                   tensor->mismatched ? percent_text(*tensor->mismatched, element_count(tensor->a->shape)) : "",
                   distance ? number_text(distance->max_abs) : "",
                   distance && distance->max_abs != 0 ? shape_text(distance->max_abs_at) : "",
                   distance ? number_text(distance->relative_l2) : "", remark(*tensor)});
  }
  return table.render() + more_line(tensors.size(), row_limit);
}

std::string section(std::string_view title, const std::vector<std::string>& changes, bool counts,
                    std::size_t row_limit) {
  if (changes.empty()) return {};
  std::string lines = "\n" + styled(title, Style::bold) + (counts ? "\n" : " (counts only with --metadata)\n");
  for (std::size_t index = 0; index < std::min(changes.size(), row_limit); ++index)
    lines += "  " + changes[index] + "\n";
  return lines + more_line(changes.size(), row_limit);
}

}  // namespace

int run(const DiffCommand& command, const CommonFlags& flags) {
  if (command.a == "-" && command.b == "-")
    throw Error(ErrorCode::invalid_argument, "only one side can be standard input");
  DiffOptions options = command.options;
  options.selection = flags.selection;
  options.threads = flags.threads;
  Checkpoint a = load(command.a);
  Checkpoint b = load(command.b);
  const DiffReport report = diff(std::move(a), std::move(b), options);
  if (flags.json) {
    print_json(report);
  } else if (!flags.quiet) {
    const std::size_t row_limit = command.all ? SIZE_MAX : most_rows;
    print(headline(report, options.tolerance.has_value()) +
          (report.tensors.empty() ? "" : "\n" + tensor_table(report.tensors, row_limit)) +
          section("graph", report.graph_changes, true, row_limit) +
          section("sharing", report.sharing_changes, options.metadata, row_limit) +
          section("metadata", report.metadata_changes, options.metadata, row_limit));
  }
  return report.equal ? exit_done : exit_found;
}

}  // namespace tensorctl::cli
