// `inspect`: chooses between text, JSON, a graph and a page.
#include "render/html_report.h"
#include "render/inspect_text.h"
#include "render/json_writer.h"
#include "render/verdict_text.h"
#include "requests.h"
#include "tensorctl/error.h"
#include "tensorctl/graph_text.h"
#include "tensorctl/outputs.h"
#include "tensorctl/report_fields.h"
#include "tensorctl/text.h"
#include "terminal/progress_bar.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

std::string drawn_graph(const InspectCommand& command, const Checkpoint& checkpoint) {
  if (!checkpoint.graph) {
    Error error(ErrorCode::not_found, "it has no graph");
    error.add_file(command.input);
    throw std::move(error);
  }
  return command.graph == "dot" ? graph_dot(*checkpoint.graph) : graph_text(*checkpoint.graph);
}

std::string inspect_page(const InspectCommand& command, const InspectReport& report, bool is_whole) {
  std::string page = headline(command.input, report) + config_line(report) + summary_lines(report, is_whole) +
                     parts_table(report, command.all);
  if (command.tree) page += tree_table(module_tree(report), command.all);
  if (command.stats) {
    page += statistics_table(report);
  } else if (!command.tree || command.hash) {
    page += tensor_table(report, !command.all && !command.hash);
  }
  return page + detail_sections(report, command.all);
}

}  // namespace

int run(const InspectCommand& command, const CommonFlags& flags) {
  const bool has_html = !command.html.empty();
  if (!command.graph.empty() && !flags.json && (command.hash || command.stats || command.tree || command.html == "-"))
    throw Error(ErrorCode::invalid_argument,
                "--graph prints only the graph, so that it can be piped; add --json for more");
  prepare_html(command.html, flags);
  const Checkpoint checkpoint = select(flags.open(command.input), flags.selection);
  const std::string graph = command.graph.empty() ? "" : drawn_graph(command, checkpoint);
  const InspectReport report = with_progress("reading", flags, [&] {
    return inspect(checkpoint,
                   {.hash = command.hash, .statistics = command.stats || has_html, .threads = flags.threads});
  });

  if (has_html)
    write_html(command.html, "inspect", {command.input}, [&](JsonWriter& json) { write_fields(json, report); });
  if (command.html == "-") return exit_done;
  if (flags.json) {
    JsonWriter json;
    write_fields(json, report);
    if (command.tree) json.record("tree", {}, [&] { write_fields(json, module_tree(report)); });
    if (!graph.empty()) json.field("graph_" + command.graph, graph);
    json.finish();
  } else if (!graph.empty()) {
    print(graph);
  } else if (flags.quiet) {
    print(command.hash ? report.fingerprint + "  " + printable(without_secrets(command.input)) + "\n"
                       : headline(command.input, report));
    warn_of_unread(report.unread);
  } else {
    print(inspect_page(command, report, checkpoint.origin.left_out.empty()));
    print_notes(report.notes);
  }
  return exit_done;
}

}  // namespace tensorctl::cli
