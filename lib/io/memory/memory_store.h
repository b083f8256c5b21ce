// A store in memory. It lets the library try out how a folder would open, and tests count what is asked of a store.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "io/location.h"

namespace tensorctl {

/// Folders exist wherever a file lies in them. It must be owned by a shared_ptr.
class MemoryStore final : public Store, public std::enable_shared_from_this<MemoryStore> {
 public:
  struct Counts {
    /// Calls of stat(), list() and open(), and reads.
    std::atomic<std::uint64_t> requests = 0;
    std::atomic<std::uint64_t> bytes_read = 0;
    std::atomic<std::uint64_t> bytes_announced = 0;
  };

  MemoryStore();

  [[nodiscard]] Location at(Key key) const { return {shared_from_this(), std::move(key)}; }
  [[nodiscard]] Counts& counts() const { return *counts_; }

  /// Whoever has opened an earlier version keeps that.
  void put(const Key& key, StoragePtr bytes) const;
  /// Lets a key stand for a file or a folder of another store, unless it is taken. Nothing is ever written there.
  void mount(const Key& key, Location target) const;

  [[nodiscard]] FileStatus stat(const Key& key, bool follows_links) const override;
  [[nodiscard]] StoragePtr open(const Key& key, const OpenOptions& options) const override;
  void list(const Key& folder, const Visit& visit) const override;
  [[nodiscard]] Key real_key(const Key& key) const override;
  [[nodiscard]] std::unique_ptr<Transaction> begin(const TransactionOptions& options) const override;
  void remove(const Key& key) const override;
  void rename(const Key& from, const Key& to) const override;

 private:
  friend class MemoryTransaction;

  struct Entry {
    /// Null for a mount.
    StoragePtr bytes{};
    Location mounted{};
    std::int64_t version = 0;
  };

  /// By keys without "." or "..", and with no "/" at either end.
  using Entries = std::map<std::string, Entry>;

  [[nodiscard]] static std::string plain(const Key& key);
  /// The place in another store, for a key at or below a mount.
  [[nodiscard]] std::optional<Location> find_mounted(const std::string& name) const;

  std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();
  mutable std::recursive_mutex mutex_;
  mutable Entries entries_;
  mutable std::int64_t last_version_ = 0;
};

}  // namespace tensorctl
