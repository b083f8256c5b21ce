// The pages of --html: the JSON report, and the script in report/ that draws it.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "render/json_writer.h"
#include "requests.h"

namespace tensorctl::cli {

/// Call it before the work, so that a mistake costs no time. Throws Error (invalid_argument) where the page would
/// replace a file that is not one, such as a checkpoint, or would share standard output with JSON.
void prepare_html(const std::string& path, const CommonFlags& flags);

/// `kind` is "inspect" or "diff". Throws Error: not_found, io.
void write_html(const std::string& path, std::string_view kind, const std::vector<std::string>& inputs,
                const std::function<void(JsonWriter&)>& write_report);

}  // namespace tensorctl::cli
