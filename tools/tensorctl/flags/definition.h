// The one definition of the commands and their flags. The parser, --help, the completions and the man page follow it.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl::cli {

inline constexpr std::string_view program_summary = "Inspects, converts, compares and verifies model checkpoints.";

struct Flag {
  /// With its dashes. An argument that goes by its position is in capitals.
  std::string name;
  /// Empty for a switch. "a|b" lists the only values, and FILE stands for a path.
  std::string placeholder;
  std::string help;
  /// Takes each value. A switch has an empty one.
  std::function<void(const std::string&)> use;
  char letter = 0;
  bool repeats = false;
  /// Arguments that go by their position always are.
  bool is_required = false;
  /// The first choice is meant where the flag is given without one.
  bool has_optional_value = false;
  /// Values to complete, where the placeholder does not list them.
  std::vector<std::string> hints{};

  [[nodiscard]] bool is_positional() const { return !name.starts_with('-'); }
  [[nodiscard]] bool takes_path() const { return placeholder == "FILE" || placeholder == "FOLDER"; }
  /// True for the paths, names and patterns in which a space at either end can mean something.
  [[nodiscard]] bool may_end_in_spaces() const {
    return takes_path() || placeholder == "PATH" || placeholder == "NAME" || placeholder == "GLOB" ||
           placeholder == "REGEX=TEXT" || placeholder == "KEY=VALUE" || placeholder == "KEY";
  }
  /// Empty where any value may be tried.
  [[nodiscard]] std::vector<std::string> choices() const;
  [[nodiscard]] std::vector<std::string> completions() const { return hints.empty() ? choices() : hints; }
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  /// Those that every command on checkpoints has.
  std::vector<Flag> common_flags;
  std::vector<std::string> examples;
  /// Call it once the flags have taken their values. Returns the exit status.
  std::function<int()> run;

  [[nodiscard]] std::vector<const Flag*> all_flags() const;
};

[[nodiscard]] std::vector<Command> define_commands();

/// `shell` is bash, zsh or fish.
[[nodiscard]] std::string completion_script(std::string_view shell);
[[nodiscard]] std::string man_page();

}  // namespace tensorctl::cli
