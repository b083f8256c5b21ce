// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>

#include "commands.h"
#include "flag_values.h"
#include "tensorctl/error.h"
#include "tensorctl/version.h"
#include "terminal.h"

namespace tensorctl::cli {
namespace {

using Use = std::function<void(const std::string&)>;

CLI::Option* add_word(CLI::App& app, const std::string& name, const std::string& placeholder, const std::string& help,
                      const Use& use) {
  return app.add_option_function<std::string>(name, use, help)->type_name(placeholder);
}

/// A flag that may be repeated, and takes one word each time.
CLI::Option* add_words(CLI::App& app, const std::string& name, const std::string& placeholder, const std::string& help,
                       const Use& use) {
  const auto use_each = [use](const CLI::results_t& words) {
    for (const std::string& word : words) use(word);
    return true;
  };
  return app.add_option(name, use_each, help)->type_name(placeholder)->take_all();
}

Use append_to(std::vector<std::string>& words) {
  return [&words](const std::string& word) { words.push_back(word); };
}

void add_common_flags(CLI::App& app, CommonFlags& flags) {
  const std::string group = "Common options";
  add_words(app, "--include", "GLOB", "Take only the tensors that match (repeatable)",
            append_to(flags.selection.include))
      ->group(group);
  add_words(app, "--exclude", "GLOB", "Leave out the tensors that match (repeatable)",
            append_to(flags.selection.exclude))
      ->group(group);
  app.add_flag("--json", flags.json, "Print the result as JSON")->group(group);
  app.add_option("--threads", flags.threads, "Threads to use (default: all cores)")->type_name("N")->group(group);
  app.add_flag("-q,--quiet", flags.quiet, "Print as little as possible")->group(group);
}

void describe(CLI::App& app, InspectCommand& command) {
  app.add_option("FILE", command.input, "A file, a model folder, a shard index, or - for stdin")
      ->type_name("")
      ->required();
  app.add_flag("--hash", command.hash, "Read each tensor and print its hash, which is the same in every format");
  app.add_flag("--all", command.all, "List every tensor and all metadata, without folding or shortening");
  app.footer(
      "Examples:\n  tensorctl inspect model.safetensors\n  tensorctl inspect gpt2/ --include 'h.0.*' --json --hash\n");
}

void describe(CLI::App& app, ConvertCommand& command) {
  ConvertOptions& options = command.options;
  std::string formats;
  for (const std::string_view name : output_formats()) formats.append(formats.empty() ? "" : ", ").append(name);
  app.add_option("IN", command.input, "A file, a model folder, a shard index, or - for stdin")
      ->type_name("")
      ->required();
  app.add_option("OUT", command.output, "A file, a folder, or - for stdout")->type_name("")->required();
  app.add_option("--to", options.format, "One of " + formats + " (default: by the extension)")->type_name("FORMAT");
  add_word(app, "--compress", "none|fast", "Lossless compression (default: none, for zero-copy loads)",
           [&](const std::string& word) { options.save.compression = parse_compression(word); });
  add_word(app, "--store-as", "f16|bf16", "Store wider floats in 16 bits; they are read back as they were typed",
           [&](const std::string& word) { options.save.store_as = parse_dtype("--store-as", word); });
  add_word(app, "--cast", "DTYPE", "Change the dtype of floats; overflow is an error",
           [&](const std::string& word) { options.cast = parse_dtype("--cast", word); });
  add_words(app, "--keep-precision", "GLOB", "Spare these tensors from --cast and --store-as (repeatable)",
            append_to(options.save.keep_precision));
  add_word(app, "--shard-size", "SIZE", "Split safetensors into files of at most this size, such as 2GB",
           [&](const std::string& word) { options.shard_bytes = parse_size("--shard-size", word); });
  app.add_flag("--strict", options.strict, "Fail if the output would lose anything");
  add_words(app, "--allow", "KINDS", "Losses to accept: graph,sharing,metadata", [&](const std::string& word) {
    options.allow.push_back(parse_loss_kind(word));
  })->delimiter(',');
  app.add_flag("-f,--force", options.save.overwrite, "Replace an existing output");
  app.add_flag_callback(
      "--no-sync", [&] { options.save.sync = false; }, "Do not wait until the output is on disk");
  app.footer(
      "Examples:\n  tensorctl convert model.safetensors model.tckpt --compress fast\n"
      "  tensorctl convert gpt2/ gpt2-bf16/ --cast bf16 --keep-precision '*.ln_*' --shard-size 2GB\n");
}

void describe(CLI::App& app, DiffCommand& command) {
  DiffOptions& options = command.options;
  const auto tolerance = [&]() -> Tolerance& {
    return options.tolerance ? *options.tolerance : options.tolerance.emplace();
  };
  app.add_option("A", command.a, "The first checkpoint")->type_name("")->required();
  app.add_option("B", command.b, "The second, to which relative errors refer")->type_name("")->required();
  app.add_option_function<double>(
         "--atol", [=](double value) { tolerance().atol = value; },
         "Compare values across dtypes: they match if |a - b| <= atol + rtol * |b|")
      ->type_name("X");
  app.add_option_function<double>(
         "--rtol", [=](double value) { tolerance().rtol = value; }, "See --atol")
      ->type_name("X");
  add_words(app, "--allow", "KINDS", "Statuses that do not count, such as added,removed", [&](const std::string& word) {
    options.allow.push_back(parse_diff_status(word));
  })->delimiter(',');
  app.add_flag("--metadata", options.metadata, "Let changes in metadata and sharing count");
  app.add_flag("--all", command.all, "List every difference, not only the largest");
  app.footer(
      "Examples:\n  tensorctl diff base.safetensors tuned.tckpt\n  tensorctl diff model.safetensors half.tckpt --atol "
      "1e-6 --rtol 1e-3\n");
}

void describe(CLI::App& app, VerifyCommand& command) {
  add_words(app, "FILE", "", "Files, model folders, shard indexes, or - for stdin", append_to(command.inputs))
      ->expected(1, -1)
      ->allow_extra_args()
      ->required();
  app.footer("Example:\n  tensorctl verify checkpoints/*.tckpt\n");
}

}  // namespace

int run_command_line(int argc, const char* const* argv) {
  CLI::App app("Inspects, converts, compares and verifies model checkpoints.", "tensorctl");
  app.set_version_flag("--version", "tensorctl " + std::string(version()));
  app.require_subcommand(0, 1);
  app.footer("Exit status: 0 done or equal, 1 diff found a difference or verify found damage, 2 failed.\n");

  CommonFlags flags;
  std::function<int()> chosen;
  const auto add_command = [&](const std::string& name, const std::string& help, auto& command) {
    CLI::App& subcommand = *app.add_subcommand(name, help)->group("Commands");
    describe(subcommand, command);
    add_common_flags(subcommand, flags);
    subcommand.callback([&] { chosen = [&] { return run(command, flags); }; });
  };
  InspectCommand inspect;
  ConvertCommand convert;
  DiffCommand diff;
  VerifyCommand verify;
  add_command("inspect", "Show what a checkpoint holds", inspect);
  add_command("convert", "Write a checkpoint in another format, or smaller", convert);
  add_command("diff", "Show how two checkpoints differ", diff);
  add_command("verify", "Check that checkpoints are intact", verify);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorCode::invalid_argument, std::string(error.what()) + " (see --help)");
  }
  if (chosen) return chosen();
  print_message(app.help());
  return exit_failed;
}

}  // namespace tensorctl::cli
