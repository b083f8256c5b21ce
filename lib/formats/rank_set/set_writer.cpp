#include "formats/rank_set/set_writer.h"

#include <unordered_set>

#include "core/checked.h"
#include "formats/common/model_folder.h"
#include "io/transaction.h"

namespace tensorctl::rank_set {

void commit(const std::filesystem::path& folder, const SetIndex& index, bool sync, FileSystem& file_system) {
  const std::string bytes = encode_index(index);
  std::unordered_set<std::string> current;
  in_file(folder.string(), [&] {
    // The previous checkpoint is given up only for one that opens.
    static_cast<void>(decode_index(*borrow_storage(as_bytes(bytes)), {}));
    for (const RankFile& file : index.files) {
      if (std::error_code ignored; std::filesystem::file_size(folder / file.name, ignored) != file.byte_size) {
        fail(ErrorCode::not_found, "{} is not here as its rank wrote it (do all ranks share this folder?)",
             quote(file.name));
      }
      current.insert(file.name);
    }
  });

  Transaction transaction({.overwrite = true, .sync = sync}, file_system);
  transaction.create(folder / index_name).write(as_bytes(bytes));
  transaction.commit();

  for (const std::string& name : list_folder(folder)) {
    // A file that stays only takes up room, and the next save tries again.
    if (name == marker_name || (is_rank_file_name(name) && !current.contains(name))) file_system.remove(folder / name);
  }
}

}  // namespace tensorctl::rank_set
