#include <algorithm>
#include <map>

#include "commands.h"
#include "folding.h"
#include "html_report.h"
#include "json_reports.h"
#include "progress_bar.h"
#include "tensorctl/error.h"
#include "tensorctl/text.h"
#include "terminal.h"

namespace tensorctl::cli {
namespace {

constexpr std::size_t most_rows = 20;

std::string verdict_line(const DiffReport& report, const DiffOptions& options) {
  std::map<DiffStatus, std::size_t> counts;
  for (const TensorDiff& tensor : report.tensors) ++counts[tensor.status];
  std::string line = report.equal ? styled(counts.empty() ? "equal" : "equal but for allowed differences", Style::good)
                                  : styled("different", Style::bad);
  line += ": " + count_text(report.matching, "tensor");
  if (options.match == Match::content) line += " of A found in B,";
  line += options.tolerance ? " within tolerance" : " identical";
  if (report.matching_max_abs != 0) line += " (largest error " + number_text(report.matching_max_abs) + ")";
  if (const auto turned = std::count_if(report.matches.begin(), report.matches.end(),
                                        [](const TensorMatch& match) { return match.is_transposed; })) {
    line += " (" + std::to_string(turned) + " as a transpose)";
  }
  for (const auto& [status, count] : counts) {
    const bool is_noun = status == DiffStatus::dtype || status == DiffStatus::shape;
    line.append(", " + std::to_string(count) + (is_noun ? " of another " : " ")).append(to_string(status));
  }
  if (!report.graph_changes.empty()) line += ", " + count_text(report.graph_changes.size(), "graph change");
  return line + "\n";
}

std::string overall_lines(const DiffReport& report) {
  std::string lines;
  if (report.mismatched_elements != 0) {
    lines += percent_text(report.mismatched_elements, report.compared_elements) + " of " +
             magnitude_text(report.compared_elements) + " compared elements differ; relative L2 over all floats " +
             number_text(report.relative_l2) + "\n";
  }
  if (const std::optional<Rename>& rename = report.suggested_rename) {
    std::string word;
    for (const char character : printable(rename->pattern + "=" + rename->text))
      word += character == '\'' ? "'\\''" : std::string(1, character);
    lines +=
        "the names differ by a prefix; this lines them up: " + styled("--rename '" + word + "'", Style::bold) + "\n";
  }
  return lines;
}

std::string type_text(const TensorType& type) {
  return std::string(to_string(type.dtype)) + " " + shape_text(type.shape);
}

std::string change_remark(const TensorDiff& tensor) {
  if (tensor.new_name) return "now " + printable(*tensor.new_name, 200);
  if (!tensor.a || !tensor.b) return tensor.a ? type_text(*tensor.a) : type_text(tensor.b.value_or(TensorType()));
  if (tensor.a->shape != tensor.b->shape) return type_text(*tensor.a) + " -> " + type_text(*tensor.b);
  if (tensor.a->dtype != tensor.b->dtype)
    return std::string(to_string(tensor.a->dtype)).append(" -> ").append(to_string(tensor.b->dtype));
  return tensor.remark;
}

std::string more_line(std::size_t total, std::size_t shown) {
  return total > shown ? "... and " + std::to_string(total - shown) + " more (--all lists them)\n" : "";
}

std::string distance_table(const DiffReport& report, std::size_t row_limit) {
  const std::vector<const TensorDiff*> ranked = rank_by_distance(report);
  if (ranked.empty()) return {};
  Table table({{"CHANGED"},
               {"DIFFER", true},
               {"REL L2", true},
               {"COSINE", true},
               {"MAX ABS", true},
               {"AT"},
               {"MAX REL", true},
               {"AT"},
               {""}});
  for (const TensorDiff* tensor : std::span(ranked).first(std::min(ranked.size(), row_limit))) {
    const Distance distance = tensor->distance.value_or(Distance());
    const auto number = [&](double value, int digits = 3) {
      return tensor->distance ? number_text(value, digits) : "";
    };
    table.add_row({printable(tensor->name, 200),
                   percent_text(tensor->mismatched.value_or(0), element_count(tensor->a.value_or(TensorType()).shape)),
                   number(distance.relative_l2), number(distance.cosine, 6), number(distance.max_abs),
                   distance.max_abs == 0 ? "" : shape_text(distance.max_abs_at), number(distance.max_rel),
                   distance.max_rel == 0 ? "" : shape_text(distance.max_rel_at), change_remark(*tensor)});
  }
  return "\n" + table.render() + more_line(ranked.size(), row_limit);
}

/// The tensors whose elements could not be compared. Each status gets its share of the rows.
std::string structure_table(const DiffReport& report, bool shows_all) {
  std::map<DiffStatus, std::vector<Foldable>> rows_of_status;
  for (const TensorDiff& tensor : report.tensors) {
    if (!tensor.mismatched) rows_of_status[tensor.status].push_back({tensor.name, change_remark(tensor)});
  }
  if (rows_of_status.empty()) return {};
  Table table({{"STATUS"}, {"NAME"}, {""}});
  std::size_t hidden = 0;
  for (const auto& [status, rows] : rows_of_status) {
    std::size_t room = shows_all ? SIZE_MAX : most_rows / rows_of_status.size();
    for (const Fold& fold : fold_names(rows, !shows_all && rows.size() > room)) {
      if (room == 0) {
        hidden += fold.members.size();
        continue;
      }
      --room;
      table.add_row({std::string(to_string(status)), printable(fold.name, 200), rows[fold.members.front()].kind});
    }
  }
  return "\n" + table.render() + more_line(hidden, 0);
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
  prepare_html(command.html, flags);
  DiffOptions options = command.options;
  options.selection = flags.selection;
  options.threads = flags.threads;
  Checkpoint a = load(command.a, flags.load);
  Checkpoint b = load(command.b, flags.load);
  const DiffReport report =
      with_progress("comparing", flags, [&] { return diff(std::move(a), std::move(b), options); });

  if (!command.html.empty())
    write_html(command.html, "diff", {command.a, command.b},
               [&](JsonWriter& json) { write_members(json, report, true); });
  if (flags.json) {
    JsonWriter json;
    write_members(json, report, options.match == Match::content);
    json.finish();
  } else if (!flags.quiet && command.html != "-") {
    const std::size_t row_limit = command.all ? SIZE_MAX : most_rows;
    print(verdict_line(report, options) + overall_lines(report) + distance_table(report, row_limit) +
          structure_table(report, command.all) + section("graph", report.graph_changes, true, row_limit) +
          section("sharing", report.sharing_changes, options.metadata, row_limit) +
          section("metadata", report.metadata_changes, options.metadata, row_limit));
  }
  return report.equal ? exit_done : exit_found;
}

}  // namespace tensorctl::cli
