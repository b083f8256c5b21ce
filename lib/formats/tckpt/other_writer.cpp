// Finds torch's indexes, and retires them after a commit.
#include "formats/tckpt/other_writer.h"

#include <algorithm>

#include "core/fail.h"
#include "formats/tckpt/set_index.h"

namespace tensorctl::rank_set {
namespace {

constexpr std::string_view torch_index_name = ".metadata";
/// Without collectives, each rank writes an index of its own.
constexpr std::string_view first_rank_index_name = "__0.metadata";
constexpr std::string_view torch_data_extension = ".distcp";
constexpr std::string_view retired_suffix = ".replaced";

bool is_torch_index_name(std::string_view name) {
  return name == torch_index_name || (name.starts_with("__") && name.ends_with(torch_index_name));
}

}  // namespace

std::vector<Location> find_torch_indexes(const Location& folder) {
  if (!(folder / torch_index_name).is_file() && !(folder / first_rank_index_name).is_file()) return {};
  const std::vector<std::string> names = folder.list();
  const bool has_data = std::any_of(names.begin(), names.end(),
                                    [](const std::string& name) { return name.ends_with(torch_data_extension); });
  std::vector<Location> indexes;
  for (const std::string& name : names) {
    if (has_data && is_torch_index_name(name)) indexes.push_back(folder / name);
  }
  return indexes;
}

void require_no_later_save(const Location& folder) {
  for (const Location& other : find_torch_indexes(folder)) {
    if (other.stat().time_written < (folder / index_name).stat().time_written) continue;
    fail(ErrorCode::invalid_argument,
         "the folder holds two checkpoints: {}, and {} from torch's own writer, which seems to be newer; name one of "
         "these files, or remove the old one",
         quote(index_name), quote(other.name()));
  }
}

void retire_torch_indexes(const Location& folder, bool sync) {
  const std::vector<Location> indexes = find_torch_indexes(folder);
  for (const Location& index : indexes) folder.store()->rename(index.key(), Key(index.key()).concat(retired_suffix));
  if (sync && !indexes.empty()) folder.store()->sync_folder(folder.key());
}

}  // namespace tensorctl::rank_set
