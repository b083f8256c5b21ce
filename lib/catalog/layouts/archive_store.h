// The members of an archive as a store, so that whatever opens as a folder also opens from inside an archive.
#pragma once

#include <map>

#include "io/store.h"

namespace tensorctl {

/// It can only be read. Folders exist wherever a member lies in them.
class ArchiveStore final : public Store {
 public:
  /// By keys as plain_key() gives them.
  using Members = std::map<std::string, StoragePtr>;

  /// Messages name a member as if the archive `label` were a folder.
  ArchiveStore(const std::string& label, Members members) : Store(label + "/"), members_(std::move(members)) {}

  /// Without "." or "..", and with no "/" at either end.
  [[nodiscard]] static std::string plain_key(const Key& key);

  [[nodiscard]] const Members& members() const { return members_; }

  [[nodiscard]] FileStatus stat(const Key& key, bool follows_links) const override;
  [[nodiscard]] StoragePtr open(const Key& key, const OpenOptions& options) const override;
  void list(const Key& folder, const Visit& visit) const override;

 private:
  Members members_;
};

}  // namespace tensorctl
