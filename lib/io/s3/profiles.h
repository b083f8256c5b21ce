// The settings of the AWS tools: variables, and profiles in two files.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "io/http/settings.h"
#include "io/http/url.h"

namespace tensorctl::s3 {

class AwsSettings {
 public:
  /// Throws Error (invalid_argument) if AWS_PROFILE names none.
  explicit AwsSettings(http::Environment variables);

  /// A key of a section, such as "profile work" or "sso-session company". A nested one is "s3.endpoint_url".
  [[nodiscard]] std::string value_in(const std::string& section, const std::string& key) const;
  /// The variable, or else the key of the chosen profile.
  [[nodiscard]] std::string setting(std::string_view variable, const std::string& key) const;
  /// Empty if none is set.
  [[nodiscard]] std::string region() const;
  /// For a service such as "s3" or "sts". Nothing for that of AWS itself. Throws Error: invalid_argument.
  [[nodiscard]] std::optional<http::Url> find_endpoint(const std::string& service) const;
  /// Throws Error: invalid_argument.
  [[nodiscard]] http::Settings http_settings() const;
  /// Equal for settings that lead to the same credentials.
  [[nodiscard]] std::string fingerprint() const;

  http::Environment environment;
  /// The section of the chosen profile.
  std::string profile;

 private:
  void read_file(const std::string& path, bool is_config);

  std::map<std::string, std::map<std::string, std::string>> sections_;
};

/// Such as https://sts.eu-west-1.amazonaws.com. Throws Error (invalid_argument) for what is no region's name.
[[nodiscard]] http::Url aws_endpoint(std::string_view service, const std::string& region);
[[nodiscard]] bool is_region_name(std::string_view name);

}  // namespace tensorctl::s3
