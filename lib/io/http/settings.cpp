// Reads variables, small files and the numbers and times in them.
#include "io/http/settings.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <ctime>

#include "core/ascii.h"
#include "core/fail.h"
#include "core/storages.h"
#include "io/local/local_store.h"

#ifdef __APPLE__
extern char** environ;
#endif

namespace tensorctl::http {
namespace {

std::uint64_t number_setting(const Environment& environment, std::string_view name, std::uint64_t usual,
                             std::uint64_t least, std::uint64_t most) {
  const std::string given = environment[name];
  const std::optional<std::uint64_t> number = given.empty() ? usual : parse_count(given);
  if (!number || *number < least || *number > most)
    fail(ErrorCode::invalid_argument, "{} must be a whole number from {} to {}, not {}", name, least, most,
         quote(given));
  return *number;
}

/// A libcurl that came with us or with a Python environment does not know where this system keeps them.
std::string system_certificates() {
  // Debian and Arch; Red Hat, old and new; SUSE; Alpine and macOS.
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (::access(path, R_OK) == 0) return path;
  }
  return {};
}

}  // namespace

Environment Environment::of_process() {
  Environment copy;
  for (char** next = environ; next != nullptr && *next != nullptr; ++next) {
    const std::string_view entry = *next;
    if (const std::size_t mark = entry.find('='); mark != std::string_view::npos)
      copy.values.emplace(entry.substr(0, mark), entry.substr(mark + 1));
  }
  return copy;
}

std::string Environment::first_of(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (const auto found = values.find(name); found != values.end() && !found->second.empty()) return found->second;
  }
  return {};
}

bool Environment::is_on(std::string_view name) const {
  const std::string value = lower_case((*this)[name]);
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string Environment::path(std::string_view name, std::string otherwise) const {
  std::string value = (*this)[name];
  if (value.empty()) value = std::move(otherwise);
  return value.starts_with("~/") ? (*this)["HOME"] + value.substr(1) : value;
}

Settings::Settings(const Environment& environment)
    : connections(static_cast<unsigned>(number_setting(environment, "TENSORCTL_CONNECTIONS", 32, 1, 256))),
      patience(std::chrono::seconds(number_setting(environment, "TENSORCTL_RETRY_SECONDS", 60, 1, 86'400))),
      spool_bytes(number_setting(environment, "TENSORCTL_SPOOL_MIB", 16'384, 0, UINT32_MAX) << 20U),
      temporary_folder(environment.path("TMPDIR", "/tmp")),
      certificates_file(environment.first_of({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"})),
      certificates_folder(environment["SSL_CERT_DIR"]) {
  if (certificates_file.empty()) certificates_file = system_certificates();
}

std::optional<std::string> read_settings_file(const std::string& path) {
  constexpr std::uint64_t most_bytes = 16 << 20;
  const Location file(local_store(), path);
  try {
    if (file.is_standard_stream() || !file.is_file()) return std::nullopt;
    const StoragePtr bytes = file.open();
    return bytes->size() <= most_bytes ? std::optional(read_string(*bytes, 0, bytes->size())) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view space = " \t\r\n";
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(space)));
  return line.substr(0, line.find_last_not_of(space) + 1);
}

std::optional<std::uint64_t> parse_count(std::string_view digits) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

std::int64_t parse_time(const std::string& spelled) {
  std::tm parts{};
  if (const char* rest = ::strptime(spelled.c_str(), "%Y-%m-%dT%H:%M:%S", &parts)) {
    std::string_view zone = rest;
    zone.remove_prefix(std::min(zone.size(), zone.find_first_of("+-")));
    std::int64_t ahead = 0;
    if (zone.size() >= 5) {
      const std::uint64_t minutes =
          parse_count(zone.substr(1, 2)).value_or(0) * 60 + parse_count(zone.substr(zone.size() - 2)).value_or(0);
      ahead = static_cast<std::int64_t>(minutes) * (zone.front() == '-' ? -60 : 60);
    }
    return ::timegm(&parts) - ahead;
  }
  // By hand, since strptime would expect the names of the program's locale.
  constexpr std::string_view months = "JanFebMarAprMayJunJulAugSepOctNovDec";
  const std::size_t month = spelled.size() == 29 ? months.find(spelled.substr(8, 3)) : std::string_view::npos;
  if (month == std::string_view::npos) return 0;
  const std::string numeric = text("{}{} {}", spelled.substr(5, 3), month / 3 + 1, spelled.substr(12));
  return ::strptime(numeric.c_str(), "%d %m %Y %H:%M:%S", &parts) != nullptr ? ::timegm(&parts) : 0;
}

}  // namespace tensorctl::http
