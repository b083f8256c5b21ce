// Transactions on a store without rename: files are staged as unfinished uploads, which nobody can see.
#pragma once

#include <deque>

#include "io/s3/upload.h"
#include "io/transaction.h"

namespace tensorctl::s3 {

/// An unfinished upload cannot be read either. So with TransactionOptions::will_preview, large files go to temporary
/// objects first, and the server copies them.
class S3Transaction final : public Transaction {
 public:
  S3Transaction(std::shared_ptr<const S3Store> store, TransactionOptions options);
  S3Transaction(const S3Transaction&) = delete;
  S3Transaction& operator=(const S3Transaction&) = delete;
  ~S3Transaction() override;

  [[nodiscard]] Location at(Key key) const override { return store_->at(std::move(key)); }
  Sink& create(const Key& target) override;
  void create_folder(const Key& /*folder*/) override {}
  Sink& restart_entry() override;
  bool finish_entry() override;
  [[nodiscard]] std::optional<Location> preview() override;
  void commit() override;
  [[nodiscard]] std::vector<Key> targets() const override;
  [[nodiscard]] std::uint64_t bytes_written() const override;

  /// See abandon_outputs().
  static void abandon_all();

 private:
  struct Staged final : Sink {
    void write(Bytes bytes) override;
    void reserve(std::uint64_t more_bytes) override;

    Key target;
    std::string name;
    std::uint64_t byte_size = 0;
    bool has_ended = false;
    /// Null in a dry run. It goes to a temporary object where its name is not `name`.
    Upload* upload = nullptr;
  };

  Upload& new_upload(std::string name);
  void begin(Staged& file);
  void publish_temporary(const Staged& file);
  void aim_at_target(Staged& file);
  void replace_old_set();
  void clean_up() noexcept;

  std::shared_ptr<const S3Store> store_;
  /// Held while the server's state changes, so that a signal finds all that must be removed.
  std::recursive_mutex guard_;
  PartSender sender_;
  std::deque<Upload> uploads_;
  std::deque<Staged> files_;
  /// Objects that are removed at the end: temporary ones, and the parts of a set that was not committed.
  std::vector<const Upload*> leftovers_;
  std::uint64_t kept_bytes_ = 0;
};

}  // namespace tensorctl::s3
