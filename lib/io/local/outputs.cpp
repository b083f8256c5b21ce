// Small outputs on the local disk, and what becomes of unfinished ones when the process is told to end.
#include "tensorctl/outputs.h"

#include "core/checked.h"
#include "io/local/write/local_transaction.h"

namespace tensorctl {

void replace_file(const std::filesystem::path& path, std::string_view content) {
  LocalTransaction transaction({.overwrite = true, .sync = false});
  transaction.create(path).write(as_bytes(content));
  transaction.commit();
}

void abandon_outputs() { LocalTransaction::abandon_all(); }

}  // namespace tensorctl
