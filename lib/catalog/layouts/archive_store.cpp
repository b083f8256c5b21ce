// Finds folders by the prefixes of the sorted names.
#include "catalog/layouts/archive_store.h"

#include "core/fail.h"

namespace tensorctl {

std::string ArchiveStore::plain_key(const Key& key) {
  std::string name = (Key("/") / key).lexically_normal().relative_path().string();
  if (name.ends_with('/')) name.pop_back();
  return name;
}

FileStatus ArchiveStore::stat(const Key& key, bool /*follows_links*/) const {
  const std::string name = plain_key(key);
  const FileId id{std::hash<std::string>()(prefix()), std::hash<std::string>()(name)};
  if (const auto file = members_.find(name); file != members_.end()) return {FileKind::file, id, file->second->size()};
  const auto inside = members_.lower_bound(name + "/");
  const bool is_folder = name.empty() || (inside != members_.end() && inside->first.starts_with(name + "/"));
  return is_folder ? FileStatus{FileKind::folder, id} : FileStatus();
}

StoragePtr ArchiveStore::open(const Key& key, const OpenOptions& /*options*/) const {
  const auto file = members_.find(plain_key(key));
  if (file == members_.end())
    in_file(prefix() + key.string(), [] { fail(ErrorCode::not_found, "the archive has no such member"); });
  return file->second;
}

void ArchiveStore::list(const Key& folder, const Visit& visit) const {
  const std::string name = plain_key(folder);
  const std::string start = name.empty() ? "" : name + "/";
  for (auto next = members_.lower_bound(start); next != members_.end() && next->first.starts_with(start);) {
    const std::size_t end = next->first.find('/', start.size());
    const std::string path = next->first.substr(0, end);
    const bool is_file = end == std::string::npos;
    // A member that lies below a file is never listed.
    if ((is_file || !members_.contains(path)) &&
        !visit(path.substr(start.size()), is_file ? FileKind::file : FileKind::folder))
      return;
    // "0" is the character after "/", so this passes all of a folder.
    next = is_file ? std::next(next) : members_.lower_bound(path + "0");
  }
}

}  // namespace tensorctl
