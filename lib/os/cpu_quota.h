// How much of the machine a container may use.
#pragma once

#include <optional>
#include <string>

namespace tensorctl {

/// The CPUs, rounded up, that the tightest of this process's cgroups (version 1 or 2) allows. Empty without a limit.
/// `root` holds proc/ and sys/, and ends in "/".
[[nodiscard]] std::optional<unsigned> cpu_quota(const std::string& root);

}  // namespace tensorctl
