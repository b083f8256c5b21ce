// Looks names and extensions up in the table of output formats.
#include "tensorctl/output_names.h"

#include <algorithm>

#include "core/fail.h"
#include "formats/kit/file_names.h"
#include "formats/kit/output_format.h"

namespace tensorctl {

std::optional<std::string_view> find_output_format(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  for (const OutputFormat* format : all_output_formats()) {
    if (std::find(format->extensions.begin(), format->extensions.end(), extension) != format->extensions.end())
      return format->name;
  }
  return std::nullopt;
}

std::vector<Loss> losses_in_format(const Checkpoint& checkpoint, std::string_view format) {
  for (const OutputFormat* each : all_output_formats()) {
    if (each->name == format) return each->check(checkpoint);
  }
  fail(ErrorCode::invalid_argument, "cannot write the format {}", quote(format));
}

}  // namespace tensorctl
