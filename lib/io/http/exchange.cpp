// The only code that knows libcurl. Linking it would add 6 ms to every start, so it is loaded for the first request.
// Only the portable build links a small static one.
#include "io/http/exchange.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "core/ascii.h"
#include "core/checked.h"
#include "core/fail.h"
#include "io/http/per_process.h"
#include "io/read_hints.h"
#include "tensorctl/version.h"

namespace tensorctl::http {
namespace {

constexpr std::size_t most_body_bytes = 64 << 20;
constexpr std::size_t most_error_body_bytes = 64 << 10;
constexpr std::size_t most_header_bytes = 1 << 20;
constexpr long transfer_buffer_bytes = 512 << 10;
constexpr int most_redirects = 10;

#ifdef TENSORCTL_LINKS_CURL
#define TENSORCTL_CURL_FUNCTION(name) (&(name))
#else
#define TENSORCTL_CURL_FUNCTION(name) reinterpret_cast<decltype(&(name))>(curl_symbol(#name))

void* load_curl() {
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.4.dylib"}) {
    if (void* library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  fail(ErrorCode::unsupported, "URLs need libcurl, which is not installed (the package is libcurl4 or libcurl)");
}

void* curl_symbol(const char* name) {
  static void* const library = load_curl();
  void* address = ::dlsym(library, name);
  if (address == nullptr) fail(ErrorCode::unsupported, "this libcurl is too old: it lacks {}", name);
  return address;
}
#endif

struct Curl {
  Curl() {
    if (global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) fail(ErrorCode::unsupported, "libcurl did not start");
  }

  decltype(&curl_global_init) global_init = TENSORCTL_CURL_FUNCTION(curl_global_init);
  decltype(&curl_easy_init) easy_init = TENSORCTL_CURL_FUNCTION(curl_easy_init);
  decltype(&curl_easy_reset) easy_reset = TENSORCTL_CURL_FUNCTION(curl_easy_reset);
  decltype(&curl_easy_setopt) set = TENSORCTL_CURL_FUNCTION(curl_easy_setopt);
  decltype(&curl_easy_strerror) describe = TENSORCTL_CURL_FUNCTION(curl_easy_strerror);
  decltype(&curl_multi_init) multi_init = TENSORCTL_CURL_FUNCTION(curl_multi_init);
  decltype(&curl_multi_add_handle) add = TENSORCTL_CURL_FUNCTION(curl_multi_add_handle);
  decltype(&curl_multi_remove_handle) remove = TENSORCTL_CURL_FUNCTION(curl_multi_remove_handle);
  decltype(&curl_multi_perform) perform = TENSORCTL_CURL_FUNCTION(curl_multi_perform);
  decltype(&curl_multi_poll) poll = TENSORCTL_CURL_FUNCTION(curl_multi_poll);
  decltype(&curl_multi_info_read) read_result = TENSORCTL_CURL_FUNCTION(curl_multi_info_read);
  decltype(&curl_slist_append) append = TENSORCTL_CURL_FUNCTION(curl_slist_append);
  decltype(&curl_slist_free_all) free_list = TENSORCTL_CURL_FUNCTION(curl_slist_free_all);
};

const Curl& curl() {
  static const Curl functions;
  return functions;
}

/// The multi handle owns the open connections and the parsed certificates.
struct Handles {
  CURLM* multi = nullptr;
  CURL* easy = nullptr;
};

struct IdleHandles {
  std::mutex mutex;
  std::vector<Handles> all;
};

bool is_lasting(CURLcode code) {
  return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE || code == CURLE_URL_MALFORMAT ||
         code == CURLE_UNSUPPORTED_PROTOCOL;
}

std::vector<std::string> secrets_of(const Request& request) {
  std::vector<std::string> secrets;
  for (const char* name : {"authorization", "x-amz-security-token", "x-amz-sso_bearer_token"}) {
    if (const auto found = request.headers.find(name); found != request.headers.end())
      secrets.push_back(found->second.substr(found->second.rfind(' ') + 1));
  }
  constexpr std::size_t shortest_secret = 8;
  // An S3 request has its signature in a header, and its query holds only names.
  std::string_view query = request.headers.contains("x-amz-date") ? std::string_view() : request.url.query;
  while (!query.empty()) {
    const std::string_view pair = query.substr(0, query.find('&'));
    query.remove_prefix(std::min(query.size(), pair.size() + 1));
    const std::string_view value = pair.substr(pair.find('=') + 1);
    if (value.size() >= shortest_secret) secrets.insert(secrets.end(), {std::string(value), percent_decoded(value)});
  }
  return secrets;
}

class Transfer {
 public:
  Transfer(const Request& request, const Settings& settings)
      : request_(request), settings_(settings), reply_{.url = request.url, .secrets = secrets_of(request)} {
    const std::lock_guard lock(idle_.mutex);
    if (idle_.all.empty()) {
      handles_ = {curl_.multi_init(), curl_.easy_init()};
      if (handles_.multi == nullptr || handles_.easy == nullptr) throw std::bad_alloc();
    } else {
      handles_ = idle_.all.back();
      idle_.all.pop_back();
    }
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  ~Transfer() {
    curl_.remove(handles_.multi, handles_.easy);
    curl_.easy_reset(handles_.easy);
    curl_.free_list(header_lines_);
    const std::lock_guard lock(idle_.mutex);
    idle_.all.push_back(handles_);
  }

  Reply run() {
    set_up();
    drive();
    if (thrown_) std::rethrow_exception(thrown_);
    return std::move(reply_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_.set(handles_.easy, option, value);
  }

  void set_up() {
    set(CURLOPT_URL, request_.url.whole().c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    // Each transfer has a connection to itself, so HTTP/2 would add only its flow control.
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_USERAGENT, text("tensorctl/{}", version()).c_str());
    set(CURLOPT_BUFFERSIZE, transfer_buffer_bytes);
    set(CURLOPT_UPLOAD_BUFFERSIZE, transfer_buffer_bytes);
    set(CURLOPT_ERRORBUFFER, error_text_.data());
    if (request_.avoids_proxy) set(CURLOPT_PROXY, "");
    if (!settings_.certificates_file.empty()) {
      set(CURLOPT_CAINFO, settings_.certificates_file.c_str());
      set(CURLOPT_PROXY_CAINFO, settings_.certificates_file.c_str());
    }
    // With a folder, even the default one, libcurl parses the file anew for each connection.
    if (!settings_.certificates_file.empty() || !settings_.certificates_folder.empty())
      set(CURLOPT_CAPATH, settings_.certificates_folder.empty() ? nullptr : settings_.certificates_folder.c_str());
    set(CURLOPT_HEADERFUNCTION, &Transfer::call<&Transfer::take_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &Transfer::call<&Transfer::take_body>);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::note_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    if (request_.method == "PUT" || request_.method == "POST") {
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
      set(CURLOPT_POSTFIELDS, request_.body.empty() ? "" : as_text(request_.body).data());
      if (!request_.headers.contains("content-type")) add_header_line("content-type: application/octet-stream");
    }
    set(CURLOPT_NOBODY, request_.method == "HEAD" ? 1L : 0L);
    set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    add_header_line("expect:");
    add_header_line("accept-encoding: identity");
    for (const auto& [name, value] : request_.headers) {
      if (value.find_first_of("\r\n") != std::string::npos)
        fail(ErrorCode::invalid_argument, "the value for the header {} has a line break", name);
      add_header_line(text("{}: {}", name, value));
    }
    set(CURLOPT_HTTPHEADER, header_lines_);
  }

  void add_header_line(const std::string& line) {
    curl_slist* longer = curl_.append(header_lines_, line.c_str());
    if (longer == nullptr) throw std::bad_alloc();
    header_lines_ = longer;
  }

  void drive() {
    constexpr int poll_milliseconds = 50;
    const auto longest_stall = request_.longest_stall.count() != 0 ? request_.longest_stall : settings_.patience / 3;
    curl_.add(handles_.multi, handles_.easy);
    for (int running = 1; curl_.perform(handles_.multi, &running) == CURLM_OK && running != 0;) {
      if (request_.is_cancelled != nullptr && *request_.is_cancelled && !request_.is_always_awaited)
        return stop_for_good("it was cancelled");
      if (Clock::now() - last_motion_ > longest_stall) {
        reply_.fault = text("nothing came for {:.3g} s", std::chrono::duration<double>(longest_stall).count());
        return;
      }
      curl_.poll(handles_.multi, nullptr, 0, poll_milliseconds, nullptr);
    }
    int left = 0;
    const CURLMsg* result = curl_.read_result(handles_.multi, &left);
    const CURLcode code = result != nullptr ? result->data.result : CURLE_FAILED_INIT;
    if (code == CURLE_OK || has_enough_ || !reply_.fault.empty()) return;
    reply_.fault = error_text_.front() != '\0' ? error_text_.data() : curl_.describe(code);
    reply_.is_fault_lasting = is_lasting(code);
    if (code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE) return;
    reply_.fault += settings_.certificates_file.empty() && settings_.certificates_folder.empty()
                        ? " (this system has no CA certificates: install ca-certificates, or set SSL_CERT_FILE)"
                        : " (SSL_CERT_FILE names the authorities to trust)";
  }

  void stop_for_good(std::string why) {
    reply_.fault = std::move(why);
    reply_.is_fault_lasting = true;
  }

  /// No exception may pass through libcurl.
  template <bool (Transfer::*Take)(std::string_view)>
  static std::size_t call(char* data, std::size_t size, std::size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      const bool goes_on = (transfer.*Take)({data, size * count});
      transfer.last_motion_ = Clock::now();
      return goes_on ? size * count : 0;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return 0;
    }
  }

  static int note_progress(void* self, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                           curl_off_t sent) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (std::exchange(transfer.sent_bytes_, sent) != sent) transfer.last_motion_ = Clock::now();
    return 0;
  }

  bool take_header(std::string_view line) {
    header_bytes_ += line.size();
    if (header_bytes_ > most_header_bytes) {
      stop_for_good("the reply's headers have no end");
      return false;
    }
    if (line.starts_with("HTTP/")) {
      reply_.status = static_cast<int>(parse_count(line.substr(line.find(' ') + 1, 3)).value_or(0));
      reply_.headers.clear();
      reply_.latency = Clock::now() - start_;
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      reply_.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
    return true;
  }

  bool take_body(std::string_view piece) {
    if (reply_.status / 100 != 2) {
      reply_.body += piece;
      has_enough_ = reply_.body.size() > most_error_body_bytes;
    } else if (request_.receive) {
      has_enough_ = !request_.receive(reply_, as_bytes(piece));
    } else if (reply_.body.append(piece).size() > most_body_bytes) {
      stop_for_good("the reply is longer than " + size_text(most_body_bytes));
      return false;
    }
    return !has_enough_;
  }

  const Curl& curl_ = curl();
  IdleHandles& idle_ = per_process<IdleHandles>();
  const Request& request_;
  const Settings& settings_;
  Reply reply_;
  Handles handles_;
  curl_slist* header_lines_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_text_{};
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_motion_ = start_;
  curl_off_t sent_bytes_ = 0;
  std::size_t header_bytes_ = 0;
  bool has_enough_ = false;
  std::exception_ptr thrown_;
};

}  // namespace

std::string Reply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

Reply exchange(const Request& request, const Settings& settings) { return Transfer(request, settings).run(); }

Url redirect_target(const Reply& reply) {
  const std::optional<Url> target = resolve_reference(reply.url, reply.header("location"));
  if (target && (target->scheme == "https" || reply.url.scheme == "http")) return *target;
  throw Error(ErrorCode::io,
              text("{} redirects to {}, which is not followed", reply.url.host,
                   target ? "plain http" : "something other than an http or https URL"),
              network_error_number);
}

Reply exchange_following(Request request, const Settings& settings) {
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    Reply reply = exchange(request, settings);
    if (!reply.is_redirect()) return reply;
    request.url = redirect_target(reply);
    if (request.url.origin() == reply.url.origin()) continue;
    std::erase_if(request.headers, [](const auto& header) {
      return header.first == "authorization" || header.first == "host" || header.first.starts_with("x-amz-");
    });
  }
  throw Error(ErrorCode::io, text("{} redirects more than {} times", request.url.host, most_redirects),
              network_error_number);
}

}  // namespace tensorctl::http
