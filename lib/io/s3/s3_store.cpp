// Addresses and signs requests, finds the bucket's region, and lists by prefixes.
#include "io/s3/s3_store.h"

#include <algorithm>
#include <ctime>

#include "core/ascii.h"
#include "core/fail.h"
#include "io/http/documents.h"
#include "io/read_hints.h"
#include "io/s3/s3_transaction.h"

namespace tensorctl::s3 {
namespace {

std::string error_code_of(const http::Reply& reply) { return http::xml_text(reply.body, "Code"); }

/// With encoding-type=url, AWS spells a space as "+".
std::string listed_name(std::string_view element, std::string_view tag, bool is_encoded) {
  std::string name = http::xml_text(element, tag);
  if (!is_encoded) return name;
  std::replace(name.begin(), name.end(), '+', ' ');
  return http::percent_decoded(name);
}

bool fits_in_host_name(std::string_view bucket) { return is_region_name(bucket); }

}  // namespace

Location locate_in_bucket(std::string_view url) {
  const std::size_t start = url.find("://") + 3;
  const std::string bucket(url.substr(start, url.find('/', start) - start));
  // The URL is not repeated, since what is wrong with it may be that it has a secret in it.
  if (bucket.empty() || bucket.front() == '.' || http::percent_encoded(bucket) != bucket)
    fail(ErrorCode::invalid_argument, "the URL has no valid bucket name; its form is s3://bucket/key");
  std::string_view key = url.substr(start + bucket.size());
  key.remove_prefix(std::min(key.size(), key.find_first_not_of('/')));
  const AwsSettings aws(http::Environment::of_process());
  return std::make_shared<S3Store>(lower_case(url.substr(0, start - 3)), bucket, aws)->at(key);
}

S3Store::S3Store(const std::string& scheme, const std::string& bucket, const AwsSettings& aws)
    : RemoteStore(text("{}://{}/", scheme, bucket), aws.http_settings()),
      bucket_(bucket),
      endpoint_(aws.find_endpoint("s3")),
      credentials_(CredentialSource::shared_for(aws)),
      region_(aws.region()) {
  constexpr std::string_view google = "storage.googleapis.com";
  if (scheme == "gs" && !endpoint_) endpoint_ = http::Url{.scheme = "https", .host = std::string(google)};
  const bool is_google = scheme == "gs" || (endpoint_ && endpoint_->host == google);
  if (region_.empty()) region_ = "us-east-1";
  const std::string style = aws.value_in(aws.profile, "s3.addressing_style");
  has_bucket_in_host_ = fits_in_host_name(bucket) && (endpoint_ ? style == "virtual" : style != "path");
  takes_crc_ = !is_google && lower_case(aws.setting("AWS_REQUEST_CHECKSUM_CALCULATION",
                                                    "request_checksum_calculation")) != "when_required";
}

std::string S3Store::region() const {
  const std::lock_guard lock(region_mutex_);
  return region_;
}

http::Url S3Store::url_of(const std::string& name, const std::string& region) const {
  http::Url url = endpoint_ ? *endpoint_ : aws_endpoint("s3", region);
  if (has_bucket_in_host_) {
    url.host.insert(0, bucket_ + ".");
  } else {
    url.path += "/" + bucket_;
  }
  if (has_bucket_in_host_ || !name.empty()) url.path += "/" + http::percent_encoded(name, "/");
  return url;
}

bool S3Store::learns_region_from(const http::Reply& reply, const std::string& tried) const {
  if (reply.status != 301 && reply.status != 307 && reply.status != 400) return false;
  std::string right = reply.header("x-amz-bucket-region");
  if (right.empty()) right = http::xml_text(reply.body, "Region");
  if (!is_region_name(right) || right == tried) return false;
  const std::lock_guard lock(region_mutex_);
  region_ = right;
  return true;
}

http::Reply S3Store::try_once(const std::string& name, const Query& query, const http::Request& request) const {
  constexpr int most_corrections = 3;
  for (int corrections = 0;; ++corrections) {
    const Credentials credentials = credentials_->current();
    const std::string tried = region();
    http::Request addressed = request;
    addressed.url = url_of(name, tried);
    addressed.url.query = encode_query(query);
    sign(addressed, credentials, {"s3", tried, std::time(nullptr)});
    http::Reply reply = http::exchange(addressed, session().settings());
    const std::string code = error_code_of(reply);
    if (corrections < most_corrections) {
      if (learns_region_from(reply, tried)) continue;
      const bool has_expired = code == "ExpiredToken" || code == "InvalidToken" || code == "TokenRefreshRequired" ||
                               code == "InvalidAccessKeyId" || code == "InvalidTokenId";
      if (has_expired && credentials_->replace(credentials)) continue;
    }
    // A gateway sends downloads elsewhere, by a URL that is signed already.
    if (reply.is_redirect() && request.method == "GET") {
      http::Request onward = request;
      onward.url = http::redirect_target(reply);
      return http::exchange_following(std::move(onward), session().settings());
    }
    // An operation that takes long answers 200 first, and may still fail.
    if (reply.is_success() && !code.empty() && reply.body.find("<Error") != std::string::npos) {
      const bool is_passing = code == "InternalError" || code == "SlowDown" || code == "ServiceUnavailable";
      reply.status = is_passing ? 500 : 400;
      if (code == "PreconditionFailed") reply.status = 412;
    }
    reply.wants_retry = code == "RequestTimeout" || code == "BadDigest" || code == "IncompleteBody" ||
                        code == "XAmzContentChecksumMismatch";
    return reply;
  }
}

http::Reply S3Store::get(const std::string& name, http::Request request) const { return try_once(name, {}, request); }

http::Reply S3Store::call(const std::string& name, const Query& query, const http::Request& request) const {
  return session().insist([&] { return try_once(name, query, request); }, request.is_cancelled);
}

http::Reply S3Store::require(const std::string& name, const Query& query, const http::Request& request) const {
  return in_file(prefix() + name, [&] {
    http::Reply reply = call(name, query, request);
    if (!reply.is_success()) throw refusal(reply);
    return reply;
  });
}

Error S3Store::refusal(const http::Reply& reply) const {
  const bool lacks_credentials = (reply.status == 401 || reply.status == 403) && credentials_->current().key_id.empty();
  return http::refusal_error(
      reply, lacks_credentials
                 ? "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
                 : "");
}

void S3Store::read_listing(const std::string& folder, const std::function<bool(remote::Listing)>& take) const {
  const std::string start = folder.empty() ? "" : folder + "/";
  Query query{{"list-type", "2"}, {"delimiter", "/"}, {"encoding-type", "url"}, {"prefix", start}};
  constexpr int most_pages = 100'000;
  for (int pages = 0; pages < most_pages; ++pages) {
    const http::Reply reply = call("", query, {});
    if (!reply.is_success()) throw refusal(reply);
    if (reply.body.find("</ListBucketResult>") == std::string::npos)
      throw Error(ErrorCode::io, reply.url.host + " did not answer with a list of objects", network_error_number);
    const bool is_encoded = http::xml_text(reply.body, "EncodingType") == "url";
    remote::Listing page;
    for (const std::string_view object : http::xml_elements(reply.body, "Contents")) {
      const std::string name = listed_name(object, "Key", is_encoded);
      const std::optional<std::uint64_t> byte_size = http::parse_count(http::xml_text(object, "Size"));
      std::string etag = http::xml_text(object, "ETag");
      if (!etag.empty() && !etag.ends_with('"')) etag = text("\"{}\"", etag);
      if (!name.starts_with(start) || !byte_size) continue;
      page[name.substr(start.size())] = {.kind = FileKind::file,
                                         .byte_size = *byte_size,
                                         .etag = std::move(etag),
                                         .seconds_written = http::parse_time(http::xml_text(object, "LastModified"))};
    }
    for (const std::string_view common : http::xml_elements(reply.body, "CommonPrefixes")) {
      const std::string name = listed_name(common, "Prefix", is_encoded);
      if (name.starts_with(start) && name.size() > start.size())
        page.emplace(name.substr(start.size(), name.size() - start.size() - 1),
                     remote::Entry{.kind = FileKind::folder});
    }
    if (!take(std::move(page)) || http::xml_text(reply.body, "IsTruncated") != "true") return;
    const std::string next = http::xml_text(reply.body, "NextContinuationToken");
    if (next.empty() || std::exchange(query["continuation-token"], next) == next) break;
  }
  throw Error(ErrorCode::io, "the listing of the bucket has no end", network_error_number);
}

std::unique_ptr<Transaction> S3Store::begin(const TransactionOptions& options) const {
  return std::make_unique<S3Transaction>(std::static_pointer_cast<const S3Store>(shared_from_this()), options);
}

void S3Store::erase(const std::string& name) const {
  // The empty name would be the bucket itself.
  if (name.empty()) return;
  in_file(prefix() + name, [&] {
    const http::Reply reply = call(name, {}, {.method = "DELETE"});
    forget_everything();
    if (!reply.is_success() && reply.status != 404) throw refusal(reply);
  });
}

void S3Store::tidy_up(const std::string& name, const Query& query) const {
  constexpr int most_tries = 3;
  const http::Request request{.method = "DELETE", .longest_stall = std::chrono::seconds(2)};
  for (int tries = 0; tries < most_tries; ++tries) {
    const http::Reply reply = try_once(name, query, request);
    if (reply.fault.empty() && reply.status < 500) break;
  }
  forget_everything();
}

FileKind S3Store::kind_now(const std::string& name) const {
  const http::Reply reply = in_file(prefix() + name, [&] { return call(name, {}, {.method = "HEAD"}); });
  if (reply.is_success()) return FileKind::file;
  return reply.status == 404 ? FileKind::missing : FileKind::unknown;
}

void S3Store::require_bucket() const {
  in_file(prefix(), [&] {
    // Any other refusal may only mean that these credentials can write, and not list.
    const http::Reply reply = call("", {{"list-type", "2"}, {"max-keys", "1"}}, {});
    if (reply.status == 404) throw refusal(reply);
  });
}

void S3Store::remove(const Key& key) const {
  try {
    erase(name_of(key));
  } catch (const Error&) {
    // It only takes up room.
  }
}

void S3Store::abort_uploads(const Key& folder, const std::function<bool(const Key&)>& is_chosen) const {
  const std::string start = name_of(folder).empty() ? "" : name_of(folder) + "/";
  // One page has a thousand. Any more wait for the next call, and so does all if listing them is not allowed.
  const http::Reply reply = call("", {{"uploads", ""}, {"prefix", start}}, {});
  if (!reply.is_success()) return;
  for (const std::string_view upload : http::xml_elements(reply.body, "Upload")) {
    const std::string name = http::xml_text(upload, "Key");
    const std::string id = http::xml_text(upload, "UploadId");
    if (!id.empty() && name.starts_with(start) && is_chosen(name.substr(start.size())))
      tidy_up(name, {{"uploadId", id}});
  }
}

void S3Store::rename(const Key& from, const Key& to) const {
  const std::string source = http::percent_encoded(bucket_ + "/" + name_of(from), "/");
  require(name_of(to), {}, {.method = "PUT", .headers = {{"x-amz-copy-source", source}}});
  erase(name_of(from));
}

}  // namespace tensorctl::s3
