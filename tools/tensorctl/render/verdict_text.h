// The words that inspect, diff and verify share for what stands beside a verdict.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tensorctl/checkpoint.h"
#include "tensorctl/roles.h"

namespace tensorctl::cli {

/// "2 parts (2.6 MiB) not read"
[[nodiscard]] std::string unread_summary(std::span<const Unread> parts);
/// An indented line for each of the first few.
[[nodiscard]] std::string unread_lines(std::span<const Unread> parts);
/// The same on standard error, for output that has no room for them.
void warn_of_unread(std::span<const Unread> parts);

/// "weights", "optimizer state" or "bookkeeping"
[[nodiscard]] std::string role_text(Role role);
/// "3 NaNs and 1 infinity", without a count of zero. `adjective` goes before each noun, and ends in a space.
[[nodiscard]] std::string non_finite_text(std::uint64_t nans, std::uint64_t infinities,
                                          std::string_view adjective = "");

}  // namespace tensorctl::cli
