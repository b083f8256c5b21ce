// `log` and `prune`: the steps of a run as a table, and what became of each.
#include <algorithm>
#include <map>

#include "render/html_report.h"
#include "render/json_writer.h"
#include "render/verdict_text.h"
#include "requests.h"
#include "tensorctl/report_fields.h"
#include "tensorctl/text.h"
#include "terminal/progress_bar.h"
#include "terminal/signals.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

std::string last_name_in(const std::string& path) { return printable(path.substr(path.rfind('/') + 1)); }

/// As many as fit a terminal, losses first.
std::vector<std::string> metrics_to_show(const LogReport& report) {
  constexpr std::size_t most_metrics = 4;
  std::map<std::string, bool> is_loss;
  for (const LoggedStep& step : report.steps) {
    for (const auto& metric : step.metrics) is_loss[metric.first] = metric.first.ends_with("loss");
  }
  std::vector<std::string> names;
  for (const bool wants_loss : {true, false}) {
    for (const auto& metric : is_loss) {
      if (metric.second == wants_loss && names.size() < most_metrics) names.push_back(metric.first);
    }
  }
  return names;
}

std::vector<Unread> unread_in(const LogReport& report) {
  std::vector<Unread> unread;
  for (const LoggedStep& step : report.steps) unread.insert(unread.end(), step.unread.begin(), step.unread.end());
  return unread;
}

std::string log_headline(const LogReport& report, bool covers_all) {
  if (const LoggedStep* bad = report.first_bad()) {
    const std::string name =
        bad->step ? std::to_string(*bad->step) + " (" + last_name_in(bad->path) + ")" : last_name_in(bad->path);
    return styled("first bad step", Style::bad) + ": " + name + ": " +
           (bad->problem.empty() ? "NaNs or infinities began in " + name_list(bad->bad_layers) : bad->problem) + "\n";
  }
  const bool has_infinities = std::any_of(report.steps.begin(), report.steps.end(),
                                          [](const LoggedStep& step) { return step.non_finite.value_or(0) != 0; });
  return count_text(report.steps.size(), "checkpoint") + "; no " +
         (has_infinities ? "NaN and no new infinity" : "NaN or infinity") + " in the weights" +
         (covers_all ? "\n" : " that were read\n");
}

std::string log_table(const LogReport& report) {
  const std::vector<std::string> metrics = metrics_to_show(report);
  std::vector<Table::Column> columns = {{"STEP", true}, {"NAME"}, {"SIZE", true}};
  for (const std::string& name : metrics) columns.push_back({printable(name, 24), true});
  columns.insert(columns.end(), {{"REL L2", true}, {"NOT FINITE", true}, {""}});
  Table table(std::move(columns));
  for (const LoggedStep& step : report.steps) {
    std::vector<std::string> row = {step.step ? std::to_string(*step.step) : "", last_name_in(step.path),
                                    size_text(step.byte_size)};
    for (const std::string& name : metrics)
      row.push_back(step.metrics.contains(name) ? number_text(step.metrics.at(name), 4) : "");
    row.push_back(step.relative_l2 ? number_text(*step.relative_l2) : "");
    row.push_back(step.non_finite ? std::to_string(*step.non_finite) : "");
    row.push_back(step.problem.empty() ? "" : "not read: " + step.problem);
    table.add_row(std::move(row));
  }
  return table.render();
}

template <class Report>
void print_as_json(const Report& report) {
  JsonWriter json;
  write_fields(json, report);
  json.finish();
}

}  // namespace

int run(const LogCommand& command, const CommonFlags& flags) {
  prepare_html(command.html, flags);
  const LogReport report = with_progress("reading", flags, [&] {
    return log_run(command.run, {flags.selection, flags.load, flags.threads, flags.dequantize});
  });
  const std::vector<Unread> unread = unread_in(report);
  if (!command.html.empty()) {
    write_html(command.html, "log", {command.run}, [&](JsonWriter& json) { write_fields(json, report); });
  }
  if (flags.json) {
    print_as_json(report);
  } else if (command.html != "-") {
    print(log_headline(report, unread.empty() && flags.selection.selects_all()) + unread_lines(unread) +
          (flags.quiet ? "" : "\n" + log_table(report)));
  }
  return report.first_bad() != nullptr || !unread.empty() ? exit_found : exit_done;
}

int run(const PruneCommand& command, const CommonFlags& flags) {
  clean_up_on_signals();
  PruneOptions options = command.options;
  options.threads = flags.threads;
  options.limits = flags.load.limits;
  const PruneReport report = with_progress("checking", flags, [&] { return prune(command.run, options); });
  if (flags.json) print_as_json(report);
  if (flags.json || flags.quiet) return exit_done;

  const auto done = [&](const char* past, const char* verb) {
    return report.is_dry_run ? std::string("would ") + verb : past;
  };
  std::string lines;
  for (const KeptStep& step : report.kept)
    lines += done("kept ", "keep ") + printable(step.path) + ": " + step.reason + "\n";
  for (const std::string& path : report.made_standalone)
    lines += done("rewrote ", "rewrite ") + printable(path) + " to stand alone\n";
  for (const std::string& path : report.removed) lines += done("removed ", "remove ") + printable(path) + "\n";
  print(lines + done("removed ", "remove ") + count_text(report.removed.size(), "checkpoint") + " (" +
        size_text(report.removed_bytes) + ")\n");
  return exit_done;
}

}  // namespace tensorctl::cli
