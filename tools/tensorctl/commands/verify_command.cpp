// `verify`: a line for each checkpoint, and the exit status.
#include <algorithm>
#include <map>
#include <unordered_set>

#include "flags/advice.h"
#include "render/json_writer.h"
#include "render/verdict_text.h"
#include "requests.h"
#include "tensorctl/report_fields.h"
#include "tensorctl/text.h"
#include "tensorctl/verify.h"
#include "terminal/progress_bar.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

int exit_status(const VerifyReport& report) {
  if (report.problems.empty()) return report.status == VerifyStatus::incomplete ? exit_found : exit_done;
  // A missing shard is damage to a model. A path that leads nowhere is a job that could not be done.
  return report.status == VerifyStatus::unreadable || report.is_absent ? exit_failed : exit_found;
}

void print_json(const std::vector<VerifyReport>& reports, bool is_sound) {
  JsonWriter json;
  json.field("ok", is_sound);
  const auto failed = std::find_if(reports.begin(), reports.end(),
                                   [](const VerifyReport& report) { return exit_status(report) == exit_failed; });
  if (failed != reports.end()) {
    const Error& error = failed->problems.front();
    json.record("error", {}, [&] { write_fields(json, to_string(error.code()), error); });
  }
  json.rows("files", {}, reports, [&](const VerifyReport& report) { write_fields(json, report); });
  json.finish();
}

std::string sound_line(const VerifyReport& report, bool checked_finite) {
  const bool is_whole = report.unread.empty();
  std::string line = styled(to_string(report.status), report.status == VerifyStatus::ok ? Style::good : Style::warning);
  line += " (" + (report.left_out == 0 ? "" : std::to_string(report.tensors) + " of ") +
          count_text(report.tensors + report.left_out, "tensor") + ", " + size_text(report.file_bytes);
  const auto checkpoints = std::count_if(report.parts.begin(), report.parts.end(),
                                         [](const PartStatus& part) { return part.role != PartRole::companion; });
  if (report.parts.size() > 1) {
    line += ", in " + count_text(static_cast<std::uint64_t>(checkpoints), "part") + " with " +
            count_text(report.parts.size() - static_cast<std::size_t>(checkpoints), "companion");
  }
  if (!is_whole) line += "; " + unread_summary(report.unread);
  if (checked_finite && report.tensors != 0) {
    line += report.non_finite.empty() ? "; all values" : "; all weights and optimizer state";
    line += is_whole ? " are finite" : " that were read are finite";
  }
  if (report.status == VerifyStatus::unchecked)
    line += "; the structure is sound, but there are no checksums for the values";
  return line + ")\n";
}

/// "2 of 9 tensors are not finite: 3 NaNs in 1 tensor of weights; 1 infinity in 1 tensor of optimizer state"
std::string non_finite_line(const VerifyReport& report) {
  struct Sums {
    std::uint64_t tensors = 0;
    std::uint64_t nans = 0;
    std::uint64_t infinities = 0;
  };
  std::map<Role, Sums> roles;
  std::uint64_t count = 0;
  for (const NonFiniteTensor& tensor : report.non_finite) {
    if (!tensor.is_damage()) continue;
    Sums& sums = roles[tensor.role];
    sums = {sums.tensors + 1, sums.nans + tensor.nans, sums.infinities + tensor.infinities};
    ++count;
  }
  std::string line = std::to_string(count) + " of " + count_text(report.tensors, "tensor") +
                     (count == 1 ? " is" : " are") + " not finite";
  for (const auto& [role, sums] : roles) {
    line += (role == roles.begin()->first ? ": " : "; ") + non_finite_text(sums.nans, sums.infinities) + " in " +
            count_text(sums.tensors, "tensor") + " of " + role_text(role);
  }
  return line + "\n";
}

/// Each problem gets a line, except that NaNs and infinities are summed up, since they tend to be everywhere. So is a
/// missing base.
std::string problem_lines(const VerifyReport& report) {
  constexpr std::size_t most_examples = 3;
  const std::string path = printable(report.path);
  const std::string start = path + ": " + styled(to_string(report.status), Style::bad) + ": ";
  std::unordered_set<std::string_view> non_finite;
  for (const NonFiniteTensor& tensor : report.non_finite) {
    if (tensor.is_damage()) non_finite.insert(tensor.name);
  }
  std::string lines;
  std::string examples;
  std::size_t count = 0;
  std::size_t without_base = 0;
  for (const Error& problem : report.problems) {
    if (problem.remedy() == Remedy::moved_base && ++without_base > most_examples) continue;
    std::string_view message = problem.what();
    if (problem.file() == report.path) message.remove_prefix(path.size() + 2);
    if (const auto& tensor = problem.tensor(); !tensor || !non_finite.contains(*tensor)) {
      lines.append(start).append(message).append("\n");
    } else if (++count <= most_examples) {
      examples.append("  ").append(message).append("\n");
    }
  }
  if (without_base > most_examples)
    lines +=
        "  ... and " + std::to_string(without_base - most_examples) + " more that need a base (--json lists them)\n";
  if (count > most_examples)
    examples += "  ... and " + std::to_string(count - most_examples) + " more (--json lists them)\n";
  return count == 0 ? lines : lines + start + non_finite_line(report) + examples;
}

std::string lines_for(const VerifyReport& report, bool checked_finite) {
  std::string lines = report.problems.empty() ? printable(report.path) + ": " + sound_line(report, checked_finite)
                                              : problem_lines(report);
  std::vector<std::string> excused;
  for (const NonFiniteTensor& tensor : report.non_finite) {
    if (!tensor.is_damage()) excused.push_back(tensor.name);
  }
  if (!excused.empty()) lines += "  infinities in bookkeeping, which are usual: " + name_list(excused) + "\n";
  return lines + unread_lines(report.unread);
}

}  // namespace

int run(const VerifyCommand& command, const CommonFlags& flags) {
  const std::vector<std::filesystem::path> paths(command.inputs.begin(), command.inputs.end());
  VerifyOptions options{.selection = flags.selection,
                        .load = flags.load,
                        .threads = flags.threads,
                        .finite = command.finite,
                        .allow_unread = command.allow_unread,
                        .dequantize = flags.dequantize};
  if (!command.against.empty()) options.against = read_hashes(command.against);
  std::vector<VerifyReport> reports = with_progress("verifying", flags, [&] { return verify(paths, options); });
  for (VerifyReport& report : reports) {
    for (Error& problem : report.problems) problem = with_advice(problem);
  }
  int status = exit_done;
  for (const VerifyReport& report : reports) {
    status = std::max(status, exit_status(report));
    if (exit_status(report) == exit_failed) {
      print_error(report.status == VerifyStatus::missing ? "missing" : to_string(report.problems.front().code()),
                  report.problems.front().what());
    } else if (!flags.json && (!flags.quiet || exit_status(report) != exit_done)) {
      print(lines_for(report, command.finite));
    } else if (!flags.json) {
      warn_of_unread(report.unread);
    }
    std::vector<std::string> notes = report.notes;
    for (const Unread& part : report.unread) std::erase(notes, part.detail);
    if (!flags.json) print_notes(notes);
  }
  if (flags.json) print_json(reports, status == exit_done);
  return status;
}

}  // namespace tensorctl::cli
