// Stages the whole file beside the incremental one, and commits unless that has changed.
#include "native/write/standalone.h"

#include "core/fail.h"
#include "io/read_hints.h"
#include "native/write/file_writer.h"

namespace tensorctl::native {

void rewrite_standalone(const Location& file, const Checkpoint& content, const FileStatus& before, const Opener& opener,
                        unsigned threads) {
  // Always synced, since this file was safe on disk before.
  const auto rewriting = file.store()->begin({.overwrite = true, .sync = true, .keeps_owner_and_time = true});
  FileWriter({}, &rewriting->create(file.key()), {.compression = Compression::fast, .threads = threads}, opener)
      .write_whole(content);
  rewriting->finish_entry();
  // Writers on other machines do not wait for their turn.
  if (fresh_stat(file) != before) fail(ErrorCode::io, "it was replaced meanwhile; try again");
  rewriting->commit();
}

}  // namespace tensorctl::native
