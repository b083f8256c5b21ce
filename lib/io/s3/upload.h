// One object on its way into a bucket. Nobody sees it before it is published.
#pragma once

#include <condition_variable>
#include <exception>
#include <vector>

#include "core/buffer.h"
#include "io/s3/s3_store.h"
#include "tensorctl/sink.h"

namespace tensorctl::s3 {

/// The size of the next part, so that 10,000 parts hold any object. Parts are equal for as long as `expected_bytes`
/// holds, which some stores insist on; it is 0 where nothing is known.
[[nodiscard]] std::uint64_t next_part_bytes(std::uint64_t parts, std::uint64_t sent_bytes,
                                            std::uint64_t expected_bytes);

/// Sends the parts of a transaction's uploads in the background, within a budget of memory.
class PartSender {
 public:
  explicit PartSender(unsigned connections) : connections_(connections) {}

  /// Waits until there is room. Rethrows the failure of any earlier part.
  [[nodiscard]] std::shared_ptr<Buffer> take_buffer(std::uint64_t byte_size);
  /// The buffer, if any, is reused afterwards.
  void start(std::shared_ptr<Buffer> buffer, std::function<void()> send);
  /// Waits for all parts, and rethrows the first failure.
  void finish();
  /// Ends the transfers, and refuses new ones.
  void cancel();
  [[nodiscard]] const std::atomic<bool>& is_cancelled() const { return is_cancelled_; }

 private:
  void require_sound() const;

  unsigned connections_;
  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::size_t running_ = 0;
  std::uint64_t running_bytes_ = 0;
  std::vector<std::shared_ptr<Buffer>> spare_;
  std::exception_ptr failure_;
};

/// A small object stays in memory and goes in one PUT. A larger one is a multipart upload. Its parts must have ended
/// before it is destroyed. All of it but abort() throws Error: io.
class Upload final : public Sink {
 public:
  /// `guard` is held while something is made on the server that abort() would have to remove.
  Upload(std::shared_ptr<const S3Store> store, std::string name, PartSender& sender, std::recursive_mutex& guard);

  void write(Bytes bytes) override;
  void reserve(std::uint64_t byte_size) override;
  /// Takes its content from another object of the bucket, on the server. That ends it.
  void copy_from(const std::string& source, std::uint64_t byte_size);
  /// Sends the rest, unless it is all there is and at most `most_kept_bytes`.
  void end(std::uint64_t most_kept_bytes);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Null unless it has ended, and is wholly in memory.
  [[nodiscard]] const StoragePtr& kept() const { return kept_; }

  /// Needs all parts to have arrived. Throws Error (exists) if there is an object that it may not replace.
  void publish(bool may_replace);
  /// True unless it is certain that publish() did not put the object there.
  [[nodiscard]] bool may_be_published() const { return may_be_published_; }
  void abort() noexcept;

 private:
  struct Part {
    std::string etag;
    std::string crc;
  };

  void begin_multipart();
  void send_part();
  [[nodiscard]] http::Headers checksum_header(Bytes bytes) const;
  [[nodiscard]] std::string list_of_parts() const;
  [[nodiscard]] http::Reply send_last_request(bool may_replace) const;
  [[nodiscard]] bool is_there() const;

  std::shared_ptr<const S3Store> store_;
  std::string name_;
  PartSender& sender_;
  std::recursive_mutex& guard_;
  /// Stored with the object, to know it as ours when the reply to publishing it was lost.
  std::string mark_;
  bool has_crc_;
  std::string upload_id_;
  /// Each is filled in by the thread that sends it.
  std::vector<std::shared_ptr<Part>> parts_;
  std::shared_ptr<Buffer> buffer_;
  std::uint64_t filled_bytes_ = 0;
  std::uint64_t sent_bytes_ = 0;
  std::uint64_t expected_bytes_ = 0;
  StoragePtr kept_;
  bool may_be_published_ = false;
};

}  // namespace tensorctl::s3
