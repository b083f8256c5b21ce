// The parts of a URL, percent-encoding, and keeping a URL's secrets out of text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tensorctl::http {

struct Url {
  /// "http" or "https".
  std::string scheme{};
  /// "name:password", still encoded.
  std::string user{};
  /// With the port, unless that is the scheme's usual one.
  std::string host{};
  /// Encoded, and starting with "/".
  std::string path{};
  /// Without the "?".
  std::string query{};

  /// Credentials for one origin are never sent to another.
  [[nodiscard]] std::string origin() const { return scheme + "://" + host; }
  /// Without the user. The query may be a secret, so this is not for messages.
  [[nodiscard]] std::string whole() const { return origin() + path + (query.empty() ? "" : "?" + query); }
};

/// Nothing unless it is an http or https URL with a host.
[[nodiscard]] std::optional<Url> parse_url(std::string_view url);
/// The same for the value of a setting, without a "/" at its end. Throws Error: invalid_argument.
[[nodiscard]] Url parse_endpoint(std::string_view url, std::string_view setting);
/// Where a Location header leads.
[[nodiscard]] std::optional<Url> resolve_reference(const Url& from, std::string_view reference);

/// Keeps only the unreserved characters of RFC 3986, and those in `kept`.
[[nodiscard]] std::string percent_encoded(std::string_view plain, std::string_view kept = {});
[[nodiscard]] std::string percent_decoded(std::string_view encoded);

/// Without the user and the query of each http or https URL in it.
[[nodiscard]] std::string without_url_secrets(std::string_view message);

}  // namespace tensorctl::http
