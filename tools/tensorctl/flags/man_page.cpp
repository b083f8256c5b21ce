// The manual page, in roff.
#include "flags/definition.h"
#include "tensorctl/version.h"

namespace tensorctl::cli {
namespace {

std::string roff(std::string_view plain) {
  std::string escaped;
  for (const char character : plain) {
    switch (character) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;
      case '\'': escaped += "\\(aq"; break;
      case '^': escaped += "\\(ha"; break;
      case '~': escaped += "\\(ti"; break;
      default: escaped += character;
    }
  }
  return escaped;
}

std::string flag_entries(const std::vector<Flag>& flags) {
  std::string entries;
  for (const Flag& flag : flags) {
    entries += ".TP\n";
    if (flag.letter != 0) entries += std::string("\\fB\\-") + flag.letter + "\\fR, ";
    entries += (flag.is_positional() ? "\\fI" : "\\fB") + roff(flag.name) + "\\fR";
    if (!flag.is_positional() && !flag.placeholder.empty()) entries += " \\fI" + roff(flag.placeholder) + "\\fR";
    entries += "\n" + roff(flag.help) + (flag.repeats && !flag.is_positional() ? ".\nMay be repeated.\n" : ".\n");
  }
  return entries;
}

std::string synopsis(const Command& command) {
  std::string line = "\\fBtensorctl " + command.name + "\\fR";
  for (const Flag& flag : command.flags) {
    if (flag.is_positional()) line += " \\fI" + flag.name + (flag.repeats ? "\\fR..." : "\\fR");
    if (flag.is_required) line += " \\fB" + roff(flag.name) + "\\fR \\fI" + flag.placeholder + "\\fR";
  }
  return line + (command.common_flags.empty() ? "\n" : " [\\fIOPTIONS\\fR]\n");
}

}  // namespace

std::string man_page() {
  const std::vector<Command> commands = define_commands();
  std::string page = ".TH TENSORCTL 1 \"\" \"tensorctl " + std::string(version()) + "\" \"User Commands\"\n" +
                     ".SH NAME\ntensorctl \\- " + roff(program_summary) + "\n.SH SYNOPSIS\n.nf\n";
  for (const Command& command : commands) page += synopsis(command);
  page += ".fi\n.SH COMMANDS\n";
  for (const Command& command : commands) {
    page += ".SS " + command.name + "\n" + roff(command.summary) + ".\n" + flag_entries(command.flags) + ".PP\n.nf\n";
    for (const std::string& example : command.examples) page += roff("$ " + example) + "\n";
    page += ".fi\n";
  }
  return page + ".SH COMMON OPTIONS\nThe first four apply in this order.\n" +
         flag_entries(commands.front().common_flags) +
         ".TP\n\\fB\\-\\-help\\fR\nShow the flags and examples of a command.\n"
         ".TP\n\\fB\\-\\-version\\fR\nInstead of a command: show the version.\n"
         ".SH EXIT STATUS\n"
         ".TP\n0\nDone, or no difference.\n"
         ".TP\n1\ndiff found a difference, verify found damage, or either left data unread.\n"
         ".TP\n2\nThe command could not do its job; a line on standard error says why.\n"
         ".SH ENVIRONMENT\n"
         ".TP\n.B NO_COLOR\nTurns colour off.\n"
         ".TP\n.B TMPDIR\nWhere an input that comes through a pipe is kept.\n";
}

}  // namespace tensorctl::cli
