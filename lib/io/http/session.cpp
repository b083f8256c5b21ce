// Backs off with jitter, heeds the waits that servers ask for, and puts their replies into words.
#include "io/http/session.h"

#include <algorithm>
#include <random>
#include <thread>

#include "core/fail.h"
#include "io/http/documents.h"
#include "io/read_hints.h"

namespace tensorctl::http {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds first_pause(50);
constexpr milliseconds longest_pause(5000);
/// A host that has never answered is more likely mistyped than busy.
constexpr milliseconds patience_with_strangers(2000);

bool is_worth_retrying(const Reply& reply) {
  if (reply.wants_retry || !reply.fault.empty()) return true;
  return reply.status == 408 || reply.status == 429 || (reply.status >= 500 && reply.status != 501);
}

milliseconds requested_pause(const Reply& reply) {
  std::optional<std::uint64_t> seconds = parse_count(reply.header("retry-after"));
  // The hub's form is `"api";r=0;t=55`.
  const std::string limit = reply.header("ratelimit");
  if (const std::size_t at = limit.find(";t="); !seconds && reply.status == 429 && at != std::string::npos)
    seconds = parse_count(limit.substr(at + 3, limit.find_first_not_of("0123456789", at + 3) - at - 3));
  return std::chrono::seconds(std::min<std::uint64_t>(seconds.value_or(0), UINT32_MAX));
}

milliseconds jittered(milliseconds pause) {
  thread_local std::minstd_rand random(std::random_device{}());
  return milliseconds(std::uniform_int_distribution(pause.count() / 2, pause.count())(random));
}

std::string server_reason(const Reply& reply) {
  if (std::string message = reply.header("x-error-message"); !message.empty()) return message;
  // The other elements of an S3 error repeat the request, with its credentials.
  if (const std::string code = xml_text(reply.body, "Code"); !code.empty()) {
    const std::string message = xml_text(reply.body, "Message");
    return message.empty() ? code : code + ": " + message;
  }
  const std::string_view body = trimmed(reply.body);
  if (body.starts_with('<')) return xml_text(body, "title");
  if (!body.starts_with('{')) return std::string(body.substr(0, body.find('\n')));
  JsonFields fields = json_fields(body);
  return fields[fields.contains("error") ? "error" : "message"];
}

std::string scrubbed(std::string_view words, const Reply& reply) {
  constexpr std::size_t most_characters = 300;
  std::string clean = without_url_secrets(words);
  for (const std::string& secret : reply.secrets) {
    for (std::size_t at = 0; !secret.empty() && (at = clean.find(secret, at)) != std::string::npos; at += 3)
      clean.replace(at, secret.size(), "***");
  }
  return printable(clean, most_characters);
}

}  // namespace

std::string describe(const Reply& reply) {
  if (!reply.fault.empty()) return text("the request to {} failed: {}", reply.url.host, scrubbed(reply.fault, reply));
  const std::string reason = scrubbed(server_reason(reply), reply);
  return text("{} answered {}{}{}", reply.url.host, reply.status, reason.empty() ? "" : " ", reason);
}

Error refusal_error(const Reply& reply, std::string_view advice) {
  const std::string detail = advice.empty() ? describe(reply) : text("{} ({})", describe(reply), advice);
  if (reply.status == 404 || reply.status == 410) return {ErrorCode::not_found, detail, ENOENT};
  return {ErrorCode::io, detail, reply.status == 401 || reply.status == 403 ? EACCES : network_error_number};
}

Reply Session::insist(const std::function<Reply()>& attempt, const std::atomic<bool>* is_cancelled) const {
  const auto require_wanted = [&] {
    if (is_cancelled != nullptr && *is_cancelled) throw Error(ErrorCode::io, "it was cancelled", ECANCELED);
    const std::lock_guard lock(mutex_);
    if (given_up_ && Clock::now() < rests_until_) throw Error(*given_up_);
  };
  Clock::time_point start = Clock::now();
  milliseconds pause = first_pause;
  for (int tries = 1;; ++tries) {
    require_wanted();
    Reply reply = attempt();
    if (reply.status != 0) has_heard_ = true;
    if (!is_worth_retrying(reply)) return reply;
    require_wanted();
    if (reply.is_fault_lasting) throw Error(ErrorCode::io, describe(reply), network_error_number);
    if (reply.made_progress) {
      start = Clock::now();
      pause = first_pause;
      tries = 0;
      continue;
    }
    // One long try, such as a stalled one or a large upload, must not be the only one.
    constexpr int fewest_tries = 2;
    const milliseconds patience =
        has_heard_ ? settings_.patience : std::min(settings_.patience, patience_with_strangers);
    const Clock::time_point next = Clock::now() + std::max(jittered(pause), requested_pause(reply));
    if (requested_pause(reply) > patience || (tries >= fewest_tries && next > start + patience))
      give_up(reply, tries, Clock::now() - start);
    for (; Clock::now() < next; require_wanted())
      std::this_thread::sleep_until(std::min(next, Clock::now() + first_pause));
    pause = std::min(2 * pause, longest_pause);
  }
}

void Session::give_up(const Reply& reply, int tries, Clock::duration spent) const {
  const auto asked = std::chrono::duration_cast<std::chrono::seconds>(requested_pause(reply)).count();
  const std::string detail = text(
      "{}{}; gave up after {} in {:.1f} s", describe(reply), asked != 0 ? text(", and asks to wait {} s", asked) : "",
      count_text(static_cast<std::uint64_t>(tries), "attempt"), std::chrono::duration<double>(spent).count());
  const std::lock_guard lock(mutex_);
  given_up_.emplace(ErrorCode::io, detail, network_error_number);
  rests_until_ = Clock::now() + std::max<milliseconds>(settings_.patience / 6, std::chrono::seconds(1));
  throw Error(*given_up_);
}

}  // namespace tensorctl::http
