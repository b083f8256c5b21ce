// `diff`: the verdict, and the tables of what differs.
#include <algorithm>
#include <map>

#include "flags/advice.h"
#include "render/folding.h"
#include "render/html_report.h"
#include "render/json_writer.h"
#include "render/verdict_text.h"
#include "requests.h"
#include "tensorctl/error.h"
#include "tensorctl/report_fields.h"
#include "tensorctl/text.h"
#include "terminal/progress_bar.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

constexpr std::size_t most_rows = 20;

std::string verdict_text(const DiffReport& report) {
  if (report.verdict == DiffVerdict::different) return styled("different", Style::bad);
  if (report.verdict == DiffVerdict::incomplete) return styled("incomplete", Style::warning);
  return styled(std::string(report.unread.empty() ? "equal" : "equal in what was read") +
                    (report.tensors.empty() ? "" : " but for allowed differences"),
                Style::good);
}

/// True where every tensor is only added, removed or reshaped, so that a pass rests on no value at all.
bool compared_no_values(const DiffReport& report) {
  const auto was_compared = [](const TensorDiff& tensor) {
    return tensor.mismatched || tensor.status == DiffStatus::renamed || tensor.status == DiffStatus::transposed;
  };
  return report.matching == 0 && !report.tensors.empty() &&
         std::none_of(report.tensors.begin(), report.tensors.end(), was_compared);
}

/// What outweighs any count of tensors. Each part ends in a semicolon.
std::string leading_findings(const DiffReport& report) {
  std::string findings;
  if (report.non_finite.has_new()) {
    const auto tensors = std::count_if(report.tensors.begin(), report.tensors.end(),
                                       [](const TensorDiff& tensor) { return tensor.non_finite.has_new(); });
    findings +=
        styled(non_finite_text(report.non_finite.new_nans, report.non_finite.new_infinities, "new "), Style::bad) +
        " in " + count_text(static_cast<std::uint64_t>(tensors), "tensor") + "; ";
  }
  if (report.non_finite.now_finite != 0)
    findings += count_text(report.non_finite.now_finite, "value") + " NaN or infinite only in A; ";
  if (!report.unread.empty()) findings += unread_summary(report.unread) + "; ";
  return findings;
}

std::string verdict_line(const DiffReport& report, const DiffOptions& options) {
  std::map<DiffStatus, std::size_t> counts;
  for (const TensorDiff& tensor : report.tensors) ++counts[tensor.status];
  std::string line = verdict_text(report) + ": " + leading_findings(report) + count_text(report.matching, "tensor");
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
  if (report.metadata_counts && !report.metadata_changes.empty() && report.tensors.empty())
    line += ", " + count_text(report.metadata_changes.size(), "metadata change");
  if (!report.file_changes.empty()) line += ", " + count_text(report.file_changes.size(), "change") + " in other files";
  line += "\n" + unread_lines(report.unread);
  if (!report.not_compared.empty()) line += "  not compared: " + name_list(report.not_compared) + "\n";
  if (options.max_relative_l2)
    line += "  the limit on the relative L2 is " + number_text(*options.max_relative_l2) + "\n";
  if (report.verdict == DiffVerdict::incomplete) line += "  (--allow unread judges by what was read)\n";
  return line;
}

std::string totals_line(const DiffTotals& totals, bool is_all_finite) {
  const std::string line = percent_text(totals.mismatched_elements, totals.compared_elements) + " of " +
                           magnitude_text(totals.compared_elements) + " compared elements differ; ";
  if (totals.measured_elements == 0) return line + "no finite floats to measure\n";
  return line + (is_all_finite ? "relative L2 over all floats " : "relative L2 over only the finite floats ") +
         number_text(totals.relative_l2) + "\n";
}

std::string overall_lines(const DiffReport& report) {
  std::string lines;
  if (report.mismatched_elements != 0) {
    const bool names_roles = report.roles.rbegin()->first != Role::weights;
    const bool is_all_finite = !report.non_finite.has_new() && report.non_finite.now_finite == 0;
    for (const auto& [role, totals] : report.roles)
      lines += (names_roles ? role_text(role) + ": " : "") +
               totals_line(totals, is_all_finite || totals.measured_elements == totals.compared_elements);
  }
  if (report.suggests_dequantizing)
    lines += "these are quantized codes; this compares the weights that they stand for: " +
             styled("--dequantize", Style::bold) + "\n";
  if (const std::optional<Rename>& rename = report.suggested_rename) {
    lines += "the names differ by a prefix; this lines them up: " +
             styled("--rename " + shell_word(rename->pattern + "=" + rename->text), Style::bold) + "\n";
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
  if (tensor.remark.empty() && tensor.non_finite.has_new())
    return non_finite_text(tensor.non_finite.new_nans, tensor.non_finite.new_infinities, "new ");
  return tensor.remark;
}

std::string more_line(std::size_t total, std::size_t shown) {
  return total > shown ? "... and " + std::to_string(total - shown) + " more (--all lists them)\n" : "";
}

std::string distance_table(const DiffReport& report, bool of_allowed, std::size_t row_limit) {
  std::vector<const TensorDiff*> ranked = rank_by_distance(report);
  std::erase_if(ranked, [&](const TensorDiff* tensor) { return tensor->is_allowed != of_allowed; });
  if (ranked.empty()) return {};
  Table table({{of_allowed ? "CHANGED (ALLOWED)" : "CHANGED"},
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
std::string structure_table(const DiffReport& report, bool of_allowed, bool shows_all) {
  std::map<DiffStatus, std::vector<Foldable>> rows_of_status;
  for (const TensorDiff& tensor : report.tensors) {
    if (!tensor.mismatched && tensor.is_allowed == of_allowed)
      rows_of_status[tensor.status].push_back({tensor.name, change_remark(tensor)});
  }
  if (rows_of_status.empty()) return {};
  Table table({{of_allowed ? "ALLOWED" : "STATUS"}, {"NAME"}, {""}});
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

/// Whatever fails the diff comes before whatever does not.
std::string listings(const DiffReport& report, bool shows_all) {
  const std::size_t row_limit = shows_all ? SIZE_MAX : most_rows;
  const auto tables = [&](bool of_allowed) {
    return distance_table(report, of_allowed, row_limit) + structure_table(report, of_allowed, shows_all);
  };
  const std::string metadata = section("sharing", report.sharing_changes, report.metadata_counts, row_limit) +
                               section("metadata", report.metadata_changes, report.metadata_counts, row_limit) +
                               section("files", report.file_changes, report.metadata_counts, row_limit);
  return tables(false) + section("graph", report.graph_changes, true, row_limit) +
         (report.metadata_counts ? metadata + tables(true) : tables(true) + metadata);
}

}  // namespace

int run(const DiffCommand& command, const CommonFlags& flags) {
  if (command.a == "-" && command.b == "-")
    throw Error(ErrorCode::invalid_argument, "only one side can be standard input");
  prepare_html(command.html, flags);
  DiffOptions options = command.options;
  options.selection = flags.selection;
  options.threads = flags.threads;
  Checkpoint a = flags.open(command.a);
  Checkpoint b = flags.open(command.b);
  const DiffReport report =
      with_progress("comparing", flags, [&] { return diff(std::move(a), std::move(b), options); });

  if (!command.html.empty())
    write_html(command.html, "diff", {command.a, command.b},
               [&](JsonWriter& json) { write_fields(json, report, true); });
  if (flags.json) {
    JsonWriter json;
    write_fields(json, report, options.match == Match::content);
    json.finish();
  } else if (!flags.quiet && command.html != "-") {
    print(verdict_line(report, options) + overall_lines(report) + listings(report, command.all));
    print_notes(report.notes);
  } else {
    warn_of_unread(report.unread);
  }
  if (report.equal && compared_no_values(report))
    print_warning("no values were compared, since no tensor has a counterpart");
  return report.equal ? exit_done : exit_found;
}

}  // namespace tensorctl::cli
