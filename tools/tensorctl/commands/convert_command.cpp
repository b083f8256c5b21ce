#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "render/json_writer.h"
#include "requests.h"
#include "tensorctl/average.h"
#include "tensorctl/error.h"
#include "tensorctl/load.h"
#include "tensorctl/text.h"
#include "terminal/progress_bar.h"
#include "terminal/signals.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

void write_rounding(JsonWriter& json, std::string_view name, std::optional<DType> dtype, const Rounding& rounding) {
  if (!dtype) return json.key(name).null();
  json.key(name).object([&] {
    json.member("dtype", to_string(*dtype));
    json.member("tensors", rounding.tensors);
    json.member("max_abs", rounding.max_abs);
    json.member("max_abs_tensor", rounding.max_abs == 0 ? std::nullopt : std::optional(rounding.max_abs_tensor));
    json.member("relative_l2", rounding.relative_l2);
    json.member("flushed_to_zero", rounding.flushed_to_zero);
  });
}

bool left_data_unread(const ConvertReport& report) {
  return std::any_of(report.losses.begin(), report.losses.end(),
                     [](const Loss& loss) { return loss.kind == LossKind::unread; });
}

void print_json(const ConvertCommand& command, const std::vector<std::string>& inputs, const ConvertReport& report,
                double seconds) {
  JsonWriter json;
  json.member("input", inputs.front());
  if (inputs.size() > 1) json.member("inputs", inputs);
  json.member("input_format", report.input_format);
  json.member("input_bytes", report.input_bytes);
  json.member("output", command.output);
  json.member("entry", report.entry);
  json.member("output_format", report.output_format);
  json.member("output_bytes", report.output_bytes);
  json.member("base", report.base.empty() ? std::nullopt : std::optional(report.base));
  json.member("tensors", report.tensors);
  json.member("seconds", seconds);
  json.member("dry_run", command.options.dry_run);
  json.member("checked", command.options.check && !command.options.dry_run && !left_data_unread(report));
  json.objects("losses", report.losses, [&](const Loss& loss) {
    json.member("kind", to_string(loss.kind));
    json.member("detail", loss.detail);
  });
  write_rounding(json, "cast", command.options.cast, report.cast_rounding);
  write_rounding(json, "store_as", command.options.save.store_as, report.storage_rounding);
  json.objects("kept", report.kept, [&](const KeptTensor& kept) {
    json.member("name", kept.name);
    json.member("reason", kept.reason);
  });
  json.objects("lost", report.lost, [&](const LostTensor& lost) {
    json.member("name", lost.name);
    json.member("reason", lost.reason);
  });
  json.member("copied", report.copied);
  json.member("removed", report.removed);
  json.member("made_standalone", report.made_standalone);
  json.member("notes", report.notes);
  json.member("warnings", report.warnings);
  json.finish();
}

void print_warnings(const ConvertReport& report) {
  for (const LostTensor& lost : report.lost) print_warning("tensor " + quote(lost.name) + " lost: " + lost.reason);
  for (const Loss& loss : report.losses) {
    const std::string kind(to_string(loss.kind));
    print_warning((loss.kind == LossKind::unread ? "not read, and so lost: " : kind + " lost: ") + loss.detail);
  }
  for (const std::string& warning : report.warnings) print_warning(warning);
  std::map<std::string, std::vector<std::string>> kept_for_reason;
  for (const KeptTensor& kept : report.kept) kept_for_reason[kept.reason].push_back(kept.name);
  for (const auto& [reason, names] : kept_for_reason)
    print_warning("full precision kept where " + reason + ": " + name_list(names));
}

std::string rounding_line(std::string_view verb, std::optional<DType> dtype, const Rounding& rounding) {
  if (!dtype) return {};
  std::string line =
      count_text(rounding.tensors, "tensor").append(" ").append(verb).append(" ").append(to_string(*dtype));
  if (rounding.max_abs == 0) return line + ": no value changed\n";
  line += ": relative L2 error " + number_text(rounding.relative_l2) + ", largest error " +
          number_text(rounding.max_abs) + " in " + quote(rounding.max_abs_tensor);
  if (rounding.flushed_to_zero != 0) line += ", " + count_text(rounding.flushed_to_zero, "value") + " became zero";
  return line + "\n";
}

std::string summary(const ConvertCommand& command, const ConvertReport& report, double seconds) {
  std::string lines = rounding_line("cast to", command.options.cast, report.cast_rounding) +
                      rounding_line("stored as", command.options.save.store_as, report.storage_rounding);
  if (!report.copied.empty())
    lines += (command.options.dry_run ? "would copy " : "copied ") + name_list(report.copied) + "\n";
  if (!report.removed.empty())
    lines += (command.options.dry_run ? "would remove " : "removed ") + name_list(report.removed) + "\n";
  // Shards stand in for a file that was named, and are opened by their entry.
  const bool is_in_folder = report.entry.find('/', command.output.size() - 1) != std::string::npos;
  lines += printable(command.input) + " -> " +
           styled(printable(is_in_folder ? command.output : report.entry), Style::bold) + "  " +
           count_text(report.tensors, "tensor") + "  " + size_text(report.input_bytes) + " -> " +
           size_text(report.output_bytes) + " (" + percent_text(report.output_bytes, report.input_bytes) + ")  " +
           (seconds < 0.9995 ? number_text(seconds * 1000) + " ms" : number_text(seconds) + " s");
  if (!report.base.empty()) lines += "  needs " + printable(report.base);
  std::string lost = report.lost.empty() ? "" : "  lost: " + count_text(report.lost.size(), "tensor");
  for (const Loss& loss : report.losses) {
    if (lost.find(to_string(loss.kind)) == std::string::npos)
      lost.append(lost.empty() ? "  lost: " : ", ").append(to_string(loss.kind));
  }
  if (command.options.dry_run) return lines + lost + "  (dry run: nothing written)";
  if (!command.options.check) return lines + lost;
  return lines + lost + (left_data_unread(report) ? "  (the output matches only what was read)" : "  checked");
}

/// `command.input` only names what `produce` makes.
int write_checkpoint(const ConvertCommand& command, const std::vector<std::string>& inputs, const CommonFlags& flags,
                     const std::function<Checkpoint()>& produce) {
  const bool writes_stdout = (command.output == "-" || command.output == "/dev/stdout") && !command.options.dry_run;
  if (writes_stdout && (flags.json || ::isatty(STDOUT_FILENO) != 0)) {
    throw Error(ErrorCode::invalid_argument, flags.json
                                                 ? "--json and the checkpoint cannot both go to standard output"
                                                 : "will not write a checkpoint to a terminal; redirect or pipe it");
  }
  ConvertOptions options = command.options;
  options.save.threads = flags.threads;
  const auto start = std::chrono::steady_clock::now();
  clean_up_on_signals();
  const ConvertReport report =
      with_progress("converting", flags, [&] { return convert(produce(), command.output, options); });
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  // Even --quiet must not hide that something was lost.
  print_warnings(report);
  if (flags.json) {
    print_json(command, inputs, report, seconds);
  } else if (!flags.quiet) {
    print_notes(report.notes);
    const std::string lines = summary(command, report, seconds);
    writes_stdout ? print_message(lines) : print(lines + "\n");
  }
  return exit_done;
}

}  // namespace

int run(const ConvertCommand& command, const CommonFlags& flags) {
  LoadOptions options = flags.load;
  options.salvage = command.options.salvage;
  return write_checkpoint(command, {command.input}, flags,
                          [&] { return select(load(command.input, options), flags.selection); });
}

int run(const AverageCommand& command, const CommonFlags& flags) {
  if (std::count(command.inputs.begin(), command.inputs.end(), "-") > 1)
    throw Error(ErrorCode::invalid_argument, "only one input can be standard input");
  const std::string label = "the mean of " + count_text(command.inputs.size(), "checkpoint");
  return write_checkpoint({label, command.output, command.options}, command.inputs, flags, [&] {
    std::vector<Checkpoint> checkpoints;
    checkpoints.reserve(command.inputs.size());
    for (const std::string& input : command.inputs) checkpoints.push_back(load(input, flags.load));
    return average(std::move(checkpoints), {command.weights, flags.selection, flags.threads});
  });
}

}  // namespace tensorctl::cli
