// Matches names against the shell's patterns. The embedded reader has no use for it, and Windows no such call.
#include <algorithm>

#include "core/names.h"
#include "core/values/outer_spaces.h"
#include "os/process.h"

namespace tensorctl {

bool matches_glob(const std::string& glob, const std::string& name) {
  if (glob == name || os::matches_shell_pattern(glob.c_str(), name.c_str())) return true;
  // A list that was typed with spaces leaves them around its patterns.
  const std::string_view bare = without_outer_spaces(glob);
  return bare.size() != glob.size() && !bare.empty() && matches_glob(std::string(bare), name);
}

bool matches_any_glob(std::span<const std::string> globs, const std::string& name) {
  return std::any_of(globs.begin(), globs.end(), [&](const std::string& glob) { return matches_glob(glob, name); });
}

}  // namespace tensorctl
