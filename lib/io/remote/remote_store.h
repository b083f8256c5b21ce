// What the stores on servers have in common: they remember what they were told, and open files as ranges.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "io/http/session.h"
#include "io/location.h"

namespace tensorctl::remote {

/// What a server has said about one name.
struct Entry {
  FileKind kind = FileKind::missing;
  std::uint64_t byte_size = 0;
  /// As the server spells them. They tell versions apart, and either may be empty.
  std::string etag{};
  std::string last_modified{};
  std::int64_t seconds_written = 0;
  /// The SHA-256 or git hash that the hub publishes.
  std::string digest{};
  /// The first bytes, or all of them, where they came with the answer.
  StoragePtr head{};
  /// Why it is missing or unknown.
  std::optional<Error> problem{};
};

/// By the names within the folder.
using Listing = std::map<std::string, Entry>;

/// Each URL that a user gives gets a store of its own, so nothing is remembered from one operation to the next.
/// Here a "name" is a key without ".", ".." or a "/" at either end. Unlike on a disk, stat() may throw Error (io).
/// It must be owned by a shared_ptr.
class RemoteStore : public Store, public std::enable_shared_from_this<RemoteStore> {
 public:
  RemoteStore(std::string prefix, http::Settings settings) : Store(std::move(prefix)), session_(std::move(settings)) {}

  [[nodiscard]] FileStatus stat(const Key& key, bool follows_links) const override;
  [[nodiscard]] StoragePtr open(const Key& key, const OpenOptions& options) const override;
  void list(const Key& folder, const Visit& visit) const override;
  [[nodiscard]] Key real_key(const Key& key) const override { return "/" + name_of(key); }

  [[nodiscard]] FileStatus stat_afresh(const Key& key) const;
  [[nodiscard]] Entry entry_of(const Key& key) const;
  [[nodiscard]] const http::Session& session() const { return session_; }
  [[nodiscard]] Location at(Key key) const { return {shared_from_this(), std::move(key)}; }
  /// No key leads above the root.
  [[nodiscard]] static std::string name_of(const Key& key);
  /// Makes every store of the process ask again, after one of them has written.
  static void forget_everything();

  /// One try at a GET of the file. `request` has no URL yet.
  [[nodiscard]] virtual http::Reply get(const std::string& name, http::Request request) const = 0;
  [[nodiscard]] virtual Error refusal(const http::Reply& reply) const { return http::refusal_error(reply); }

 protected:
  /// The default asks for the file's first bytes. It need not notice folders.
  [[nodiscard]] virtual Entry look_up(const std::string& name) const;
  /// Passes on the folder's entries a page at a time, until `take` returns false. A missing folder has none.
  virtual void read_listing(const std::string& folder, const std::function<bool(Listing)>& take) const = 0;
  [[nodiscard]] virtual bool can_list() const { return true; }
  /// The default reads ranges through get().
  [[nodiscard]] virtual StoragePtr open_entry(const std::string& name, const Entry& entry) const;
  /// Tells apart the files of stores with the same prefix.
  [[nodiscard]] virtual std::string identity() const { return prefix(); }

  /// False for a name in a listing that no key could reach, such as "..".
  [[nodiscard]] static bool is_plain_step(std::string_view step);

 private:
  struct Memory {
    std::uint64_t generation = 0;
    std::map<std::string, Entry> entries{};
    /// Only whole ones.
    std::map<std::string, std::shared_ptr<const Listing>> listings{};
    std::map<std::string, std::weak_ptr<const Storage>> open_files{};
    std::uint64_t head_bytes = 0;
  };

  /// Needs the lock.
  Memory& memory() const;
  [[nodiscard]] std::optional<Entry> recall(const std::string& name) const;
  [[nodiscard]] Entry examine(const std::string& name, bool is_meant_as_folder) const;
  [[nodiscard]] FileStatus status_of(const std::string& name, const Entry& entry) const;
  void visit_listing(const std::string& folder, const Visit& visit) const;

  http::Session session_;
  mutable std::mutex mutex_;
  mutable Memory memory_;
};

}  // namespace tensorctl::remote
