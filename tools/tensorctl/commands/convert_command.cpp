// `convert` and `average`: write the output, and say what was lost.

#include <algorithm>
#include <chrono>
#include <map>

#include "render/json_writer.h"
#include "requests.h"
#include "tensorctl/average.h"
#include "tensorctl/combine.h"
#include "tensorctl/error.h"
#include "tensorctl/load.h"
#include "tensorctl/lora.h"
#include "tensorctl/outputs.h"
#include "tensorctl/report_fields.h"
#include "tensorctl/text.h"
#include "terminal/process.h"
#include "terminal/progress_bar.h"
#include "terminal/signals.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

void print_json(const ConvertCommand& command, const std::vector<std::string>& inputs, const ConvertReport& report,
                double seconds) {
  JsonWriter json;
  std::vector<std::string> labels(inputs.size());
  std::transform(inputs.begin(), inputs.end(), labels.begin(), without_secrets);
  json.field("input", labels.front());
  if (labels.size() > 1) json.field("inputs", labels);
  json.field("output", command.output);
  json.field("seconds", seconds);
  write_fields(json, report, command.options);
  json.finish();
}

std::string advice_on(const Loss& loss) {
  if (loss.kind != LossKind::files) return {};
  if (loss.detail.starts_with("kept the existing")) return " (--replace-companions replaces it)";
  return loss.detail.starts_with("left out the training state") ? " (--keep-training-state copies it to a folder)" : "";
}

void print_warnings(const ConvertReport& report) {
  for (const LostTensor& lost : report.lost) print_warning("tensor " + quote(lost.name) + " lost: " + lost.reason);
  for (const Loss& loss : report.losses) {
    const std::string kind(to_string(loss.kind));
    print_warning((loss.kind == LossKind::unread ? "not read, and so lost: " : kind + " lost: ") + loss.detail +
                  advice_on(loss));
  }
  for (const std::string& warning : report.warnings) {
    const bool kept_codes =
        warning.find("a cast to") != std::string::npos && warning.find("not dequantize") != std::string::npos;
    print_warning(kept_codes ? warning + " (--dequantize does)" : warning);
  }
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
  for (const std::string& change : report.config_changes) lines += change + "\n";
  if (!report.components.empty())
    lines += (command.options.dry_run ? "would convert " : "converted ") + name_list(report.components) + "\n";
  if (!report.copied.empty())
    lines += (command.options.dry_run ? "would copy " : "copied ") + name_list(report.copied) + "\n";
  if (!report.removed.empty())
    lines += (command.options.dry_run ? "would remove " : "removed ") + name_list(report.removed) + "\n";
  // Shards stand in for a file that was named, and are opened by their entry.
  const bool is_in_folder = report.entry.find('/', command.output.size() - 1) != std::string::npos;
  lines += printable(without_secrets(command.input)) + " -> " +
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
  return lines + lost +
         (is_checked(report, command.options) ? "  checked"
                                              : "  (what was written reads back equal, but it is not the whole input)");
}

std::vector<LoraAdapter> adapters_of(const ConvertCommand& command) {
  if (!command.strengths.empty() && command.strengths.size() != command.adapters.size()) {
    throw Error(ErrorCode::invalid_argument, "--lora-strength needs one number for each --lora, but has " +
                                                 std::to_string(command.strengths.size()) + " for " +
                                                 count_text(command.adapters.size(), "adapter"));
  }
  std::vector<LoraAdapter> adapters;
  for (std::size_t index = 0; index < command.adapters.size(); ++index)
    adapters.push_back({command.adapters[index], command.strengths.empty() ? 1 : command.strengths[index]});
  return adapters;
}

/// `command.input` only names what `produce` makes.
int write_checkpoint(const ConvertCommand& command, const std::vector<std::string>& inputs, const CommonFlags& flags,
                     const std::function<Checkpoint()>& produce) {
  const bool writes_stdout = (command.output == "-" || command.output == "/dev/stdout") && !command.options.dry_run;
  if (writes_stdout && (flags.json || is_standard_output_terminal())) {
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
  CommonFlags reading = flags;
  reading.load.salvage = command.options.salvage;
  const std::vector<LoraAdapter> adapters = adapters_of(command);
  const std::optional<DType> dtype = dtype_to_compute(command.options);
  const LoadOptions others{.limits = flags.load.limits};
  return write_checkpoint(command, {command.input}, flags, [&] {
    Checkpoint checkpoint = adapters.empty() ? reading.open(command.input, {dtype})
                                             : merge_lora(load(command.input, reading.load), adapters, {dtype, others});
    checkpoint = select(std::move(checkpoint), flags.selection);
    for (const std::string& other : command.with)
      checkpoint = combine(std::move(checkpoint), load(other, others), command.replaces_tensors);
    return checkpoint;
  });
}

int run(const AverageCommand& command, const CommonFlags& flags) {
  if (std::count(command.inputs.begin(), command.inputs.end(), "-") > 1)
    throw Error(ErrorCode::invalid_argument, "only one input can be standard input");
  const std::string label = "the mean of " + count_text(command.inputs.size(), "checkpoint");
  return write_checkpoint({label, command.output, command.options}, command.inputs, flags, [&] {
    std::vector<Checkpoint> checkpoints;
    checkpoints.reserve(command.inputs.size());
    for (const std::string& input : command.inputs)
      checkpoints.push_back(flags.open(input, {dtype_to_compute(command.options)}));
    return average(std::move(checkpoints), {command.weights, flags.selection, flags.threads});
  });
}

}  // namespace tensorctl::cli
