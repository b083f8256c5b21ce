// One HTTP request and its reply.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <string>

#include "io/http/settings.h"
#include "io/http/url.h"
#include "tensorctl/storage.h"

namespace tensorctl::http {

/// By names in lower case.
using Headers = std::map<std::string, std::string, std::less<>>;

struct Reply {
  [[nodiscard]] bool is_success() const { return fault.empty() && status / 100 == 2; }
  [[nodiscard]] bool is_redirect() const { return status / 100 == 3 && headers.contains("location"); }
  /// Empty if there is none.
  [[nodiscard]] std::string header(std::string_view name) const;

  /// Of the request that this answers.
  Url url{};
  /// 0 if none came.
  int status = 0;
  Headers headers{};
  std::string body{};
  /// Why the reply did not arrive whole.
  std::string fault{};
  /// Trying again cannot help, as with a bad certificate.
  bool is_fault_lasting = false;
  /// Set by whoever knows that the next try may go better, whatever the status says.
  bool wants_retry = false;
  /// Set by whoever kept some of its bytes, so that the next try goes on from there.
  bool made_progress = false;
  /// What the request held that the server might echo and no message may show.
  std::vector<std::string> secrets{};
};

struct Request {
  std::string method = "GET";
  Url url{};
  Headers headers{};
  Bytes body{};
  /// If set, takes the body of a 2xx reply piece by piece, in place of Reply::body. False ends the transfer early.
  std::function<bool(const Reply&, Bytes)> receive{};
  const std::atomic<bool>* is_cancelled = nullptr;
  /// For a service on this machine or its link.
  bool avoids_proxy = false;
  /// How long nothing may move. Zero for a third of the patience.
  std::chrono::milliseconds longest_stall{};
};

/// Sends it once, on a connection that is kept for later. Loads libcurl the first time.
/// Throws Error (unsupported) if there is no libcurl, and what `receive` throws.
[[nodiscard]] Reply exchange(const Request& request, const Settings& settings);

/// The same, following redirects. Credentials stay behind when the origin changes.
[[nodiscard]] Reply exchange_following(Request request, const Settings& settings);

/// Where a redirect leads. Throws Error (io) for another scheme, or from https to http.
[[nodiscard]] Url redirect_target(const Reply& reply);

}  // namespace tensorctl::http
