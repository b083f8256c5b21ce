// Scans class definitions for their parameters and buffers.
#include "formats/pytorch/script_code.h"

#include <algorithm>

namespace tensorctl::pytorch {
namespace {

/// Removes the text up to the separator, and that too.
std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

}  // namespace

std::string code_record_of(std::string_view class_name) {
  std::string module(class_name.substr(0, class_name.rfind('.')));
  std::replace(module.begin(), module.end(), '.', '/');
  return "code/" + module + ".py";
}

std::unordered_map<std::string, StateNames> declared_state(std::string_view code) {
  constexpr std::string_view class_start = "class ";
  std::unordered_map<std::string, StateNames> classes;
  std::string class_name;
  StateNames names;
  while (!code.empty()) {
    std::string_view line = take_until(code, '\n');
    if (line.starts_with(class_start)) {
      line.remove_prefix(class_start.size());
      class_name = take_until(line, '(');
      names.clear();
    }
    // The line of buffers comes second. Early versions lack it, and their buffers look like any other attribute.
    const bool lists_buffers = line.starts_with("  __buffers__ = [");
    if (!lists_buffers && !line.starts_with("  __parameters__ = [")) continue;
    for (take_until(line, '"'); !line.empty(); take_until(line, '"')) names.emplace(take_until(line, '"'));
    if (lists_buffers) classes[class_name].merge(names);
  }
  return classes;
}

}  // namespace tensorctl::pytorch
