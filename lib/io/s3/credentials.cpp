// The links of the chain in their order: variables, web identity, the profile, the container, the instance.
#include "io/s3/credentials.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include "core/checked.h"
#include "io/http/digests.h"
#include "io/http/documents.h"
#include "io/http/per_process.h"
#include "io/http/session.h"
#include "io/read_hints.h"

namespace tensorctl::s3 {
namespace {

constexpr std::int64_t renewal_margin_seconds = 300;
constexpr int most_chained_roles = 8;

/// Without credentials nothing can be said about any file.
[[noreturn]] void fail_credentials(std::string_view source, std::string_view why) {
  throw Error(ErrorCode::io, text("cannot get AWS credentials from {}: {}", source, why), network_error_number);
}

std::string read_token(const std::string& path, std::string_view source) {
  const std::optional<std::string> content = http::read_settings_file(path);
  if (!content) fail_credentials(source, "cannot read " + quote(path));
  return std::string(http::trimmed(*content));
}

Credentials require_whole(Credentials found, std::string_view source) {
  if (found.key_id.empty() || found.secret.empty()) fail_credentials(source, "it lacks the key's id or its secret");
  return found;
}

Credentials credentials_in_json(std::string_view json, std::string_view source) {
  http::JsonFields fields = http::json_fields(json);
  return require_whole(
      {fields["AccessKeyId"], fields["SecretAccessKey"], fields[fields.contains("Token") ? "Token" : "SessionToken"],
       http::parse_time(fields["Expiration"])},
      source);
}

/// The hosts to which the AWS tools send a container's token without TLS.
bool is_container_host(std::string host) {
  if (const std::size_t colon = host.rfind(':'); colon != std::string::npos && !host.ends_with(']')) host.resize(colon);
  const bool is_loopback = host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos;
  return is_loopback || host == "localhost" || host == "[::1]" || host == "169.254.170.2" || host == "169.254.170.23" ||
         host == "[fd00:ec2::23]";
}

class Chain {
 public:
  explicit Chain(const AwsSettings& aws) : aws_(aws) {}

  [[nodiscard]] Credentials find() const {
    if (auto found = from_variables()) return *found;
    if (const std::string file = variables_["AWS_WEB_IDENTITY_TOKEN_FILE"]; !file.empty())
      return from_web_identity(variables_["AWS_ROLE_ARN"], file, variables_["AWS_ROLE_SESSION_NAME"]);
    if (auto found = from_profile(aws_.profile, 0)) return *found;
    if (auto found = from_container()) return *found;
    return from_instance().value_or(Credentials());
  }

 private:
  [[nodiscard]] std::string fetch(const http::Request& request, std::string_view source,
                                  const std::string& secret = {}) const {
    const http::Reply reply = http::Session(settings_).insist([&] {
      http::Reply each = http::exchange(request, settings_);
      each.secrets.push_back(secret);
      return each;
    });
    if (!reply.is_success()) fail_credentials(source, http::describe(reply));
    return reply.body;
  }

  [[nodiscard]] std::optional<Credentials> from_variables() const {
    const Credentials found{variables_["AWS_ACCESS_KEY_ID"], variables_["AWS_SECRET_ACCESS_KEY"],
                            variables_.first_of({"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"})};
    return found.key_id.empty() ? std::nullopt : std::optional(require_whole(found, "the environment"));
  }

  [[nodiscard]] Credentials ask_for_role(Query form, const Credentials& caller) const {
    const std::string region = aws_.region().empty() ? "us-east-1" : aws_.region();
    const std::optional<http::Url> configured = aws_.find_endpoint("sts");
    form["Version"] = "2011-06-15";
    if (form["RoleSessionName"].empty()) form["RoleSessionName"] = "tensorctl";
    const std::string secret = form.contains("WebIdentityToken") ? form["WebIdentityToken"] : "";
    std::erase_if(form, [](const auto& field) { return field.second.empty(); });
    const std::string body = encode_query(form);
    http::Request request{.method = "POST",
                          .url = configured ? *configured : aws_endpoint("sts", region),
                          .headers = {{"content-type", "application/x-www-form-urlencoded"}},
                          .body = as_bytes(body)};
    request.url.path += "/";
    sign(request, caller, {"sts", region, std::time(nullptr)});
    const std::string source = "the role " + quote(form["RoleArn"]);
    const std::string xml = fetch(request, source, secret);
    return require_whole({http::xml_text(xml, "AccessKeyId"), http::xml_text(xml, "SecretAccessKey"),
                          http::xml_text(xml, "SessionToken"), http::parse_time(http::xml_text(xml, "Expiration"))},
                         source);
  }

  [[nodiscard]] Credentials from_web_identity(const std::string& role, const std::string& token_file,
                                              const std::string& session_name) const {
    return ask_for_role({{"Action", "AssumeRoleWithWebIdentity"},
                         {"RoleArn", role},
                         {"RoleSessionName", session_name},
                         {"WebIdentityToken", read_token(token_file, "the web identity")}},
                        {});
  }

  [[nodiscard]] std::optional<Credentials> from_profile(const std::string& profile, int depth) const {
    const auto value = [&](const char* key) { return aws_.value_in(profile, key); };
    // As the source of a role, a profile's own keys come before its role.
    const bool has_keys = !value("aws_access_key_id").empty();
    if (!value("role_arn").empty() && (depth == 0 || !has_keys)) return from_role(profile, depth);
    if (!value("sso_account_id").empty()) return from_sign_on(profile);
    if (has_keys)
      return require_whole({value("aws_access_key_id"), value("aws_secret_access_key"), value("aws_session_token")},
                           profile);
    if (!value("credential_process").empty()) return from_process(value("credential_process"));
    return std::nullopt;
  }

  [[nodiscard]] Credentials from_role(const std::string& profile, int depth) const {
    const auto value = [&](const char* key) { return aws_.value_in(profile, key); };
    if (!value("web_identity_token_file").empty())
      return from_web_identity(value("role_arn"), value("web_identity_token_file"), value("role_session_name"));
    if (depth == most_chained_roles) fail_credentials(profile, "its source profiles go in a circle");
    if (!value("mfa_serial").empty())
      fail_credentials(profile, "it needs an MFA code; use `aws configure export-credentials` first");
    const std::string source = value("credential_source");
    std::optional<Credentials> caller;
    if (source == "Environment") caller = from_variables();
    if (source == "EcsContainer") caller = from_container();
    if (source == "Ec2InstanceMetadata") caller = from_instance();
    if (source.empty()) caller = from_profile("profile " + value("source_profile"), depth + 1);
    if (!caller) fail_credentials(profile, "its source_profile or credential_source has none");
    return ask_for_role({{"Action", "AssumeRole"},
                         {"RoleArn", value("role_arn")},
                         {"RoleSessionName", value("role_session_name")},
                         {"ExternalId", value("external_id")},
                         {"DurationSeconds", value("duration_seconds")}},
                        *caller);
  }

  /// With the token that `aws sso login` has left.
  [[nodiscard]] Credentials from_sign_on(const std::string& profile) const {
    const auto value = [&](const char* key) { return aws_.value_in(profile, key); };
    const std::string session = value("sso_session");
    const std::string name = http::hex(http::sha1(session.empty() ? value("sso_start_url") : session));
    http::JsonFields token = http::json_fields(
        http::read_settings_file(text("{}/.aws/sso/cache/{}.json", variables_["HOME"], name)).value_or(""));
    if (http::parse_time(token["expiresAt"]) <= std::time(nullptr))
      fail_credentials(profile, "its sign-on is missing or has expired; run `aws sso login`");
    const std::optional<http::Url> configured = aws_.find_endpoint("sso");
    const std::string region = aws_.value_in(session.empty() ? profile : "sso-session " + session, "sso_region");
    http::Request request{.url = configured ? *configured : aws_endpoint("portal.sso", region),
                          .headers = {{"x-amz-sso_bearer_token", token["accessToken"]}}};
    request.url.path += "/federation/credentials";
    request.url.query = encode_query({{"account_id", value("sso_account_id")}, {"role_name", value("sso_role_name")}});
    http::JsonFields fields = http::json_fields(fetch(request, profile));
    const std::uint64_t milliseconds = http::parse_count(fields["roleCredentials.expiration"]).value_or(0);
    return require_whole({fields["roleCredentials.accessKeyId"], fields["roleCredentials.secretAccessKey"],
                          fields["roleCredentials.sessionToken"], static_cast<std::int64_t>(milliseconds / 1000)},
                         profile);
  }

  /// The command comes from the user's own settings, never from a checkpoint.
  [[nodiscard]] static Credentials from_process(const std::string& command) {
    std::FILE* output = ::popen(command.c_str(), "r");
    if (output == nullptr) fail_credentials("credential_process", "it did not start");
    std::string json(std::size_t{64} << 10U, '\0');
    json.resize(std::fread(json.data(), 1, json.size(), output));
    // -1 where the program around us collects its children itself.
    if (::pclose(output) > 0) fail_credentials("credential_process", "it failed");
    return credentials_in_json(json, "credential_process");
  }

  [[nodiscard]] std::optional<Credentials> from_container() const {
    constexpr std::string_view source = "the container's service";
    const std::string relative = variables_["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"];
    const std::string address =
        relative.empty() ? variables_["AWS_CONTAINER_CREDENTIALS_FULL_URI"] : "http://169.254.170.2" + relative;
    if (address.empty()) return std::nullopt;
    const std::optional<http::Url> url = http::parse_url(address);
    if (!url || (url->scheme != "https" && !is_container_host(url->host)))
      fail_credentials(source, "its URL must be https, or that of loopback, ECS or EKS");
    http::Request request{.url = *url, .avoids_proxy = url->scheme == "http"};
    const std::string file = variables_["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"];
    const std::string token = file.empty() ? variables_["AWS_CONTAINER_AUTHORIZATION_TOKEN"] : read_token(file, source);
    if (!token.empty()) request.headers["authorization"] = token;
    return credentials_in_json(fetch(request, source), source);
  }

  [[nodiscard]] std::optional<Credentials> from_instance() const {
    constexpr std::string_view source = "the instance's metadata";
    if (variables_.is_on("AWS_EC2_METADATA_DISABLED")) return std::nullopt;
    const std::string configured = aws_.setting("AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint");
    const http::Url service = http::parse_endpoint(configured.empty() ? "http://169.254.169.254" : configured,
                                                   "AWS_EC2_METADATA_SERVICE_ENDPOINT");
    // Most machines have no such service, and must not wait long to learn that.
    http::Request request{.method = "PUT",
                          .url = service,
                          .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}},
                          .avoids_proxy = true,
                          .longest_stall = std::chrono::seconds(1)};
    request.url.path += "/latest/api/token";
    const http::Reply token = http::exchange(request, settings_);
    if (token.status == 0) return std::nullopt;
    request.method = "GET";
    request.headers.clear();
    if (token.is_success()) request.headers["x-aws-ec2-metadata-token"] = http::trimmed(token.body);
    request.url.path = service.path + "/latest/meta-data/iam/security-credentials/";
    const http::Reply role = http::exchange(request, settings_);
    if (!role.is_success()) return std::nullopt;
    request.url.path += http::percent_encoded(http::trimmed(role.body), "+=,@");
    return credentials_in_json(fetch(request, source), source);
  }

  const AwsSettings& aws_;
  const http::Environment& variables_ = aws_.environment;
  http::Settings settings_ = aws_.http_settings();
};

struct LatestSource {
  std::mutex mutex;
  std::string fingerprint;
  std::shared_ptr<CredentialSource> source;
};

}  // namespace

std::shared_ptr<CredentialSource> CredentialSource::shared_for(const AwsSettings& settings) {
  auto& latest = http::per_process<LatestSource>();
  const std::string fingerprint = settings.fingerprint();
  const std::lock_guard lock(latest.mutex);
  if (latest.fingerprint != fingerprint) latest.source = std::make_shared<CredentialSource>(settings);
  latest.fingerprint = fingerprint;
  return latest.source;
}

void CredentialSource::renew() {
  // Other programs rewrite the files when they rotate keys.
  settings_ = AwsSettings(settings_.environment);
  const Credentials found = Chain(settings_).find();
  const std::int64_t now = std::time(nullptr);
  if (found.key_id.empty() && known_ && !known_->key_id.empty())
    fail_credentials("where they came from before", "it no longer has any");
  known_ = found;
  renew_at_ = found.expiry == 0 ? now + renewal_margin_seconds
                                : std::max(found.expiry - renewal_margin_seconds, now + (found.expiry - now + 1) / 2);
}

Credentials CredentialSource::current() {
  const std::lock_guard lock(mutex_);
  const std::int64_t now = std::time(nullptr);
  if (known_ && now < renew_at_) return *known_;
  try {
    renew();
  } catch (const Error&) {
    if (!known_ || (known_->expiry != 0 && known_->expiry <= now)) throw;
    // The old ones still serve.
    renew_at_ = now + (known_->expiry == 0 ? renewal_margin_seconds : (known_->expiry - now) / 2);
  }
  return *known_;
}

bool CredentialSource::replace(const Credentials& expired) {
  const std::lock_guard lock(mutex_);
  const auto is_same = [&] { return known_->key_id == expired.key_id && known_->token == expired.token; };
  if (is_same()) renew();
  return !is_same();
}

}  // namespace tensorctl::s3
