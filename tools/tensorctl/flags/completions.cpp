// The completion scripts for bash, zsh and fish.
#include "flags/definition.h"

namespace tensorctl::cli {
namespace {

std::string joined(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line.append(line.empty() ? "" : " ").append(word);
  return line;
}

/// For the inside of single quotes in any of the shells.
std::string escaped_for_shell(std::string_view help, std::string_view special) {
  std::string escaped;
  for (const char character : help) {
    if (special.find(character) != std::string_view::npos) escaped += '\\';
    escaped += character == '\'' ? "'\\''" : std::string(1, character);
  }
  return escaped;
}

std::string bash_script(const std::vector<Command>& commands) {
  std::vector<std::string> names;
  std::string values;
  std::string flags;
  for (const Command& command : commands) {
    names.push_back(command.name);
    std::vector<std::string> own = {"--help"};
    for (const Flag* flag : command.all_flags()) {
      if (!flag->is_positional()) own.push_back(flag->name);
      if (flag->placeholder.empty() || flag->takes_path()) continue;
      const std::string previous = flag->is_positional() ? command.name : flag->name;
      if (!flag->is_positional() || !flag->completions().empty())
        values += "    " + command.name + ":" + previous + ") words='" + joined(flag->completions()) + "' ;;\n";
    }
    flags += "    " + command.name + ":*:-*) words='" + joined(own) + "' ;;\n";
  }
  return "_tensorctl() {\n"
         "  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} words\n"
         "  ((COMP_CWORD == 1)) && words='" +
         joined(names) +
         " --help --version'\n"
         "  case ${COMP_WORDS[1]}:$previous in\n" +
         values +
         "  esac\n"
         "  [[ -v words ]] || case ${COMP_WORDS[1]}:$previous:$current in\n" +
         flags +
         "  esac\n"
         "  mapfile -t COMPREPLY < <(compgen -W \"${words-}\" -- \"$current\")\n"
         "}\n"
         "complete -o default -F _tensorctl tensorctl\n";
}

std::string zsh_argument(const Flag& flag) {
  const std::vector<std::string> values = flag.completions();
  const std::string action = flag.takes_path() ? "_files" : values.empty() ? " " : "(" + joined(values) + ")";
  const std::string repeat = flag.repeats ? "*" : "";
  if (flag.is_positional()) return "'" + repeat + ":" + flag.name + ":" + action + "'";
  return "'" + repeat + flag.name + "[" + escaped_for_shell(flag.help, "[]\\") + "]" +
         (flag.placeholder.empty() ? "" : ":" + flag.placeholder + ":" + action) + "'";
}

std::string zsh_script(const std::vector<Command>& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += "    '" + command.name + ":" + escaped_for_shell(command.summary, "") + "'\n";
    cases += "    " + command.name + ") _arguments '--help[Show the flags and examples]'";
    for (const Flag* flag : command.all_flags()) cases += " \\\n      " + zsh_argument(*flag);
    cases += " ;;\n";
  }
  return "#compdef tensorctl\n"
         "_tensorctl() {\n"
         "  local -a subcommands=(\n" +
         names +
         "  )\n"
         "  if ((CURRENT == 2)); then\n"
         "    _describe command subcommands\n"
         "    return\n"
         "  fi\n"
         "  shift words\n"
         "  ((CURRENT--))\n"
         "  case $words[1] in\n" +
         cases +
         "  esac\n"
         "}\n"
         "if [[ $funcstack[1] == _tensorctl ]]; then _tensorctl \"$@\"; else compdef _tensorctl tensorctl; fi\n";
}

std::string fish_line(const Command& command, const Flag& flag) {
  std::string line = "complete -c tensorctl -n '__fish_seen_subcommand_from " + command.name + "'";
  if (!flag.is_positional()) line += " -l " + flag.name.substr(2);
  if (flag.letter != 0) line += std::string(" -s ") + flag.letter;
  if (!flag.placeholder.empty()) line += flag.takes_path() ? " -r" : " -x";
  if (!flag.completions().empty()) line += " -a '" + joined(flag.completions()) + "'";
  return line + " -d '" + escaped_for_shell(flag.help, "\\") + "'\n";
}

std::string fish_script(const std::vector<Command>& commands) {
  std::string script =
      "complete -c tensorctl -l help -d 'Show the flags and examples'\n"
      "complete -c tensorctl -n __fish_use_subcommand -l version -d 'Show the version'\n";
  for (const Command& command : commands) {
    script += "complete -c tensorctl -n __fish_use_subcommand -f -a " + command.name + " -d '" +
              escaped_for_shell(command.summary, "\\") + "'\n";
    for (const Flag* flag : command.all_flags()) {
      if (!flag->is_positional() || !flag->completions().empty()) script += fish_line(command, *flag);
    }
  }
  return script;
}

}  // namespace

std::string completion_script(std::string_view shell) {
  const std::vector<Command> commands = define_commands();
  return shell == "bash" ? bash_script(commands) : shell == "zsh" ? zsh_script(commands) : fish_script(commands);
}

}  // namespace tensorctl::cli
