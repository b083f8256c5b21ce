// The parts of what `inspect` prints. Each ends in a newline, or is empty.
#pragma once

#include <string>

#include "tensorctl/inspect.h"

namespace tensorctl::cli {

[[nodiscard]] std::string headline(const std::string& input, const InspectReport& report);
/// Bytes by dtype, unused bytes, NaNs and the fingerprint. `is_whole` is false once tensors have been left out.
[[nodiscard]] std::string summary_lines(const InspectReport& report, bool is_whole);
[[nodiscard]] std::string config_line(const InspectReport& report);
[[nodiscard]] std::string parts_table(const InspectReport& report, bool shows_all);
[[nodiscard]] std::string tensor_table(const InspectReport& report, bool folds);
[[nodiscard]] std::string statistics_table(const InspectReport& report);
[[nodiscard]] std::string tree_table(const Module& root, bool shows_all);
/// The graph's operators, the metadata and the globals.
[[nodiscard]] std::string detail_sections(const InspectReport& report, bool shows_all);

}  // namespace tensorctl::cli
