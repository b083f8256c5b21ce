// Splits URLs by hand, since a label is needed before libcurl is loaded, and signed ones must stay byte for byte.
#include "io/http/url.h"

#include <algorithm>
#include <charconv>

#include "core/ascii.h"
#include "core/fail.h"

namespace tensorctl::http {
namespace {

bool is_letter_or_digit(char character) {
  return (character >= '0' && character <= '9') || (character >= 'a' && character <= 'z') ||
         (character >= 'A' && character <= 'Z');
}

/// Encodes only what could not be sent at all, such as a space.
std::string sendable(std::string_view part) { return percent_encoded(part, "!\"$%&'()*+,/:;<=>?@[\\]^`{|}"); }

}  // namespace

std::optional<Url> parse_url(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  Url parts{.scheme = lower_case(url.substr(0, scheme_end))};
  if (scheme_end == std::string_view::npos || (parts.scheme != "http" && parts.scheme != "https")) return std::nullopt;
  url = url.substr(0, url.find('#')).substr(scheme_end + 3);
  if (const std::size_t mark = url.find('?'); mark != std::string_view::npos) {
    parts.query = sendable(url.substr(mark + 1));
    url = url.substr(0, mark);
  }
  std::string_view authority = url.substr(0, url.find('/'));
  parts.path = authority.size() == url.size() ? "/" : sendable(url.substr(authority.size()));
  if (const std::size_t at = authority.rfind('@'); at != std::string_view::npos) {
    parts.user = authority.substr(0, at);
    authority.remove_prefix(at + 1);
  }
  const std::string_view usual_port = parts.scheme == "http" ? ":80" : ":443";
  if (authority.ends_with(usual_port)) authority.remove_suffix(usual_port.size());
  if (authority.empty() || percent_encoded(authority, ":[]") != authority) return std::nullopt;
  parts.host = lower_case(authority);
  return parts;
}

Url parse_endpoint(std::string_view url, std::string_view setting) {
  std::optional<Url> parts = parse_url(url);
  if (!parts) fail(ErrorCode::invalid_argument, "{} must be a URL that starts with https:// or http://", setting);
  while (parts->path.ends_with('/')) parts->path.pop_back();
  return *parts;
}

std::optional<Url> resolve_reference(const Url& from, std::string_view reference) {
  const std::string given(reference);
  if (given.starts_with("//")) return parse_url(from.scheme + ":" + given);
  if (given.starts_with('/')) return parse_url(from.origin() + given);
  if (given.starts_with('?')) return parse_url(from.origin() + from.path + given);
  if (given.find(':') < given.find_first_of("/?")) return parse_url(given);
  std::string folder = from.path.substr(0, from.path.rfind('/'));
  while (reference.starts_with("../") || reference.starts_with("./")) {
    if (reference.starts_with("../")) folder.resize(std::min(folder.size(), folder.rfind('/')));
    reference.remove_prefix(reference.find('/') + 1);
  }
  return parse_url(text("{}{}/{}", from.origin(), folder, reference));
}

std::string percent_encoded(std::string_view plain, std::string_view kept) {
  constexpr std::string_view unreserved = "-._~";
  std::string encoded;
  for (const char character : plain) {
    if (is_letter_or_digit(character) || unreserved.find(character) != std::string_view::npos ||
        kept.find(character) != std::string_view::npos) {
      encoded += character;
    } else {
      encoded += text("%{:02X}", static_cast<unsigned>(static_cast<unsigned char>(character)));
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view encoded) {
  std::string plain;
  for (std::size_t at = 0; at < encoded.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = encoded.data() + at + 1;
    const bool is_escape = encoded[at] == '%' && at + 2 < encoded.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += is_escape ? static_cast<char>(byte) : encoded[at];
    if (is_escape) at += 2;
  }
  return plain;
}

std::string without_url_secrets(std::string_view message) {
  const std::string lower = lower_case(message);
  std::string clean;
  for (std::size_t at = 0;;) {
    const std::size_t start = std::min(lower.find("http://", at), lower.find("https://", at));
    if (start == std::string::npos) return clean.append(message.substr(at));
    const std::size_t host = lower.find("//", start) + 2;
    clean += message.substr(at, host - at);
    at = std::min(message.size(), message.find_first_of(" \t\r\n\"<>", host));
    std::string_view rest = message.substr(host, at - host);
    rest = rest.substr(0, rest.find('?'));
    const std::size_t user_end = rest.substr(0, rest.find('/')).rfind('@');
    clean += user_end == std::string_view::npos ? rest : rest.substr(user_end + 1);
  }
}

}  // namespace tensorctl::http
