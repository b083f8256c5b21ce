// Each command's flags, with their help.
#include "flags/definition.h"

#include <memory>

#include "flags/flag_values.h"
#include "requests.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

using Word = const std::string&;
using Use = std::function<void(Word)>;
using Flags = std::vector<Flag>;

constexpr const char* input_help = "A file, a model folder, a shard index, or - for stdin";
constexpr const char* run_help = "A folder with a checkpoint for each step";

Use store_in(std::string& target) {
  return [&target](Word word) { target = word; };
}

Use append_to(std::vector<std::string>& words) {
  return [&words](Word word) { words.push_back(word); };
}

Use turn(bool& target, bool state = true) {
  return [&target, state](Word /*word*/) { target = state; };
}

template <class T, class Parse>
Use append_each(std::vector<T>& items, Parse parse) {
  return [&items, parse](Word list) {
    for (Word word : split_list(list, ',')) items.push_back(parse(word));
  };
}

Flags define_flags(CommonFlags& flags) {
  Selection& selection = flags.selection;
  return {
      {"--select", "PATH", "Take only this subtree, such as state_dict, and drop its prefix",
       [&selection](const std::string& word) {
         // An unset shell variable must not select everything.
         if (word.empty()) throw Error(ErrorCode::invalid_argument, "--select needs a path");
         selection.subtree = word;
       }},
      {.name = "--include",
       .placeholder = "GLOB",
       .help = "Take only the tensors that match",
       .use = append_to(selection.include),
       .repeats = true},
      {.name = "--exclude",
       .placeholder = "GLOB",
       .help = "Leave out the tensors that match",
       .use = append_to(selection.exclude),
       .repeats = true},
      {.name = "--rename",
       .placeholder = "REGEX=TEXT",
       .help = "Replace each match in the names; \\1 is the first group",
       .use = [&](Word word) { selection.renames.push_back(parse_rename(word)); },
       .repeats = true},
      {"--dequantize", "", "Take quantized weights as the plain weights that they stand for", turn(flags.dequantize)},
      {"--variant", "LABEL", "In a folder, take the weights with this label, such as fp16",
       store_in(flags.load.variant)},
      {"--weights-file", "FILE", "The separate weight file of a BigDL model",
       [&](Word word) { flags.load.weights_file = word; }},
      {"--moved-base", "FILE", "Where the base of an incremental checkpoint is now",
       [&](Word word) { flags.load.moved_base = word; }},
      {.name = "--limit",
       .placeholder = "NAME=N",
       .help = "Change a limit that an error names, such as max_expansion=none",
       .use = [&](Word word) { parse_limit(word, flags.load.limits); },
       .repeats = true},
      {"--json", "", "Print the result as JSON", turn(flags.json)},
      {"--threads", "N", "Threads to use (default: the CPUs that the process may use)",
       [&](Word word) { flags.threads = parse_count("--threads", word); }},
      {"--quiet", "", "Print as little as possible", turn(flags.quiet), 'q'},
  };
}

Flags define_flags(InspectCommand& command) {
  return {
      {"FILE", "FILE", input_help, store_in(command.input)},
      {"--tree", "", "Show sizes by module", turn(command.tree)},
      {"--stats", "", "Show each tensor's range, mean, deviation, zeros, NaNs and histogram", turn(command.stats)},
      {"--hash", "", "Show each tensor's hash and one fingerprint, the same in every format", turn(command.hash)},
      {.name = "--graph",
       .placeholder = "text|dot",
       .help = "Print the nodes of the graph, or DOT for Graphviz",
       .use = store_in(command.graph),
       .has_optional_value = true},
      {"--html", "FILE", "Write a self-contained page with a treemap and histograms", store_in(command.html)},
      {"--all", "", "List every tensor and all metadata, without folding or shortening", turn(command.all), 'a'},
  };
}

Flags define_flags(ShowCommand& command) {
  return {
      {"FILE", "FILE", input_help, store_in(command.input)},
      {"TENSOR", "NAME", "The name of a tensor, or the path of a value in the metadata or the config",
       store_in(command.tensor)},
      {"--slice", "SLICE", "As in NumPy, such as 0:4,:8 or -1,::2", store_in(command.slice)},
      {"--all", "", "Print every value, also past 1000", turn(command.all), 'a'},
  };
}

/// For the commands that write a checkpoint.
Flags with_output_flags(Flags flags, ConvertOptions& options) {
  SaveOptions& save = options.save;
  const std::vector<std::string_view> formats = output_formats();
  std::string format_list;
  for (const std::string_view name : formats) format_list.append(format_list.empty() ? "" : ", ").append(name);
  const Flags output_flags = {
      {.name = "--to",
       .placeholder = "FORMAT",
       .help = "One of " + format_list + " (default: by the extension)",
       .use = store_in(options.format),
       .hints = {formats.begin(), formats.end()}},
      {"--compress", "none|fast|max", "Lossless compression (default: none, for zero-copy loads)",
       [&](Word word) { save.compression = parse_compression(word); }},
      {.name = "--store-as",
       .placeholder = "DTYPE",
       .help = "Store wider floats as f16 or bf16; they read back in their own dtype",
       .use = [&](Word word) { save.store_as = parse_dtype("--store-as", word); },
       .hints = {"f16", "bf16"}},
      {.name = "--cast",
       .placeholder = "DTYPE",
       .help = "Change the dtype of weights, and widen GGUF's blocks; overflow is an error",
       .use = [&](Word word) { options.cast = parse_dtype("--cast", word); },
       .hints = {"f64", "f32", "f16", "bf16", "f8_e4m3", "f8_e5m2"}},
      {"--rounding", "nearest-even|toward-zero", "How --cast and --store-as round (default: nearest-even)",
       [&](Word word) {
         save.rounding = word == "toward-zero" ? RoundingMode::toward_zero : RoundingMode::nearest_even;
       }},
      {.name = "--keep-precision",
       .placeholder = "GLOB",
       .help = "Spare these tensors from --cast and --store-as",
       .use = append_to(save.keep_precision),
       .repeats = true},
      {.name = "--set",
       .placeholder = "KEY=VALUE",
       .help = "Set a value in the metadata",
       .use = [&](Word word) { options.set.push_back(parse_setting("--set", word)); },
       .repeats = true},
      {.name = "--unset",
       .placeholder = "KEY",
       .help = "Remove a key from the metadata",
       .use = append_to(options.unset),
       .repeats = true},
      {.name = "--set-config",
       .placeholder = "KEY=VALUE",
       .help = "Set a value in the folder's config.json",
       .use = [&](Word word) { options.set_config.push_back(parse_setting("--set-config", word)); },
       .repeats = true},
      {"--like", "FOLDER", "Take the config and tokenizer of this model folder, and check the weights against its own",
       [&](Word word) { options.like = word; }},
      {"--keep-training-state", "", "Also copy a folder's optimizer, scheduler and random state",
       turn(options.keep_training_state)},
      {"--replace-companions", "", "As --force, and also replace a config or tokenizer that differs",
       [&](Word /*word*/) { options.replace_companions = save.overwrite = true; }},
      {"--shard-size", "SIZE", "Split the output into files of at most this size, such as 2GB",
       [&](Word word) { options.shard_bytes = parse_size("--shard-size", word); }},
      {"--base", "FILE", "Store only what differs from this earlier checkpoint", [&](Word word) { save.base = word; }},
      {"--strict", "", "Fail if the output would lose anything", turn(options.strict)},
      {.name = "--allow",
       .placeholder = "KINDS",
       .help = "Losses to accept: graph,sharing,metadata,unread,files",
       .use = append_each(options.allow, parse_loss_kind),
       .repeats = true,
       .hints = {"graph", "sharing", "metadata", "unread", "files"}},
      {"--check", "", "Read the output back and compare it, before it replaces anything", turn(options.check)},
      {"--dry-run", "", "Report sizes, errors and losses, but write nothing", turn(options.dry_run), 'n'},
      {"--force", "", "Replace an existing output", turn(save.overwrite), 'f'},
      {"--no-sync", "", "Do not wait until the output is on disk", turn(save.sync, false)},
  };
  flags.insert(flags.end(), output_flags.begin(), output_flags.end());
  return flags;
}

Flags define_flags(ConvertCommand& command) {
  return with_output_flags(
      {{"IN", "FILE", input_help, store_in(command.input)},
       {"OUT", "FILE", "A file, a folder, or - for stdout", store_in(command.output)},
       {"--salvage", "", "Copy the intact tensors of a damaged input, and name the lost ones",
        turn(command.options.salvage)},
       {.name = "--with",
        .placeholder = "FILE",
        .help = "Add the tensors of this checkpoint",
        .use = append_to(command.with),
        .repeats = true},
       {"--replace-tensors", "", "Let a tensor from --with replace one of the same name",
        turn(command.replaces_tensors)},
       {.name = "--lora",
        .placeholder = "FILE",
        .help = "Merge this LoRA adapter: a PEFT folder or a kohya file",
        .use = append_to(command.adapters),
        .repeats = true},
       {.name = "--lora-strength",
        .placeholder = "S,...",
        .help = "One for each --lora, in order (default: 1)",
        .use = append_each(command.strengths, [](Word word) { return parse_number("--lora-strength", word); }),
        .repeats = true}},
      command.options);
}

Flags define_flags(AverageCommand& command) {
  return with_output_flags({{.name = "IN",
                             .placeholder = "FILE",
                             .help = "Checkpoints with the same names and shapes",
                             .use = append_to(command.inputs),
                             .repeats = true},
                            {.name = "--output",
                             .placeholder = "FILE",
                             .help = "A file, a folder, or - for stdout",
                             .use = store_in(command.output),
                             .letter = 'o',
                             .is_required = true},
                            {"--weights", "W,...", "One for each input; they are divided by their sum (default: equal)",
                             append_each(command.weights, [](Word word) { return parse_number("--weights", word); })}},
                           command.options);
}

Flags define_flags(DiffCommand& command) {
  DiffOptions& options = command.options;
  const auto tolerance = [&]() -> Tolerance& {
    return options.tolerance ? *options.tolerance : options.tolerance.emplace();
  };
  return {
      {"A", "FILE", "The first checkpoint", store_in(command.a)},
      {"B", "FILE", "The second, to which relative errors refer", store_in(command.b)},
      {"--atol", "X", "Compare values across dtypes: they match if |a - b| <= atol + rtol * |b|",
       [=](Word word) { tolerance().atol = parse_number("--atol", word); }},
      {"--rtol", "X", "The relative part of that tolerance",
       [=](Word word) { tolerance().rtol = parse_number("--rtol", word); }},
      {"--max-rel-l2", "X", "Let floats differ up to this overall relative L2, but never by new NaNs",
       [&](Word word) { options.max_relative_l2 = parse_number("--max-rel-l2", word); }},
      {"--match", "name|content", "Pair tensors by name (default), or by values, transposed or not",
       [&](Word word) { options.match = word == "content" ? Match::content : Match::name; }},
      {.name = "--allow",
       .placeholder = "KINDS",
       .help = "Statuses that do not count, such as added,removed; or unread data",
       .use =
           [&](Word list) {
             for (Word word : split_list(list, ',')) {
               if (word == "unread") {
                 options.allow_unread = true;
               } else {
                 options.allow.push_back(parse_diff_status(word));
               }
             }
           },
       .repeats = true,
       .hints = {"changed", "added", "removed", "renamed", "transposed", "dtype", "shape", "unread"}},
      {"--metadata", "", "Let changes in metadata, sharing and a folder's other files count", turn(options.metadata)},
      {"--html", "FILE", "Write a self-contained page with a heat map of change by layer", store_in(command.html)},
      {"--all", "", "List every difference, not only the largest", turn(command.all), 'a'},
  };
}

Flags define_flags(VerifyCommand& command) {
  return {
      {.name = "FILE",
       .placeholder = "FILE",
       .help = "Files, model folders, shard indexes, or - for stdin",
       .use = append_to(command.inputs),
       .repeats = true},
      {"--finite", "", "Count a NaN or an infinity as damage", turn(command.finite)},
      {"--against", "FILE", "Check the tensors and files against the output of inspect --json --hash, or an hf:// URL",
       store_in(command.against)},
      {.name = "--allow",
       .placeholder = "KIND",
       .help = "With unread: pass on what was read, even if that is not everything",
       .use =
           [&](Word word) {
             require_choice("--allow", word, {"unread"});
             command.allow_unread = true;
           },
       .hints = {"unread"}},
  };
}

Flags define_flags(LogCommand& command) {
  return {
      {"RUN", "FILE", run_help, store_in(command.run)},
      {"--html", "FILE", "Write a self-contained page with the drift of each layer over time", store_in(command.html)},
  };
}

Flags define_flags(PruneCommand& command) {
  Retention& rules = command.options.retention;
  return {
      {"RUN", "FILE", run_help, store_in(command.run)},
      {"--keep-last", "N", "Keep the last N steps; the latest is always kept",
       [&](Word word) { rules.keep_last = parse_count("--keep-last", word); }},
      {"--keep-every", "N", "Keep the steps that are multiples of N",
       [&](Word word) { rules.keep_every = parse_count("--keep-every", word); }},
      {"--keep-best", "N", "Keep the N best steps by --metric",
       [&](Word word) { rules.keep_best = parse_count("--keep-best", word); }},
      {"--metric", "NAME", "One of the metrics that log shows", store_in(rules.metric)},
      {"--mode", "min|max", "Which end of the metric is best (default: min)",
       [&](Word word) { rules.mode = word == "max" ? BestMetric::max : BestMetric::min; }},
      {"--dry-run", "", "Say what would go, but change nothing", turn(command.options.dry_run), 'n'},
  };
}

template <class Request>
Command define(std::string name, std::string summary, std::vector<std::string> examples) {
  const auto state = std::make_shared<std::pair<Request, CommonFlags>>();
  return {std::move(name),
          std::move(summary),
          define_flags(state->first),
          define_flags(state->second),
          std::move(examples),
          [state] { return run(state->first, state->second); }};
}

Command define_prune() {
  Command command = define<PruneCommand>(
      "prune", "Delete the old checkpoints of a run, and keep the others readable",
      {"tensorctl prune run/ --keep-last 3 --dry-run", "tensorctl prune run/ --keep-best 2 --metric eval_loss"});
  // It takes checkpoints whole, so no flag that chooses among tensors applies.
  std::erase_if(command.common_flags, [](const Flag& flag) {
    return flag.name != "--limit" && flag.name != "--json" && flag.name != "--threads" && flag.name != "--quiet";
  });
  return command;
}

Command define_completions() {
  const auto shell = std::make_shared<std::string>();
  return {.name = "completions",
          .summary = "Print the completion script for a shell",
          .flags = {{"SHELL", "bash|zsh|fish", "bash, zsh or fish", store_in(*shell)}},
          .examples = {"tensorctl completions fish > ~/.config/fish/completions/tensorctl.fish"},
          .run = [shell] {
            print(completion_script(*shell));
            return exit_done;
          }};
}

Command define_man() {
  return {.name = "man", .summary = "Print the man page", .examples = {"tensorctl man | man -l -"}, .run = [] {
            print(man_page());
            return exit_done;
          }};
}

}  // namespace

std::vector<std::string> Flag::choices() const {
  return placeholder.find('|') == std::string::npos ? std::vector<std::string>() : split_list(placeholder, '|');
}

std::vector<const Flag*> Command::all_flags() const {
  std::vector<const Flag*> all;
  for (const auto* group : {&flags, &common_flags}) {
    for (const Flag& flag : *group) all.push_back(&flag);
  }
  return all;
}

std::vector<Command> define_commands() {
  std::vector<Command> commands;
  commands.push_back(define<InspectCommand>(
      "inspect", "Show what a checkpoint holds",
      {"tensorctl inspect model.safetensors", "tensorctl inspect gpt2/ --stats --include 'h.0.*'",
       "tensorctl inspect last.ckpt --tree --html report.html",
       "tensorctl inspect model.onnx --graph dot | dot -Tsvg > graph.svg"}));
  commands.push_back(define<ShowCommand>("show", "Print a tensor, a slice of it, or a metadata value",
                                         {"tensorctl show gpt2/ wte.weight --slice 0:4,:8"}));
  commands.push_back(define<ConvertCommand>(
      "convert", "Write a checkpoint in another format, or smaller",
      {"tensorctl convert model.safetensors model.tckpt --compress fast",
       "tensorctl convert step-200.pt step-200.tckpt --base step-100.tckpt",
       "tensorctl convert deepspeed-or-orbax-run/ model.safetensors --cast bf16",
       "tensorctl convert last.ckpt model.safetensors --select state_dict --rename '^module\\.='",
       "tensorctl convert gpt2/ gpt2-bf16/ --cast bf16 --keep-precision '*ln_*' --shard-size 2GB",
       "tensorctl convert last.ckpt release/ --select state_dict --like base/ --cast bf16",
       "tensorctl convert model-gptq/ plain/ --dequantize", "tensorctl convert base/ merged/ --lora adapter/"}));
  commands.push_back(define<DiffCommand>("diff", "Show how two checkpoints differ",
                                         {"tensorctl diff base.safetensors tuned.tckpt --html changes.html",
                                          "tensorctl diff model.safetensors half.tckpt --atol 1e-6 --rtol 1e-3",
                                          "tensorctl diff model.pt model.onnx --match content --allow added"}));
  commands.push_back(define<VerifyCommand>(
      "verify", "Check that checkpoints are intact",
      {"tensorctl verify checkpoints/*.tckpt --finite", "tensorctl verify model.safetensors --against hashes.json"}));
  commands.push_back(
      define<AverageCommand>("average", "Write the mean of several checkpoints",
                             {"tensorctl average epoch-*.pt --select state_dict --output mean.safetensors",
                              "tensorctl average base/ tuned/ --weights 0.3,0.7 --output blend/"}));
  commands.push_back(define<LogCommand>("log", "Show how a run moved from step to step, and where it went bad",
                                        {"tensorctl log run/", "tensorctl log run/ --html drift.html"}));
  commands.push_back(define_prune());
  commands.push_back(define_completions());
  commands.push_back(define_man());
  return commands;
}

}  // namespace tensorctl::cli
