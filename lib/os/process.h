// What the system knows about this process, and its way of matching names.
#pragma once

#include <cstdint>

namespace tensorctl::os {

/// Differs in the child of a fork.
[[nodiscard]] std::int64_t process_id();

/// The CPUs that the process may run on. See also cpu_quota().
[[nodiscard]] unsigned allowed_cpus();

/// As the shell matches a file name, except that `*` also crosses "/" and a leading dot. Not on Windows.
[[nodiscard]] bool matches_shell_pattern(const char* pattern, const char* name);

}  // namespace tensorctl::os
