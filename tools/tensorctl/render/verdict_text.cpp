// Lines on unread data, NaNs and roles.
#include "render/verdict_text.h"

#include <algorithm>

#include "tensorctl/text.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

std::vector<std::string> first_unread(std::span<const Unread> parts) {
  constexpr std::size_t most_parts = 5;
  std::vector<std::string> lines;
  for (const Unread& part : parts.first(std::min(parts.size(), most_parts)))
    lines.push_back("not read: " + (part.file.empty() ? "" : printable(part.file) + ": ") + part.detail);
  if (parts.size() > most_parts)
    lines.push_back("not read: " + std::to_string(parts.size() - most_parts) + " more (--json lists them)");
  return lines;
}

}  // namespace

std::string unread_summary(std::span<const Unread> parts) {
  std::uint64_t bytes = 0;
  for (const Unread& part : parts) bytes += std::min(part.byte_size, UINT64_MAX - bytes);
  const bool is_size_known =
      std::none_of(parts.begin(), parts.end(), [](const Unread& part) { return part.byte_size == 0; });
  return count_text(parts.size(), "part") + (is_size_known ? " (" + size_text(bytes) + ")" : "") + " not read";
}

std::string unread_lines(std::span<const Unread> parts) {
  std::string lines;
  for (const std::string& line : first_unread(parts)) lines += "  " + line + "\n";
  return lines;
}

void warn_of_unread(std::span<const Unread> parts) {
  for (const std::string& line : first_unread(parts)) print_warning(line);
}

std::string role_text(Role role) { return role == Role::optimizer ? "optimizer state" : std::string(to_string(role)); }

std::string non_finite_text(std::uint64_t nans, std::uint64_t infinities, std::string_view adjective) {
  const auto counted = [&](std::uint64_t count, std::string_view one, std::string_view many) {
    return count == 0 ? "" : magnitude_text(count).append(" ").append(adjective).append(count == 1 ? one : many);
  };
  return counted(nans, "NaN", "NaNs") + (nans != 0 && infinities != 0 ? " and " : "") +
         counted(infinities, "infinity", "infinities");
}

}  // namespace tensorctl::cli
