#include "formats/tckpt/other_writer.h"

#include <algorithm>

#include "catalog/layouts/model_folder.h"
#include "core/fail.h"
#include "formats/tckpt/set_index.h"
#include "os/file_stamp.h"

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

std::pair<std::int64_t, std::int64_t> time_written(const std::filesystem::path& path) {
  const std::optional<FileStamp> stamp = find_stamp(path);
  return stamp ? std::pair(stamp->seconds, stamp->nanoseconds) : std::pair<std::int64_t, std::int64_t>();
}

}  // namespace

std::vector<std::filesystem::path> find_torch_indexes(const std::filesystem::path& folder) {
  if (!find_stamp(folder / torch_index_name) && !find_stamp(folder / first_rank_index_name)) return {};
  const std::vector<std::string> names = list_folder(folder);
  const bool has_data = std::any_of(names.begin(), names.end(),
                                    [](const std::string& name) { return name.ends_with(torch_data_extension); });
  std::vector<std::filesystem::path> indexes;
  for (const std::string& name : names) {
    if (has_data && is_torch_index_name(name)) indexes.push_back(folder / name);
  }
  return indexes;
}

void require_no_later_save(const std::filesystem::path& folder) {
  for (const std::filesystem::path& other : find_torch_indexes(folder)) {
    if (time_written(other) < time_written(folder / index_name)) continue;
    fail(ErrorCode::invalid_argument,
         "the folder holds two checkpoints: {}, and {} from torch's own writer, which seems to be newer; name one of "
         "these files, or remove the old one",
         quote(index_name), quote(other.filename().string()));
  }
}

void retire_torch_indexes(const std::filesystem::path& folder, bool sync, FileSystem& file_system) {
  const std::vector<std::filesystem::path> indexes = find_torch_indexes(folder);
  for (const std::filesystem::path& index : indexes) {
    if (file_system.rename(index, index.string().append(retired_suffix), true) != 0)
      fail_with_errno(index.string(), "rename the index of the old checkpoint");
  }
  if (sync && !indexes.empty() && file_system.sync_folder(folder) != 0)
    fail_with_errno(folder.string(), "sync the folder");
}

}  // namespace tensorctl::rank_set
