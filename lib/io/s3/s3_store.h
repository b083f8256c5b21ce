// One bucket of S3, or of a store that speaks its protocol.
#pragma once

#include "io/remote/remote_store.h"
#include "io/s3/credentials.h"

namespace tensorctl::s3 {

/// For s3://bucket/key and gs://bucket/key. Asks nothing yet. Throws Error: invalid_argument.
[[nodiscard]] Location locate_in_bucket(std::string_view url);

class S3Store final : public remote::RemoteStore {
 public:
  S3Store(const std::string& scheme, const std::string& bucket, const AwsSettings& aws);

  /// Signs and sends a request that has no URL yet, until it is answered. The empty name is the bucket.
  /// Throws Error (io) on giving up, and returns any refusal.
  [[nodiscard]] http::Reply call(const std::string& name, const Query& query, const http::Request& request) const;
  /// The same, but throws a refusal too, and names the file.
  http::Reply require(const std::string& name, const Query& query, const http::Request& request) const;
  /// Deletes an object, if there is one. Throws Error: io.
  void erase(const std::string& name) const;

  /// A DELETE that is tried a few times, also after the session has given up, and whose failure is not reported.
  void tidy_up(const std::string& name, const Query& query) const;
  /// Throws Error: not_found, io.
  void require_bucket() const;
  /// Asks the server: file, missing or unknown. Throws Error: io.
  [[nodiscard]] FileKind kind_now(const std::string& name) const;

  /// False where an upload must have an MD5 in place of a CRC-32.
  [[nodiscard]] bool takes_crc() const { return takes_crc_; }
  [[nodiscard]] const std::string& bucket() const { return bucket_; }

  [[nodiscard]] http::Reply get(const std::string& name, http::Request request) const override;
  [[nodiscard]] Error refusal(const http::Reply& reply) const override;
  [[nodiscard]] std::unique_ptr<Transaction> begin(const TransactionOptions& options) const override;
  void remove(const Key& key) const override;
  void abort_uploads(const Key& folder, const std::function<bool(const Key&)>& is_chosen) const override;
  /// Copies and then deletes, for files of up to 5 GiB.
  void rename(const Key& from, const Key& to) const override;

 private:
  [[nodiscard]] http::Reply try_once(const std::string& name, const Query& query, const http::Request& request) const;
  [[nodiscard]] http::Url url_of(const std::string& name, const std::string& region) const;
  [[nodiscard]] std::string region() const;
  [[nodiscard]] bool learns_region_from(const http::Reply& reply, const std::string& tried) const;
  void read_listing(const std::string& folder, const std::function<bool(remote::Listing)>& take) const override;

  std::string bucket_;
  std::optional<http::Url> endpoint_;
  bool has_bucket_in_host_;
  bool takes_crc_;
  std::shared_ptr<CredentialSource> credentials_;
  mutable std::mutex region_mutex_;
  mutable std::string region_;
};

}  // namespace tensorctl::s3
