// Looks names and extensions up in the table of output formats.
#include "tensorctl/output_names.h"

#include <algorithm>

#include "catalog/formats.h"
#include "core/fail.h"

namespace tensorctl {

std::vector<std::string_view> output_formats() {
  std::vector<std::string_view> names;
  for (const OutputFormat* format : all_output_formats()) names.push_back(format->name);
  return names;
}

std::optional<std::string_view> find_output_format(const std::filesystem::path& path) {
  const OutputFormat* format = find_output_by_extension(path.extension().string());
  return format != nullptr ? std::optional(format->name) : std::nullopt;
}

std::vector<Loss> losses_in_format(const Checkpoint& checkpoint, std::string_view format) {
  for (const OutputFormat* each : all_output_formats()) {
    if (each->name == format) return each->check(checkpoint);
  }
  fail(ErrorCode::invalid_argument, "cannot write the format {}", quote(format));
}

}  // namespace tensorctl
