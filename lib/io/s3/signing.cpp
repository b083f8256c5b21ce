// Builds the canonical request, and derives the day's key.
#include "io/s3/signing.h"

#include <array>
#include <ctime>

#include "core/checked.h"
#include "io/http/digests.h"

namespace tensorctl::s3 {

std::string encode_query(const Query& query) {
  std::string encoded;
  for (const auto& [name, value] : query)
    encoded += text("{}{}={}", encoded.empty() ? "" : "&", http::percent_encoded(name), http::percent_encoded(value));
  return encoded;
}

void sign(http::Request& request, const Credentials& credentials, const SigningScope& scope) {
  if (credentials.key_id.empty()) return;
  const std::time_t seconds = scope.time;
  std::tm parts{};
  std::array<char, 32> spelled{};
  const std::string stamp(
      spelled.data(), std::strftime(spelled.data(), spelled.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&seconds, &parts)));
  const std::string day = stamp.substr(0, stamp.find('T'));

  constexpr std::size_t most_hashed_bytes = 64 << 10;
  const bool is_hashed = request.method != "PUT" || request.body.size() <= most_hashed_bytes;
  const std::string payload = is_hashed ? http::hex(http::sha256(as_text(request.body))) : "UNSIGNED-PAYLOAD";
  request.headers["host"] = request.url.host;
  request.headers["x-amz-date"] = stamp;
  if (scope.service == "s3") request.headers["x-amz-content-sha256"] = payload;
  if (!credentials.token.empty()) request.headers["x-amz-security-token"] = credentials.token;

  std::string lines;
  std::string names;
  for (const auto& [name, value] : request.headers) {
    if (name != "host" && !name.starts_with("content-") && !name.starts_with("x-amz-")) continue;
    lines += text("{}:{}\n", name, value);
    names += (names.empty() ? "" : ";") + name;
  }
  const std::string canonical =
      text("{}\n{}\n{}\n{}\n{}\n{}", request.method, request.url.path, request.url.query, lines, names, payload);
  const std::string reach = text("{}/{}/{}/aws4_request", day, scope.region, scope.service);
  std::string key = "AWS4" + credentials.secret;
  for (const std::string_view step :
       {std::string_view(day), scope.region, scope.service, std::string_view("aws4_request")})
    key = http::hmac_sha256(key, step);
  const std::string signature =
      http::hmac_sha256(key, text("AWS4-HMAC-SHA256\n{}\n{}\n{}", stamp, reach, http::hex(http::sha256(canonical))));
  request.headers["authorization"] = text("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                                          credentials.key_id, reach, names, http::hex(signature));
}

}  // namespace tensorctl::s3
