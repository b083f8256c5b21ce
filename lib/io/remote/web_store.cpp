// Keeps a URL's query and password to itself, and remembers where redirects led.
#include "io/remote/web_store.h"

#include "core/fail.h"
#include "io/http/digests.h"
#include "io/remote/remote_store.h"
#include "io/transaction.h"

namespace tensorctl::remote {
namespace {

class WebStore final : public RemoteStore {
 public:
  explicit WebStore(const http::Url& url)
      : RemoteStore(url.origin() + "/", http::Settings(http::Environment::of_process())),
        given_(url),
        given_name_(name_of(http::percent_decoded(url.path))) {}

  [[nodiscard]] http::Reply get(const std::string& name, http::Request request) const override {
    if (const std::optional<http::Url> target = find_target(name)) {
      http::Reply reply = send(request, *target);
      // A signed target expires, and the first URL then gives a new one.
      if (reply.status / 100 != 4) return reply;
    }
    const http::Url first = url_of(name);
    http::Reply reply = send(std::move(request), first);
    const std::lock_guard lock(mutex_);
    if (reply.is_success() && reply.url.whole() != first.whole()) targets_[name] = reply.url;
    return reply;
  }

 private:
  /// The query was signed for one file, and might make a server give that file under any name.
  [[nodiscard]] http::Url url_of(const std::string& name) const {
    if (name == given_name_) return given_;
    return {.scheme = given_.scheme, .host = given_.host, .path = "/" + http::percent_encoded(name, "/")};
  }

  [[nodiscard]] std::optional<http::Url> find_target(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    const auto found = targets_.find(name);
    return found == targets_.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] http::Reply send(http::Request request, const http::Url& url) const {
    request.url = url;
    if (!given_.user.empty() && url.origin() == given_.origin()) {
      const std::string user = given_.user.find(':') == std::string::npos ? given_.user + ":" : given_.user;
      request.headers["authorization"] = "Basic " + http::base64(http::percent_decoded(user));
    }
    return http::exchange_following(std::move(request), session().settings());
  }

  void read_listing(const std::string& /*folder*/, const std::function<bool(Listing)>& /*take*/) const override {
    fail(ErrorCode::unsupported,
         "a web server cannot list a folder; name the file in it, such as model.safetensors or its index");
  }

  [[nodiscard]] bool can_list() const override { return false; }
  [[nodiscard]] std::string identity() const override { return prefix() + given_.query; }

  [[nodiscard]] std::unique_ptr<Transaction> begin(const TransactionOptions& /*options*/) const override {
    fail(ErrorCode::unsupported, "cannot write to a web server; outputs go to a disk, s3:// or gs://");
  }

  http::Url given_;
  std::string given_name_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, http::Url> targets_;
};

}  // namespace

Location locate_on_web(std::string_view url) {
  const std::optional<http::Url> parts = http::parse_url(url);
  if (!parts) fail(ErrorCode::invalid_argument, "the URL has no valid host name");
  const std::string path = http::percent_decoded(parts->path);
  return std::make_shared<WebStore>(*parts)->at(path.substr(std::min(path.size(), path.find_first_not_of('/'))));
}

}  // namespace tensorctl::remote
