// Finds AWS credentials by the usual chain, and renews those that expire.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "io/s3/profiles.h"
#include "io/s3/signing.h"

namespace tensorctl::s3 {

/// Safe to use from many threads.
class CredentialSource {
 public:
  explicit CredentialSource(AwsSettings settings) : settings_(std::move(settings)) {}

  /// Stores with the same settings share one, since finding credentials can take seconds.
  [[nodiscard]] static std::shared_ptr<CredentialSource> shared_for(const AwsSettings& settings);

  /// Anonymous if the chain has none. Throws Error: io, invalid_argument.
  [[nodiscard]] Credentials current();
  /// For credentials that a server called expired. False if there are no others.
  [[nodiscard]] bool replace(const Credentials& expired);

 private:
  void renew();

  AwsSettings settings_;
  std::mutex mutex_;
  std::optional<Credentials> known_;
  std::int64_t renew_at_ = 0;
};

}  // namespace tensorctl::s3
