// Small outputs, and what becomes of unfinished ones when the process is told to end.
#include "tensorctl/outputs.h"

#include "core/checked.h"
#include "io/http/url.h"
#include "io/local/local_store.h"
#include "io/local/write/local_transaction.h"
#include "io/s3/s3_transaction.h"
#include "io/schemes.h"

namespace tensorctl {

void replace_file(const std::filesystem::path& path, std::string_view content) {
  const Location target = locate_url(path.native()).value_or(Location(local_store(), path));
  const std::unique_ptr<Transaction> transaction = target.store()->begin({.overwrite = true, .sync = false});
  Key folder;
  for (const Key& step : target.key().parent_path()) {
    if (target.at(folder /= step).is_missing()) transaction->create_folder(folder);
  }
  transaction->create(target.key()).write(as_bytes(content));
  transaction->commit();
}

std::string without_secrets(std::string_view message) { return http::without_url_secrets(message); }

void abandon_outputs() {
  LocalTransaction::abandon_all();
  s3::S3Transaction::abandon_all();
}

}  // namespace tensorctl
