#include <algorithm>

#include "commands.h"
#include "json_writer.h"
#include "progress_bar.h"
#include "tensorctl/text.h"
#include "tensorctl/verify.h"
#include "terminal.h"

namespace tensorctl::cli {
namespace {

int exit_status(const VerifyReport& report) {
  if (report.problems.empty()) return exit_done;
  // A missing shard is damage to a model. A path that leads nowhere is a job that could not be done.
  std::error_code ignored;
  const bool is_absent = report.status == VerifyStatus::missing && !std::filesystem::exists(report.path, ignored);
  return report.status == VerifyStatus::unreadable || is_absent ? exit_failed : exit_found;
}

void print_json(const std::vector<VerifyReport>& reports, bool is_sound) {
  JsonWriter json;
  json.member("ok", is_sound);
  json.objects("files", reports, [&](const VerifyReport& report) {
    json.member("path", report.path);
    json.member("status", to_string(report.status));
    json.member("format", report.format.empty() ? std::nullopt : std::optional(report.format));
    json.member("tensors", report.tensors);
    json.member("file_bytes", report.file_bytes);
    json.objects("problems", report.problems, [&](const Error& problem) {
      json.member("code", to_string(problem.code()));
      json.member("file", problem.file());
      json.member("tensor", problem.tensor());
      json.member("message", problem.detail());
    });
    json.member("notes", report.notes);
  });
  json.finish();
}

std::string lines_for(const VerifyReport& report) {
  const std::string path = printable(report.path);
  const std::string_view status = to_string(report.status);
  if (report.problems.empty()) {
    const bool is_checked = report.status == VerifyStatus::ok;
    return path + ": " + styled(status, is_checked ? Style::good : Style::warning) + " (" +
           count_text(report.tensors, "tensor") + ", " + size_text(report.file_bytes) +
           (is_checked ? ")\n" : "; the structure is sound, but there are no checksums for the values)\n");
  }
  std::string lines;
  for (const Error& problem : report.problems) {
    std::string_view message = problem.what();
    if (problem.file() == report.path) message.remove_prefix(path.size() + 2);
    lines.append(path).append(": ").append(styled(status, Style::bad)).append(": ").append(message).append("\n");
  }
  return lines;
}

}  // namespace

int run(const VerifyCommand& command, const CommonFlags& flags) {
  const std::vector<std::filesystem::path> paths(command.inputs.begin(), command.inputs.end());
  VerifyOptions options{
      .selection = flags.selection, .load = flags.load, .threads = flags.threads, .finite = command.finite};
  if (!command.against.empty()) options.against = read_hashes(command.against);
  const std::vector<VerifyReport> reports = with_progress("verifying", flags, [&] { return verify(paths, options); });
  int status = exit_done;
  for (const VerifyReport& report : reports) {
    status = std::max(status, exit_status(report));
    if (exit_status(report) == exit_failed) {
      print_error(report.status == VerifyStatus::missing ? "missing" : to_string(report.problems.front().code()),
                  report.problems.front().what() + advice_for(report.problems.front()));
    } else if (!flags.json && (!flags.quiet || !report.problems.empty())) {
      print(lines_for(report));
    }
    if (!flags.json) print_notes(report.notes);
  }
  if (flags.json) print_json(reports, status == exit_done);
  return status;
}

}  // namespace tensorctl::cli
