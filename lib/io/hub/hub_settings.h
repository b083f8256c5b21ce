// What an hf:// URL names, and the hub's usual settings.
#pragma once

#include <string>
#include <string_view>

#include "io/http/settings.h"
#include "io/http/url.h"

namespace tensorctl::hub {

/// hf://[TYPE/]owner/name[@revision][/path]
struct Address {
  /// Throws Error: invalid_argument, unsupported.
  explicit Address(std::string_view url);

  /// "models", "datasets" or "spaces".
  std::string type = "models";
  /// "owner/name"
  std::string repository;
  std::string revision = "main";
  /// The URL up to the path, with a "/" at its end.
  std::string prefix;
  std::string path;
};

struct HubSettings {
  /// Throws Error: invalid_argument.
  HubSettings(const http::Environment& environment, const Address& address);

  http::Url endpoint;
  std::string token;
  bool is_offline;
  /// The repository's folder in the local cache. It need not exist.
  std::string cache;
};

}  // namespace tensorctl::hub
