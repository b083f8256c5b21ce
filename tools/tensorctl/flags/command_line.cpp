// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "flags/definition.h"
#include "flags/flag_values.h"
#include "requests.h"
#include "tensorctl/error.h"
#include "tensorctl/suggest.h"
#include "tensorctl/text.h"
#include "tensorctl/version.h"
#include "terminal/process.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

using Arguments = std::vector<std::string>;

bool is_among(const std::string& word, const std::vector<std::string>& words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

CLI::Option* add_to_parser(CLI::App& app, const Flag& flag) {
  const std::string names = flag.letter == 0 ? flag.name : std::string{'-', flag.letter, ','} + flag.name;
  if (flag.placeholder.empty())
    return app.add_flag_callback(
        names, [&flag] { flag.use(""); }, flag.help);
  const auto use_each = [&flag](const CLI::results_t& words) {
    for (const std::string& given : words) {
      const std::string word = flag.may_end_in_spaces() ? given : trimmed(given);
      require_choice(flag.name, word, flag.choices());
      flag.use(word);
    }
    return true;
  };
  const bool is_positional = flag.is_positional();
  CLI::Option* option =
      app.add_option(names, use_each, flag.help + (flag.repeats && !is_positional ? " (repeatable)" : ""));
  option->type_name(is_positional ? "" : flag.placeholder)->required(is_positional || flag.is_required);
  if (flag.repeats) option->take_all();
  return flag.repeats && is_positional ? option->expected(1, -1)->allow_extra_args() : option;
}

void add_to_parser(CLI::App& app, const Command& command) {
  CLI::App& subcommand = *app.add_subcommand(command.name, command.summary)->group("Commands");
  for (const Flag& flag : command.flags) add_to_parser(subcommand, flag);
  for (const Flag& flag : command.common_flags) add_to_parser(subcommand, flag)->group("Common options");
  std::string examples = "Examples:\n";
  for (const std::string& example : command.examples) examples += "  " + example + "\n";
  subcommand.footer(examples);
}

std::string overall_footer(const std::vector<Command>& commands) {
  std::string footer = "Examples:\n";
  for (const Command& command : commands) {
    if (!command.common_flags.empty()) footer += "  " + command.examples.front() + "\n";
  }
  return footer +
         "\nReads and writes: .tckpt, safetensors, PyTorch, NumPy, ONNX, GGUF, TensorFlow, BigDL.\n"
         "Reads: DeepSpeed, FSDP's rank files, Orbax, Flax, Keras, HDF5, TFLite, .pt2, .nemo, tar, Paddle, joblib.\n"
         "\nExit status: 0 done or equal, 1 found a difference, damage, a bad step or unread data, 2 failed.\n";
}

const Command& command_named(const std::string& word, const std::vector<Command>& commands) {
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    if (command.name == word) return command;
    names.emplace_back(command.name);
  }
  std::string hint = suggestion(word, names);
  if (hint.empty() && path_exists(word)) hint = " (did you mean " + quote("inspect " + word) + "?)";
  throw Error(ErrorCode::invalid_argument,
              "there is no command " + quote(word) + (hint.empty() ? " (see --help)" : hint));
}

/// Does two things that CLI11 cannot: suggest a flag, and tell an optional value from the next argument.
void review_flags(const Command& command, Arguments& arguments) {
  const std::vector<const Flag*> flags = command.all_flags();
  for (auto word = arguments.begin(); word != arguments.end() && *word != "--"; ++word) {
    const std::string name = word->substr(0, word->find('='));
    if (!name.starts_with("--") || name == "--help") continue;
    const auto found = std::find_if(flags.begin(), flags.end(), [&](const Flag* flag) { return flag->name == name; });
    if (found == flags.end()) {
      std::vector<std::string_view> names;
      names.reserve(flags.size());
      for (const Flag* flag : flags) names.emplace_back(flag->name);
      const std::string hint = suggestion(name, names);
      throw Error(ErrorCode::invalid_argument,
                  command.name + " has no flag " + quote(name) + (hint.empty() ? " (see --help)" : hint));
    }
    const Flag& flag = **found;
    if (flag.placeholder.empty() || name != *word) continue;
    const bool is_last = word + 1 == arguments.end();
    if (flag.has_optional_value && (is_last || !is_among(word[1], flag.choices()))) {
      *word += "=" + flag.choices().front();
    } else if (!is_last) {
      ++word;
    }
  }
}

}  // namespace

int run_command_line(Arguments arguments) {
  if (!arguments.empty() && arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const std::vector<Command> commands = define_commands();
  const bool names_command = !arguments.empty() && !arguments.front().starts_with('-');
  const Command* chosen = names_command ? &command_named(arguments.front(), commands) : nullptr;

  CLI::App app(std::string(program_summary), "tensorctl");
#if CLI11_VERSION_MAJOR > 2 || CLI11_VERSION_MINOR >= 6
  // It would take the examples for prose, and wrap them.
  app.get_formatter()->enable_footer_formatting(false);
#endif
  app.set_version_flag("--version", "tensorctl " + std::string(version()));
  app.require_subcommand(0, 1)->footer(overall_footer(commands));
  for (const Command& command : commands) {
    if (chosen == nullptr || chosen == &command) add_to_parser(app, command);
  }
  if (chosen != nullptr) review_flags(*chosen, arguments);
  try {
    app.parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorCode::invalid_argument, printable(error.what()) + " (see --help)");
  }
  if (chosen != nullptr) return chosen->run();
  print_message(app.help());
  return exit_failed;
}

}  // namespace tensorctl::cli
