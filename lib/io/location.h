// Where a file is: a store and a key. It is the only way to a shard, a side file or a base.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/store.h"

namespace tensorctl {

/// The local key that means standard input or output.
inline constexpr std::string_view standard_stream_path = "-";

/// Cheap to copy. Whatever is derived from it lies in the same store, so no file can name another store or host.
class Location {
 public:
  /// Nowhere, as for bytes from a pipe: it has no files beside it.
  Location() = default;
  Location(StorePtr store, Key key) : store_(std::move(store)), key_(std::move(key)) {}

  [[nodiscard]] bool is_nowhere() const { return !store_; }
  /// Null for nowhere.
  [[nodiscard]] const StorePtr& store() const { return store_; }
  [[nodiscard]] const Key& key() const { return key_; }
  /// The last step of the key.
  [[nodiscard]] std::string name() const;
  /// What messages and reports call it.
  [[nodiscard]] std::string label() const;
  [[nodiscard]] bool is_standard_stream() const;
  [[nodiscard]] bool is_in_store_of(const Location& other) const;

  /// For keys and names that we made or listed. A name that came from a file goes through inside().
  [[nodiscard]] Location at(Key key) const { return {store_, std::move(key)}; }
  [[nodiscard]] Location operator/(const Key& name) const;
  [[nodiscard]] Location folder() const { return at(key_.parent_path()); }
  [[nodiscard]] Location beside(const Key& name) const { return folder() / name; }
  /// The reverse of label(), within this store.
  [[nodiscard]] Location labelled(std::string_view label) const;

  /// A file in this folder or below it. Links are followed, as the Hugging Face cache needs, but a ".." is taken out
  /// with the step before it. Throws Error (corrupt) if the name is absolute, climbs out, or names a pipe.
  [[nodiscard]] Location inside(const std::string& untrusted) const;

  [[nodiscard]] FileStatus stat() const { return store_ ? store_->stat(key_, true) : FileStatus(); }
  /// That of a link itself.
  [[nodiscard]] FileStatus stat_entry() const { return store_ ? store_->stat(key_, false) : FileStatus(); }
  [[nodiscard]] bool is_file() const { return stat().kind == FileKind::file; }
  [[nodiscard]] bool is_folder() const { return stat().kind == FileKind::folder; }
  /// False where the store would not say.
  [[nodiscard]] bool is_missing() const { return stat().kind == FileKind::missing; }
  /// Nothing unless something is known to be there.
  [[nodiscard]] std::optional<FileId> find_id() const;
  [[nodiscard]] bool exists() const { return find_id().has_value(); }

  /// The names in a folder, sorted. Throws Error: io, unsupported.
  [[nodiscard]] std::vector<std::string> list() const;
  /// Throws Error: not_found, io.
  [[nodiscard]] StoragePtr open(const OpenOptions& options = {}) const { return store_->open(key_, options); }

 private:
  StorePtr store_;
  Key key_;
};

/// What messages call an input.
[[nodiscard]] inline std::string input_label(const Location& input) {
  return input.is_standard_stream() ? "<stdin>" : input.label();
}

}  // namespace tensorctl
