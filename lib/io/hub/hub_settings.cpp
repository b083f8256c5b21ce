// Follows the rules of the huggingface_hub package, so that both find the same token and the same cache.
#include "io/hub/hub_settings.h"

#include <algorithm>

#include "core/fail.h"

namespace tensorctl::hub {
namespace {

/// Removes it from `rest`, with the "/" after it.
std::string_view take_step(std::string_view& rest) {
  const std::string_view step = rest.substr(0, rest.find('/'));
  rest.remove_prefix(std::min(rest.size(), step.size() + 1));
  return step;
}

bool is_repository_step(std::string_view step) {
  return !step.empty() && step.front() != '.' && http::percent_encoded(step) == step;
}

}  // namespace

Address::Address(std::string_view url) {
  std::string_view rest = url.substr(url.find("://") + 3);
  std::string_view owner = take_step(rest);
  if (owner == "buckets") fail(ErrorCode::unsupported, "the hub's buckets are reached through s3:// and their gateway");
  if (owner == "models" || owner == "datasets" || owner == "spaces") type = std::exchange(owner, take_step(rest));
  std::string_view name = take_step(rest);
  if (const std::size_t at = name.find('@'); at != std::string_view::npos) {
    revision = http::percent_decoded(name.substr(at + 1));
    name = name.substr(0, at);
    if (revision == "refs" && (rest.starts_with("pr/") || rest.starts_with("convert/"))) {
      revision.append("/").append(take_step(rest));
      revision.append("/").append(take_step(rest));
    }
  }
  // The revision also names a file in the cache.
  const bool is_revision_sound = !revision.empty() && revision.front() != '/' && revision != "." &&
                                 revision.find("..") == std::string::npos && revision.find('\0') == std::string::npos;
  if (!is_repository_step(owner) || !is_repository_step(name) || !is_revision_sound)
    fail(ErrorCode::invalid_argument, "{} is not of the form hf://owner/name[@revision][/path]", quote(url));
  repository = text("{}/{}", owner, name);
  prefix = url.substr(0, url.size() - rest.size());
  if (!prefix.ends_with('/')) prefix += '/';
  path = rest.substr(std::min(rest.size(), rest.find_first_not_of('/')));
}

HubSettings::HubSettings(const http::Environment& environment, const Address& address)
    : endpoint(http::parse_endpoint(environment.path("HF_ENDPOINT", "https://huggingface.co"), "HF_ENDPOINT")),
      token(environment.first_of({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})),
      is_offline(environment.is_on("HF_HUB_OFFLINE") || environment.is_on("TRANSFORMERS_OFFLINE")) {
  const std::string home = environment.path("HF_HOME", environment.path("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  if (token.empty()) token = http::read_settings_file(environment.path("HF_TOKEN_PATH", home + "/token")).value_or("");
  token = environment.is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? "" : std::string(http::trimmed(token));
  std::string folder = address.repository;
  folder.replace(folder.find('/'), 1, "--");
  cache = text("{}/{}--{}", environment.path("HF_HUB_CACHE", environment.path("HUGGINGFACE_HUB_CACHE", home + "/hub")),
               address.type, folder);
}

}  // namespace tensorctl::hub
