#include "formats/tckpt/set_writer.h"

#include <unordered_set>

#include "catalog/layouts/model_folder.h"
#include "core/checked.h"
#include "formats/tckpt/other_writer.h"
#include "formats/tckpt/set_reader.h"
#include "io/local/read/file_source.h"
#include "io/local/write/local_transaction.h"
#include "native/write/safe_commit.h"
#include "os/file_stamp.h"

namespace tensorctl::rank_set {
namespace {

void require_written(const std::filesystem::path& folder, const SetIndex& index, Bytes encoded) {
  for (const RankFile& file : index.files) {
    if (std::error_code ignored; std::filesystem::file_size(folder / file.name, ignored) != file.byte_size) {
      fail(ErrorCode::not_found, "{} is not here as its rank wrote it (do all ranks share this folder?)",
           quote(file.name));
    }
  }
  try {
    require_set_opens(folder, borrow_storage(encoded));
  } catch (const Error& error) {
    throw Error(error.code(), text("the new checkpoint would not open, and so replaces nothing: {}", error.what()),
                error.error_number());
  }
}

/// The rank files that no index of the folder lists. A copy of an earlier index, such as "best.tcset", keeps its own.
std::vector<std::string> find_unlisted(const std::filesystem::path& folder, const SetIndex& index) {
  std::unordered_set<std::string> listed;
  for (const RankFile& file : index.files) listed.insert(file.name);
  std::vector<std::string> names = list_folder(folder);
  for (const std::string& name : names) {
    if (name == index_name || name == marker_name || name.find(index_extension) == std::string::npos) continue;
    if (!find_stamp(folder / name)) continue;
    try {
      for (const RankFile& file : decode_index(*open_file(folder / name, false), {}).files) listed.insert(file.name);
    } catch (const Error& error) {
      // A damaged index needs nothing, but one that we merely cannot read may need anything.
      if (error.code() != ErrorCode::corrupt) return {};
    }
  }
  std::erase_if(names, [&](const std::string& name) { return !is_rank_file_name(name) || listed.contains(name); });
  return names;
}

}  // namespace

void commit(const std::filesystem::path& folder, const SetIndex& index, bool sync, FileSystem& file_system) {
  const std::string bytes = encode_index(index);
  in_file(folder.string(), [&] { require_written(folder, index, as_bytes(bytes)); });

  Transaction transaction({.overwrite = true, .sync = sync}, file_system);
  transaction.create(folder / index_name).write(as_bytes(bytes));
  SaveReport unused;
  native::SafeCommit{.open = load, .may_take_over_folder = true}.run(transaction, unused);
  retire_torch_indexes(folder, sync, file_system);

  // A file that stays only takes up room, and the next save tries again.
  if (find_stamp(folder / marker_name)) file_system.remove(folder / marker_name);
  for (const std::string& name : find_unlisted(folder, index)) file_system.remove(folder / name);
}

}  // namespace tensorctl::rank_set
