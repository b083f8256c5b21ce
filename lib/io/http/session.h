// Tries requests again until they get an answer, or the patience is spent.
#pragma once

#include <mutex>
#include <optional>

#include "io/http/exchange.h"
#include "tensorctl/error.h"

namespace tensorctl::http {

/// The requests of one store. Safe to use from many threads.
class Session {
 public:
  explicit Session(Settings settings) : settings_(std::move(settings)) {}

  [[nodiscard]] const Settings& settings() const { return settings_; }

  /// Calls `attempt` until its reply is one that waiting would not change, be it a refusal.
  /// Throws Error (io, and is_network_error) with the last reason.
  [[nodiscard]] Reply insist(const std::function<Reply()>& attempt,
                             const std::atomic<bool>* is_cancelled = nullptr) const;

 private:
  using Clock = std::chrono::steady_clock;

  [[noreturn]] void give_up(const Reply& reply, int tries, Clock::duration spent) const;

  Settings settings_;
  mutable std::atomic<bool> has_heard_ = false;
  mutable std::mutex mutex_;
  /// For a while after giving up, requests fail at once. Otherwise each tensor of a model would wait in its turn.
  mutable std::optional<Error> given_up_;
  mutable Clock::time_point rests_until_;
};

/// "host answered 403 AccessDenied: Access Denied", in the server's own words and without any secret.
[[nodiscard]] std::string describe(const Reply& reply);

/// The Error for a reply that refuses: not_found for 404 and 410, else io.
[[nodiscard]] Error refusal_error(const Reply& reply, std::string_view advice = {});

}  // namespace tensorctl::http
