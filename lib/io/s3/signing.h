// AWS Signature Version 4. libcurl's own has too many faults in the versions that systems have.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "io/http/exchange.h"

namespace tensorctl::s3 {

struct Credentials {
  /// Empty for anonymous requests.
  std::string key_id{};
  std::string secret{};
  std::string token{};
  /// In seconds since 1970. 0 for never.
  std::int64_t expiry = 0;
};

using Query = std::map<std::string, std::string>;

/// In the form that is signed.
[[nodiscard]] std::string encode_query(const Query& query);

struct SigningScope {
  std::string_view service;
  std::string_view region;
  /// In seconds since 1970.
  std::int64_t time;
};

/// Adds the headers. The URL's path and query must be in their signed form already. A large body is not hashed, and
/// should have a checksum among the headers.
void sign(http::Request& request, const Credentials& credentials, const SigningScope& scope);

}  // namespace tensorctl::s3
