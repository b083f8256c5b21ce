// Cuts a stream into parts, each with a checksum, and completes the upload at most once.
#include "io/s3/upload.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/checked.h"
#include "core/storages.h"
#include "io/http/digests.h"
#include "io/http/documents.h"
#include "io/http/per_process.h"
#include "io/read_hints.h"
#include "io/transaction.h"

namespace tensorctl::s3 {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;
constexpr std::uint64_t least_part_bytes = 8 * mebibyte;
constexpr std::uint64_t most_part_bytes = 5120 * mebibyte;
constexpr std::uint64_t most_parts = 10'000;
/// The largest object that most stores take, with a margin.
constexpr double planned_object_bytes = 6e12;
constexpr std::uint64_t sending_budget_bytes = 160 * mebibyte;
constexpr std::uint64_t least_copied_part_bytes = 64 * mebibyte;

constexpr const char* mark_header = "x-amz-meta-tensorctl-write";
constexpr const char* crc_header = "x-amz-checksum-crc32";

}  // namespace

std::uint64_t next_part_bytes(std::uint64_t parts, std::uint64_t sent_bytes, std::uint64_t expected_bytes) {
  // Half of the parts are left for an expectation that was too low.
  std::uint64_t byte_size = std::max(least_part_bytes, expected_bytes / (most_parts / 2));
  if (sent_bytes > expected_bytes + expected_bytes / 16 && parts < most_parts) {
    // The steady rate of growth at which the remaining parts would just reach the largest object.
    const auto sent = static_cast<double>(sent_bytes);
    const double rate = std::max(std::log(planned_object_bytes / sent), 1.0) / static_cast<double>(most_parts - parts);
    byte_size = std::max(byte_size, static_cast<std::uint64_t>(sent * rate));
  }
  return std::min(most_part_bytes, byte_size + gap_to_multiple(byte_size, mebibyte));
}

void PartSender::require_sound() const {
  if (failure_) std::rethrow_exception(failure_);
  if (is_cancelled_) throw Error(ErrorCode::io, "the upload was cancelled", ECANCELED);
}

std::shared_ptr<Buffer> PartSender::take_buffer(std::uint64_t byte_size) {
  std::unique_lock lock(mutex_);
  has_changed_.wait(lock, [&] { return running_ <= 1 || running_bytes_ + byte_size <= sending_budget_bytes; });
  require_sound();
  std::shared_ptr<Buffer> buffer = spare_.empty() ? std::make_shared<Buffer>() : spare_.back();
  if (!spare_.empty()) spare_.pop_back();
  if (byte_size > buffer->capacity()) spare_.clear();
  buffer->resize_in_pages(byte_size);
  return buffer;
}

void PartSender::start(std::shared_ptr<Buffer> buffer, std::function<void()> send) {
  const std::uint64_t byte_size = buffer ? buffer->bytes().size() : 0;
  {
    std::unique_lock lock(mutex_);
    has_changed_.wait(lock, [&] { return running_ < connections_; });
    require_sound();
    ++running_;
    running_bytes_ += byte_size;
  }
  const auto job = [this, byte_size, buffer = std::move(buffer), send = std::move(send)] {
    std::exception_ptr failure;
    try {
      send();
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (failure && !failure_) failure_ = failure;
    if (failure) is_cancelled_ = true;
    if (buffer) spare_.push_back(buffer);
    --running_;
    running_bytes_ -= byte_size;
    has_changed_.notify_all();
  };
  if (!http::run_in_background(job)) job();
}

void PartSender::finish() {
  std::unique_lock lock(mutex_);
  has_changed_.wait(lock, [&] { return running_ == 0; });
  spare_.clear();
  require_sound();
}

void PartSender::cancel() {
  std::unique_lock lock(mutex_);
  is_cancelled_ = true;
  has_changed_.wait(lock, [&] { return running_ == 0; });
}

Upload::Upload(std::shared_ptr<const S3Store> store, std::string name, PartSender& sender, std::recursive_mutex& guard)
    : store_(std::move(store)),
      name_(std::move(name)),
      sender_(sender),
      guard_(guard),
      mark_(http::random_name()),
      has_crc_(store_->takes_crc()) {}

void Upload::reserve(std::uint64_t byte_size) {
  if (!parts_.empty()) return;
  expected_bytes_ = filled_bytes_ + byte_size;
  const std::uint64_t part_bytes = next_part_bytes(0, 0, expected_bytes_);
  if (!buffer_ || part_bytes <= buffer_->bytes().size()) return;
  const std::shared_ptr<Buffer> header = std::exchange(buffer_, sender_.take_buffer(part_bytes));
  std::memcpy(buffer_->bytes().data(), header->bytes().data(), filled_bytes_);
}

void Upload::write(Bytes bytes) {
  while (!bytes.empty()) {
    if (buffer_ && filled_bytes_ == buffer_->bytes().size()) send_part();
    if (!buffer_) buffer_ = sender_.take_buffer(next_part_bytes(parts_.size(), sent_bytes_, expected_bytes_));
    const std::size_t count = std::min<std::uint64_t>(bytes.size(), buffer_->bytes().size() - filled_bytes_);
    std::memcpy(buffer_->bytes().data() + filled_bytes_, bytes.data(), count);
    filled_bytes_ += count;
    bytes = bytes.subspan(count);
  }
}

void Upload::end(std::uint64_t most_kept_bytes) {
  if (!parts_.empty() || filled_bytes_ > most_kept_bytes) return send_part();
  kept_ = storage_of(buffer_ ? std::string(as_text(buffer_->bytes().first(filled_bytes_))) : "");
  buffer_ = nullptr;
}

http::Headers Upload::checksum_header(Bytes bytes) const {
  if (has_crc_) return {{crc_header, http::base64(http::crc32_bytes(bytes))}};
  return {{"content-md5", http::base64(http::md5(bytes))}};
}

void Upload::begin_multipart() {
  const std::lock_guard lock(guard_);
  http::Request request{.method = "POST", .headers = {{mark_header, mark_}}};
  if (has_crc_) request.headers["x-amz-checksum-algorithm"] = "CRC32";
  upload_id_ = http::xml_text(store_->require(name_, {{"uploads", ""}}, request).body, "UploadId");
  if (upload_id_.empty()) in_file(store_->prefix() + name_, [] { fail(ErrorCode::io, "the server began no upload"); });
}

void Upload::send_part() {
  if (parts_.empty()) begin_multipart();
  if (parts_.size() == most_parts)
    in_file(store_->prefix() + name_, [] { fail(ErrorCode::limit, "it is too large for one object; write shards"); });
  const Bytes bytes = buffer_->bytes().first(std::exchange(filled_bytes_, 0));
  sent_bytes_ += bytes.size();
  const std::shared_ptr<Part> part = parts_.emplace_back(std::make_shared<Part>());
  const Query query{{"partNumber", std::to_string(parts_.size())}, {"uploadId", upload_id_}};
  sender_.start(std::exchange(buffer_, nullptr), [this, bytes, part, query] {
    const http::Request request{
        .method = "PUT", .headers = checksum_header(bytes), .body = bytes, .is_cancelled = &sender_.is_cancelled()};
    part->etag = store_->require(name_, query, request).header("etag");
    if (has_crc_) part->crc = request.headers.at(crc_header);
  });
}

void Upload::copy_from(const std::string& source, std::uint64_t byte_size) {
  // No byte passes through us, and stores differ in whether they report the checksum of a copied part.
  has_crc_ = false;
  begin_multipart();
  const std::uint64_t step = std::max(least_copied_part_bytes, next_part_bytes(0, 0, byte_size));
  for (std::uint64_t offset = 0; offset < byte_size; offset += step) {
    const std::shared_ptr<Part> part = parts_.emplace_back(std::make_shared<Part>());
    const Query query{{"partNumber", std::to_string(parts_.size())}, {"uploadId", upload_id_}};
    http::Request request{
        .method = "PUT",
        .headers = {{"x-amz-copy-source", http::percent_encoded(store_->bucket() + "/" + source, "/")}},
        .is_cancelled = &sender_.is_cancelled(),
        .longest_stall = store_->session().settings().patience};
    if (byte_size > step)
      request.headers["x-amz-copy-source-range"] = text("bytes={}-{}", offset, std::min(byte_size, offset + step) - 1);
    sender_.start(nullptr, [this, part, query, request] {
      part->etag = http::xml_text(store_->require(name_, query, request).body, "ETag");
    });
  }
}

std::string Upload::list_of_parts() const {
  std::string xml = "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">";
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    const Part& part = *parts_[index];
    xml += text("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag>{}</Part>", index + 1, http::xml_escaped(part.etag),
                part.crc.empty() ? "" : text("<ChecksumCRC32>{}</ChecksumCRC32>", part.crc));
  }
  return xml + "</CompleteMultipartUpload>";
}

http::Reply Upload::send_last_request(bool may_replace) const {
  const std::string body = kept_ ? read_string(*kept_, 0, kept_->size()) : list_of_parts();
  http::Request request{
      .method = kept_ ? "PUT" : "POST",
      .headers = kept_ ? checksum_header(as_bytes(body)) : http::Headers{{"content-type", "application/xml"}},
      .body = as_bytes(body)};
  if (!may_replace) request.headers["if-none-match"] = "*";
  if (kept_) {
    request.headers[mark_header] = mark_;
    return store_->call(name_, {}, request);
  }
  request.longest_stall = store_->session().settings().patience;
  return store_->call(name_, {{"uploadId", upload_id_}}, request);
}

bool Upload::is_there() const { return store_->call(name_, {}, {.method = "HEAD"}).header(mark_header) == mark_; }

void Upload::publish(bool may_replace) {
  in_file(store_->prefix() + name_, [&] {
    may_be_published_ = true;
    http::Reply reply = send_last_request(may_replace);
    // A store without conditions has only the look that was taken just before.
    if (reply.status == 501 && !may_replace) reply = send_last_request(true);
    const bool is_confirmed =
        reply.is_success() && (kept_ || reply.body.find("CompleteMultipartUploadResult") != std::string::npos);
    // After a lost reply, the second try is refused because of the first.
    if (is_confirmed || is_there()) return upload_id_.clear();
    may_be_published_ = false;
    if (reply.status == 412) fail_exists(store_->at(name_));
    if (reply.is_success()) fail(ErrorCode::io, "the server did not confirm the upload");
    throw store_->refusal(reply);
  });
}

void Upload::abort() noexcept {
  try {
    if (!upload_id_.empty()) store_->tidy_up(name_, {{"uploadId", std::exchange(upload_id_, {})}});
  } catch (const std::exception&) {
    // The failure that led here is the one to report.
  }
}

}  // namespace tensorctl::s3
