// Reads ~/.aws/config and ~/.aws/credentials, and gives variables their precedence.
#include "io/s3/profiles.h"

#include <algorithm>

#include "core/ascii.h"
#include "core/fail.h"
#include "io/http/digests.h"

namespace tensorctl::s3 {

AwsSettings::AwsSettings(http::Environment variables) : environment(std::move(variables)) {
  read_file(environment.path("AWS_CONFIG_FILE", "~/.aws/config"), true);
  read_file(environment.path("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"), false);
  const std::string chosen = environment.first_of({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  profile = "profile " + (chosen.empty() ? "default" : chosen);
  if (!chosen.empty() && chosen != "default" && !sections_.contains(profile))
    fail(ErrorCode::invalid_argument, "the AWS profile {} is in neither the config nor the credentials file",
         quote(chosen));
}

void AwsSettings::read_file(const std::string& path, bool is_config) {
  const std::string content = http::read_settings_file(path).value_or("");
  std::string section;
  // A key without a value is followed by its own keys, which are indented further.
  std::string parent;
  std::size_t parent_indent = 0;
  for (std::string_view rest = without_leading_space(content); !rest.empty();) {
    const std::string_view whole_line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), whole_line.size() + 1));
    const std::string_view line = http::trimmed(whole_line);
    const std::size_t mark = line.find('=');
    if (line.starts_with('[')) {
      section = http::trimmed(line.substr(1, line.find(']') - 1));
      std::erase(section, '"');
      if (!is_config || section == "default") section.insert(0, "profile ");
      sections_.try_emplace(section);
      parent.clear();
    } else if (mark != std::string_view::npos && !line.starts_with('#') && !line.starts_with(';')) {
      const std::string key = lower_case(http::trimmed(line.substr(0, mark)));
      const std::string_view value = http::trimmed(line.substr(mark + 1));
      const std::size_t indent = whole_line.find_first_not_of(" \t");
      if (indent <= parent_indent) parent.clear();
      sections_[section][parent + key] = value;
      if (!value.empty() || !parent.empty()) continue;
      parent = key + ".";
      parent_indent = indent;
    }
  }
}

std::string AwsSettings::value_in(const std::string& section, const std::string& key) const {
  const auto found = sections_.find(section);
  return found != sections_.end() && found->second.contains(key) ? found->second.at(key) : std::string();
}

std::string AwsSettings::setting(std::string_view variable, const std::string& key) const {
  const std::string value = environment[variable];
  return value.empty() ? value_in(profile, key) : value;
}

std::string AwsSettings::region() const {
  const std::string value = environment["AWS_REGION"];
  return value.empty() ? setting("AWS_DEFAULT_REGION", "region") : value;
}

std::optional<http::Url> AwsSettings::find_endpoint(const std::string& service) const {
  std::string variable = "AWS_ENDPOINT_URL_";
  for (const char letter : service) variable += static_cast<char>(letter >= 'a' ? letter - 'a' + 'A' : letter);
  std::string url = environment.first_of({variable, "AWS_ENDPOINT_URL"});
  if (url.empty()) url = value_in("services " + value_in(profile, "services"), service + ".endpoint_url");
  if (url.empty()) url = value_in(profile, service + ".endpoint_url");
  if (url.empty()) url = value_in(profile, "endpoint_url");
  return url.empty() ? std::nullopt : std::optional(http::parse_endpoint(url, "AWS_ENDPOINT_URL"));
}

http::Settings AwsSettings::http_settings() const {
  http::Settings settings(environment);
  if (std::string bundle = setting("AWS_CA_BUNDLE", "ca_bundle"); !bundle.empty())
    settings.certificates_file = std::move(bundle);
  return settings;
}

std::string AwsSettings::fingerprint() const {
  std::string all;
  for (const auto& [name, value] : environment.values) {
    if (name.starts_with("AWS_") || name == "HOME") all += text("{}={}\n", name, value);
  }
  for (const auto& [section, keys] : sections_) {
    for (const auto& [key, value] : keys) all += text("[{}]{}={}\n", section, key, value);
  }
  return http::sha256(all);
}

bool is_region_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

http::Url aws_endpoint(std::string_view service, const std::string& region) {
  if (!is_region_name(region)) fail(ErrorCode::invalid_argument, "{} is not the name of an AWS region", quote(region));
  return {.scheme = "https",
          .host = text("{}.{}.amazonaws.com{}", service, region, region.starts_with("cn-") ? ".cn" : "")};
}

}  // namespace tensorctl::s3
