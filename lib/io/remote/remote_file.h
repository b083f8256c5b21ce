// One version of a file on a server, read in ranges.
#pragma once

#include <functional>

#include "io/http/digests.h"
#include "io/remote/range_cache.h"
#include "io/remote/remote_store.h"

namespace tensorctl::remote {

/// Learns a file's size and version from a request for its first bytes. From a server without ranges, or without a way
/// to tell versions apart, it takes the whole file. Throws Error: io.
[[nodiscard]] Entry probe_file(const RemoteStore& store, const std::string& name);

class RemoteFile final : public Storage, private RangeSource {
 public:
  RemoteFile(std::shared_ptr<const RemoteStore> store, std::string name, Entry entry);
  RemoteFile(const RemoteFile&) = delete;
  RemoteFile& operator=(const RemoteFile&) = delete;
  ~RemoteFile() override;

  [[nodiscard]] std::uint64_t size() const override { return entry_.byte_size; }
  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override;

  /// Reads whatever has not been hashed yet. The entry must have a digest. Throws Error: corrupt, io.
  void check_digest() const;

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override;

  [[nodiscard]] std::uint64_t byte_size() const override { return size(); }
  [[nodiscard]] const http::Settings& settings() const override { return store_->session().settings(); }
  void fetch(std::uint64_t offset, MutableBytes into, const std::atomic<bool>& is_cancelled) const override;
  [[nodiscard]] bool comes_back_to(std::uint64_t end) const override;

  void require_range(const http::Reply& reply, std::uint64_t offset) const;
  void hash_what_is_here() const;
  void hash(Bytes bytes) const;

  std::shared_ptr<const RemoteStore> store_;
  std::string name_;
  Entry entry_;

  mutable std::mutex hash_mutex_;
  mutable std::optional<http::FileHasher> hasher_;
  mutable std::atomic<std::uint64_t> hashed_bytes_ = 0;
};

/// Passes the bytes from `offset` on to `take`, in order.
void read_to_end(const StoragePtr& file, std::uint64_t offset, const std::function<void(Bytes)>& take);

}  // namespace tensorctl::remote
