// Holds each reply to the range and the version that were asked for, and goes on where a cut one ended.
#include "io/remote/remote_file.h"

#include <cstring>

#include "core/ascii.h"
#include "core/checked.h"
#include "core/storages.h"
#include "io/read_hints.h"
#include "pipeline/scan.h"

namespace tensorctl::remote {
namespace {

// Enough for most indexes.
constexpr std::uint64_t probed_bytes = 128 << 10;

struct ContentRange {
  std::uint64_t first = 0;
  std::uint64_t file_size = 0;
};

/// "bytes 0-99/1234"
std::optional<ContentRange> find_content_range(const http::Reply& reply) {
  const std::string value = reply.header("content-range");
  const std::size_t dash = value.find('-');
  if (reply.status != 206 || !value.starts_with("bytes ") || dash == std::string::npos) return std::nullopt;
  const auto first = http::parse_count(value.substr(6, dash - 6));
  const auto file_size = http::parse_count(value.substr(value.find('/') + 1));
  return first && file_size && *file_size <= INT64_MAX ? std::optional(ContentRange{*first, *file_size}) : std::nullopt;
}

[[noreturn]] void fail_server(const http::Reply& reply, std::string_view what) {
  throw Error(ErrorCode::io, text("{} {}", reply.url.host, what), network_error_number);
}

[[noreturn]] void fail_changed() {
  throw Error(ErrorCode::io, "the file changed on the server while it was being read; try again", network_error_number);
}

void require_identity(const http::Reply& reply) {
  const std::string encoding = lower_case(reply.header("content-encoding"));
  // Some uploaders leave "aws-chunked" on an object, where it no longer means anything.
  if (!encoding.empty() && encoding != "identity" && encoding != "aws-chunked")
    fail_server(reply, text("sends the file encoded as {}, and not as it is", quote(encoding)));
}

bool is_strong(std::string_view etag) { return !etag.empty() && !etag.starts_with("W/"); }

/// The body of a reply: in memory while it is short, and then in a temporary file.
class Download {
 public:
  explicit Download(const http::Settings& settings) : settings_(settings) {}

  [[nodiscard]] std::uint64_t size() const { return size_; }

  void add(Bytes bytes) {
    if (!spool_ && size_ + bytes.size() > probed_bytes) {
      spool_.emplace(settings_.temporary_folder);
      spool_->write(0, as_bytes(start_));
    }
    if (spool_) {
      spool_->write(size_, bytes);
    } else {
      start_ += as_text(bytes);
    }
    size_ += bytes.size();
  }

  StoragePtr finish(const std::string& label) {
    return spool_ ? std::move(*spool_).into_storage(size_, label) : storage_of(std::move(start_));
  }

 private:
  const http::Settings& settings_;
  std::string start_;
  std::optional<Spool> spool_;
  std::uint64_t size_ = 0;
};

Entry download(const RemoteStore& store, const std::string& name, bool asks_for_range) {
  std::optional<Download> body;
  const http::Reply reply = store.session().insist([&] {
    body.emplace(store.session().settings());
    http::Request request{.receive = [&](const http::Reply& so_far, Bytes bytes) {
      require_identity(so_far);
      body->add(bytes);
      return so_far.status == 200 || body->size() <= probed_bytes;
    }};
    if (asks_for_range) request.headers["range"] = text("bytes=0-{}", probed_bytes - 1);
    return store.get(name, std::move(request));
  });
  // An empty file has no first byte.
  if (reply.status == 416) return {.kind = FileKind::file, .head = storage_of("")};
  if (!reply.is_success()) {
    const Error error = store.refusal(reply);
    if (is_network_error(error)) throw Error(error);
    return {.kind = error.code() == ErrorCode::not_found ? FileKind::missing : FileKind::unknown, .problem = error};
  }
  Entry entry{.kind = FileKind::file,
              .byte_size = body->size(),
              .etag = reply.header("etag"),
              .last_modified = reply.header("last-modified"),
              .seconds_written = http::parse_time(reply.header("last-modified")),
              .head = body->finish(store.prefix() + name)};
  if (reply.status == 200) return entry;
  if (!asks_for_range || reply.status != 206)
    fail_server(reply, text("answered {} in place of the file", reply.status));
  const std::optional<ContentRange> range = find_content_range(reply);
  if (!range || range->first != 0 || range->file_size < entry.byte_size) return download(store, name, false);
  const bool can_be_pinned = is_strong(entry.etag) || !entry.last_modified.empty();
  if (range->file_size != entry.byte_size && !can_be_pinned) return download(store, name, false);
  entry.byte_size = range->file_size;
  return entry;
}

}  // namespace

Entry probe_file(const RemoteStore& store, const std::string& name) { return download(store, name, true); }

void read_to_end(const StoragePtr& file, std::uint64_t offset, const std::function<void(Bytes)>& take) {
  const ScanItem item{.first = {slice_storage(file, offset, file->size() - offset)}};
  std::optional<Error> failure;
  try {
    scan({&item, 1}, {.threads = 2}, [&](const Piece& piece) { take(piece.first); });
  } catch (const Error& error) {
    // Without the empty name that the scan gave as the tensor's.
    failure.emplace(error.code(), error.detail(), error.error_number()).add_file(error.file());
  }
  if (failure) throw std::move(*failure);
}

RemoteFile::RemoteFile(std::shared_ptr<const RemoteStore> store, std::string name, Entry entry)
    : store_(std::move(store)), name_(std::move(name)), entry_(std::move(entry)) {
  if (const StoragePtr head = std::exchange(entry_.head, nullptr))
    RangeCache::of_process().add_head(*this, as_bytes(read_string(*head, 0, head->size())));
}

RemoteFile::~RemoteFile() { RangeCache::of_process().close(*this); }

void RemoteFile::will_read(std::uint64_t offset, std::uint64_t byte_size) const {
  // The rest of a larger range is followed as it is read.
  constexpr std::uint64_t most_bytes = std::uint64_t{4} << 30;
  if (offset < size())
    RangeCache::of_process().announce(*this, offset, std::min({byte_size, size() - offset, most_bytes}));
}

void RemoteFile::do_read(std::uint64_t offset, MutableBytes into) const {
  in_file(store_->prefix() + name_, [&] { RangeCache::of_process().read(*this, offset, into); });
  if (!entry_.digest.empty() && WholeFileCheck::is_under_way()) hash_what_is_here();
}

void RemoteFile::require_range(const http::Reply& reply, std::uint64_t offset) const {
  const auto differs = [&](std::string_view header, const std::string& known) {
    return !known.empty() && reply.headers.contains(header) && reply.header(header) != known;
  };
  // Copies of one file on two servers may differ in their times.
  if (differs("etag", entry_.etag) || (!is_strong(entry_.etag) && differs("last-modified", entry_.last_modified)))
    fail_changed();
  require_identity(reply);
  if (reply.status == 200 && offset == 0 && http::parse_count(reply.header("content-length")) == size()) return;
  const std::optional<ContentRange> range = find_content_range(reply);
  if (range && range->file_size != size()) fail_changed();
  if (!range || range->first != offset) fail_server(reply, "did not send the range that was asked for");
}

void RemoteFile::fetch(std::uint64_t offset, MutableBytes into, const std::atomic<bool>& is_cancelled) const {
  std::size_t filled = 0;
  const auto attempt = [&] {
    const std::size_t before = filled;
    http::Request request{.is_cancelled = &is_cancelled};
    request.headers["range"] = text("bytes={}-{}", offset + filled, offset + into.size() - 1);
    if (is_strong(entry_.etag)) request.headers["if-match"] = entry_.etag;
    request.receive = [&](const http::Reply& reply, Bytes bytes) {
      if (filled == before) require_range(reply, offset + filled);
      const std::size_t count = std::min(bytes.size(), into.size() - filled);
      std::memcpy(into.data() + filled, bytes.data(), count);
      filled += count;
      return count == bytes.size();
    };
    http::Reply reply = store_->get(name_, std::move(request));
    if (filled == into.size()) return http::Reply{.status = 206};
    if (reply.is_success()) reply.fault = "the reply ended before its range did";
    reply.made_progress = filled != before;
    return reply;
  };
  const http::Reply reply = store_->session().insist(attempt, &is_cancelled);
  if (reply.is_success()) return;
  if (reply.status == 412 || reply.status == 416) fail_changed();
  // The file was there, so no refusal means that the checkpoint lacks it.
  throw Error(ErrorCode::io, store_->refusal(reply).detail(), network_error_number);
}

bool RemoteFile::comes_back_to(std::uint64_t end) const {
  return !entry_.digest.empty() && WholeFileCheck::is_under_way() && end > hashed_bytes_;
}

void RemoteFile::hash(Bytes bytes) const {
  if (!hasher_) hasher_.emplace(entry_.digest, size());
  hasher_->add(bytes);
  hashed_bytes_ += bytes.size();
}

void RemoteFile::hash_what_is_here() const {
  const std::lock_guard lock(hash_mutex_);
  while (RangeCache::of_process().peek(*this, hashed_bytes_, [&](Bytes bytes) { hash(bytes); })) {
  }
}

void RemoteFile::check_digest() const {
  // The reads below may hash some of the bytes before they arrive here.
  std::uint64_t offset = hashed_bytes_;
  read_to_end({StoragePtr(), this}, offset, [&](Bytes bytes) {
    const std::lock_guard lock(hash_mutex_);
    offset += bytes.size();
    if (offset >= hashed_bytes_) hash(bytes.last(offset - hashed_bytes_));
  });
  const std::lock_guard lock(hash_mutex_);
  hash({});
  hasher_->require_match();
}

}  // namespace tensorctl::remote
