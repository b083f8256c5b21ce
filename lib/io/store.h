// The one seam between the library and wherever files are: a disk, memory or a server.
// Code outside io/ reaches a store through a Location.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tensorctl/storage.h"

namespace tensorctl {

class Mappings;
class Transaction;
struct TransactionOptions;

/// The name of a file within its store, with "/" between folders. The empty key is the folder that others start from.
using Key = std::filesystem::path;

/// Equal for two keys of one file, and never for files of two stores.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;  // NOLINT(modernize-use-nullptr)
};

enum class FileKind : std::uint8_t {
  missing,
  file,
  folder,
  /// Only where links are not followed.
  link,
  pipe,
  device,
  /// The store would not say, as behind a folder that may not be entered. Opening it gives the reason.
  unknown,
};

/// Equal for as long as a file is neither changed nor replaced.
struct FileStatus {
  FileKind kind = FileKind::missing;
  FileId id{};
  std::uint64_t byte_size = 0;
  /// Seconds and nanoseconds.
  std::pair<std::int64_t, std::int64_t> time_written{};
  /// A folder in which anyone may write, such as /tmp.
  bool is_public = false;
  /// For a store whose times are too coarse to tell versions apart.
  std::uint32_t version = 0;

  bool operator==(const FileStatus&) const = default;
};

struct OpenOptions {
  /// See LoadOptions. A store that cannot map files reads them.
  bool map = false;
  Mappings* mappings = nullptr;
};

/// Safe to use from many threads. What a store does not override, it cannot do: it has no links, and listing and
/// writing throw Error (unsupported).
class Store {
 public:
  /// Returns false to end the listing. Links are not followed.
  using Visit = std::function<bool(std::string name, FileKind kind)>;

  /// `prefix` goes before each key in messages, and tells one store from another. It is empty for the local disk.
  explicit Store(std::string prefix) : prefix_(std::move(prefix)) {}
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  [[nodiscard]] const std::string& prefix() const { return prefix_; }

  [[nodiscard]] virtual FileStatus stat(const Key& key, bool follows_links) const = 0;
  /// The bytes of the version that is there now. Reading them fails rather than mix in those of another.
  /// Throws Error: not_found, io.
  [[nodiscard]] virtual StoragePtr open(const Key& key, const OpenOptions& options) const = 0;
  /// In no particular order. Throws Error: io.
  virtual void list(const Key& folder, const Visit& visit) const;

  /// Where a link leads, from its folder. Nothing for what is no link.
  [[nodiscard]] virtual std::optional<Key> find_link_target(const Key& /*key*/) const { return std::nullopt; }
  /// The same place from the root, with no link, "." or ".." on the way. It need not exist.
  [[nodiscard]] virtual Key real_key(const Key& key) const { return key; }

  [[nodiscard]] virtual std::unique_ptr<Transaction> begin(const TransactionOptions& options) const;
  /// True for an output that is written in place and cannot be read back, such as a pipe.
  [[nodiscard]] virtual bool is_stream(const Key& /*key*/) const { return false; }
  /// How to recover what a killed writer left at or in `key`. Empty if it left nothing.
  [[nodiscard]] virtual std::string advice_on_leftovers(const Key& /*key*/) const { return {}; }

  /// For tidying up after a commit, so a failure is not reported.
  virtual void remove(const Key& /*key*/) const {}
  /// Discards what a server holds of unfinished files below `folder`, for the relative names that `is_chosen`. Their
  /// writers fail if they are still alive. Throws Error: io.
  virtual void abort_uploads(const Key& /*folder*/, const std::function<bool(const Key&)>& /*is_chosen*/) const {}
  /// Replaces `to`. Throws Error: io.
  virtual void rename(const Key& from, const Key& to) const;
  /// Returns once the names in the folder would survive a power cut. Throws Error: io.
  virtual void sync_folder(const Key& /*folder*/) const {}

 private:
  std::string prefix_;
};

using StorePtr = std::shared_ptr<const Store>;

}  // namespace tensorctl
