// Takes the digests from the hub's listing.
#include "catalog/published_digests.h"

#include "core/fail.h"
#include "io/folder_files.h"
#include "io/hub/hub_store.h"
#include "io/remote/remote_file.h"

namespace tensorctl {
namespace {

PublishedFile published_as(const Location& file, std::string name) {
  std::string digest = hub::find_digest(file);
  if (digest.empty()) {
    // Reading says why, such as that the repository is gated.
    const StoragePtr bytes = file.open();
    std::byte first{};
    if (bytes->size() != 0) bytes->read(0, {&first, 1});
    in_file(file.label(), [] { fail(ErrorCode::io, "the hub gives no digest for it"); });
  }
  return {std::move(name), file.stat().byte_size, std::move(digest)};
}

}  // namespace

std::optional<std::vector<PublishedFile>> find_published_files(const Location& remote) {
  if (!hub::is_on_hub(remote)) return std::nullopt;
  if (!remote.is_folder()) return std::vector{published_as(remote, remote.name())};
  std::vector<PublishedFile> files;
  for (const FolderFile& file : list_files_below(remote)) files.push_back(published_as(remote / file.name, file.name));
  return files;
}

bool matches_published(const Location& local_file, const PublishedFile& published) {
  const StoragePtr bytes = local_file.open();
  if (bytes->size() != published.byte_size) return false;
  http::FileHasher hasher(published.digest, published.byte_size);
  remote::read_to_end(bytes, 0, [&](Bytes piece) { hasher.add(piece); });
  return hasher.digest() == published.digest;
}

}  // namespace tensorctl
