// The lines of `inspect` on a model folder: what its config says, and the table of its parts.
#include <algorithm>

#include "render/inspect_text.h"
#include "tensorctl/text.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

constexpr std::size_t most_part_rows = 24;

std::string facts_text(const ConfigFacts& facts) {
  std::string line;
  for (const auto& [name, value] : facts) {
    const std::string shown = printable(key_text(value), 100);
    line += line.empty() ? "" : ", ";
    line += name == "architecture" ? shown
            : name == "layers"     ? shown + (shown == "1" ? " layer" : " layers")
                                   : std::string(name).append(" ") + shown;
  }
  return line;
}

std::uint64_t bytes_of(const PartSummary& part) {
  std::uint64_t bytes = 0;
  for (const FileSummary& file : part.files) bytes += file.bytes;
  return bytes;
}

std::vector<std::string> part_row(const PartSummary& part) {
  std::string role(to_string(part.role));
  std::replace(role.begin(), role.end(), '_', ' ');
  std::string dtypes;
  std::uint64_t tensors = 0;
  for (const auto& [dtype, totals] : part.dtypes) {
    dtypes.append(dtypes.empty() ? "" : ", ").append(to_string(dtype));
    tensors += totals.tensors;
  }
  const std::string remark = part.role == PartRole::main ? "" : facts_text(part.config);
  return {printable(part.name, 100),
          role,
          part.format,
          size_text(bytes_of(part)),
          part.format.empty() ? "" : std::to_string(tensors),
          dtypes,
          part.problem.empty() ? remark : part.problem};
}

}  // namespace

std::string config_line(const InspectReport& report) {
  return report.config.empty() ? "" : facts_text(report.config) + "\n";
}

std::string parts_table(const InspectReport& report, bool shows_all) {
  if (report.parts.size() <= 1) return {};
  Table table({{"PART"}, {"ROLE"}, {"FORMAT"}, {"SIZE", true}, {"TENSORS", true}, {"DTYPES"}, {""}});
  std::vector<std::string> companions;
  std::uint64_t companion_bytes = 0;
  std::size_t rows = 0;
  for (const PartSummary& part : report.parts) {
    if (!shows_all && part.role == PartRole::companion && part.problem.empty()) {
      companions.push_back(part.name);
      companion_bytes += bytes_of(part);
    } else if (++rows <= most_part_rows || shows_all) {
      table.add_row(part_row(part));
    }
  }
  if (!companions.empty())
    table.add_row({count_text(companions.size(), "file"), "companion", "", size_text(companion_bytes), "", "",
                   name_list(companions)});
  const bool is_cut = rows > most_part_rows && !shows_all;
  return "\n" + table.render() +
         (is_cut ? "... and " + std::to_string(rows - most_part_rows) + " more (--all lists them)\n" : "");
}

}  // namespace tensorctl::cli
