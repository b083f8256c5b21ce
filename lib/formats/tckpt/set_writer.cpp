// Checks that the set opens, replaces the index, and removes the old files.
#include "formats/tckpt/set_writer.h"

#include <unordered_set>

#include "core/checked.h"
#include "formats/tckpt/other_writer.h"
#include "formats/tckpt/set_reader.h"
#include "io/folder_upkeep.h"
#include "native/write/dependents.h"
#include "native/write/safe_commit.h"

namespace tensorctl::rank_set {
namespace {

void require_written(const Location& folder, const SetIndex& index, Bytes encoded, const Opener& opener) {
  for (const RankFile& file : index.files) {
    if ((folder / file.name).stat().byte_size != file.byte_size) {
      fail(ErrorCode::not_found, "{} is not here as its rank wrote it (do all ranks share this folder?)",
           quote(file.name));
    }
  }
  try {
    require_set_opens(folder, borrow_storage(encoded), opener);
  } catch (const Error& error) {
    throw Error(error.code(), text("the new checkpoint would not open, and so replaces nothing: {}", error.what()),
                error.error_number());
  }
}

/// The rank files that no index of the folder lists. A copy of an earlier index, such as "best.tcset", keeps its own.
std::vector<std::string> find_unlisted(const Location& folder, const SetIndex& index) {
  std::unordered_set<std::string> listed;
  for (const RankFile& file : index.files) listed.insert(file.name);
  std::vector<std::string> names = folder.list();
  for (const std::string& name : names) {
    if (name == index_name || name == marker_name || name.find(index_extension) == std::string::npos) continue;
    if (!(folder / name).is_file()) continue;
    try {
      for (const RankFile& file : decode_index(*(folder / name).open(), {}).files) listed.insert(file.name);
    } catch (const Error& error) {
      // A damaged index needs nothing, but one that we merely cannot read may need anything.
      if (error.code() != ErrorCode::corrupt) return {};
    }
  }
  std::erase_if(names, [&](const std::string& name) { return !is_rank_file_name(name) || listed.contains(name); });
  return names;
}

void remove_unless_needed(const Location& folder, const std::vector<std::string>& names, const Opener& opener) {
  if (names.empty()) return;
  FolderLock lock(folder);
  lock.take_turn();
  std::vector<Location> files;
  files.reserve(names.size());
  for (const std::string& name : names) files.push_back(folder / name);
  for (const Location& file : native::find_unneeded(folder, std::move(files), opener))
    folder.store()->remove(file.key());
}

}  // namespace

void commit(const Location& folder, const SetIndex& index, bool sync, const Opener& opener) {
  const std::string bytes = encode_index(index);
  in_file(folder.label(), [&] { require_written(folder, index, as_bytes(bytes), opener); });

  const Store& store = *folder.store();
  std::unique_ptr<Transaction> transaction = store.begin({.overwrite = true, .sync = sync});
  transaction->create(folder.key() / index_name).write(as_bytes(bytes));
  SaveReport unused;
  native::SafeCommit{.opener = opener, .may_take_over_folder = true}.run(*transaction, unused);
  transaction.reset();
  retire_torch_indexes(folder, sync);

  // A file that stays only takes up room, and the next save tries again.
  if ((folder / marker_name).is_file()) store.remove(folder.key() / marker_name);
  remove_unless_needed(folder, find_unlisted(folder, index), opener);
}

}  // namespace tensorctl::rank_set
