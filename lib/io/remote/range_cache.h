// Fetches the announced ranges of all remote files on many connections, and holds them within one budget of memory.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "core/buffer.h"
#include "io/http/session.h"
#include "io/remote/spool.h"

namespace tensorctl::remote {

/// One version of a file, as the cache sees it.
class RangeSource {
 public:
  RangeSource() = default;
  RangeSource(const RangeSource&) = delete;
  RangeSource& operator=(const RangeSource&) = delete;
  virtual ~RangeSource() = default;

  [[nodiscard]] virtual std::uint64_t byte_size() const = 0;
  [[nodiscard]] virtual const http::Session& session() const = 0;
  /// Called on many threads. Throws Error.
  virtual void fetch(std::uint64_t offset, MutableBytes into, const std::atomic<bool>& is_cancelled) const = 0;
  /// True if it will ask for bytes before `end` once more.
  [[nodiscard]] virtual bool comes_back_to(std::uint64_t end) const = 0;
};

/// Announced bytes are counted as they come, which gives each range a position in one queue for all files. What lies
/// well behind the position that is being read has been used or passed over, and makes room. So nobody has to say when
/// they are done with a range, and a scan that ends early leaves nothing stuck. Safe to use from many threads.
class RangeCache {
 public:
  [[nodiscard]] static RangeCache& of_process();

  /// For the first bytes, which came with the file's size.
  void add_head(const RangeSource& source, Bytes head);
  void announce(const RangeSource& source, std::uint64_t offset, std::uint64_t byte_size);
  void read(const RangeSource& source, std::uint64_t offset, MutableBytes into);
  /// Passes on the bytes from `offset` to the end of their range, if they are here. False if not.
  bool peek(const RangeSource& source, std::uint64_t offset, const std::function<void(Bytes)>& take);
  /// Must be called before a source is destroyed. Ends its transfers.
  void close(const RangeSource& source);

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  struct File;
  struct Range;
  using RangePtr = std::shared_ptr<Range>;

  enum class Stage : std::uint8_t { queued, fetching, held, spooled, dropped };

  struct Range {
    [[nodiscard]] std::uint64_t end() const { return offset + size; }

    File* file = nullptr;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    Stage stage = Stage::queued;
    /// False for one that a read asked for.
    bool is_announced = false;
    bool will_be_read_again = false;
    /// The positions at which it was first and last announced.
    std::uint64_t first_position = 0;
    std::uint64_t last_position = 0;
    Clock::time_point last_grown{};
    /// Those that were here already, and are fetched again to save a request.
    std::uint64_t repeated_bytes = 0;
    /// Shared with whoever is copying from it.
    std::shared_ptr<Buffer> memory{};
    std::exception_ptr failure{};
    /// Its place in `announced_` or `demanded_`.
    std::optional<std::list<RangePtr>::iterator> place{};
  };

  struct File {
    const RangeSource* source = nullptr;
    /// By offset. They do not overlap.
    std::map<std::uint64_t, RangePtr> ranges;
    std::atomic<bool> is_closing = false;
    /// The threads that work on it without the lock, other than readers.
    std::size_t users = 0;
    std::shared_ptr<const Spool> spool;
    std::uint64_t spooled_bytes = 0;
    /// The reads that followed each other lately, and how far the cache has gone ahead of them by itself.
    std::uint64_t run_end = 0;
    std::uint64_t run_bytes = 0;
    std::uint64_t run_misses = 0;
    std::uint64_t followed_to = 0;
  };

  File& file_of(const RangeSource& source);
  [[nodiscard]] static RangePtr find(const File& file, std::uint64_t offset);
  RangePtr add(File& file, std::uint64_t offset, std::uint64_t end, bool is_announced);
  RangePtr add_demanded(File& file, std::uint64_t offset, std::uint64_t end);
  void queue(File& file, std::uint64_t offset, std::uint64_t end);
  [[nodiscard]] RangePtr find_growing(const File& file, std::uint64_t offset, std::uint64_t end) const;
  void renew(Range& range, std::uint64_t byte_size);
  void follow_run(File& file, std::uint64_t offset, std::uint64_t end);
  static void copy(const RangePtr& range, std::uint64_t offset, MutableBytes into, Lock& lock);

  void start_workers();
  void work();
  void fetch(const RangePtr& range, Lock& lock);
  void allocate(Range& range);

  [[nodiscard]] bool is_behind(const Range& range) const;
  /// Frees one announced range. False if all are still needed.
  bool make_room(Lock& lock);
  void trim_demanded(Lock& lock);
  void evict(const RangePtr& range, Lock& lock);
  bool write_to_spool(const Range& range, Lock& lock);
  void unlist(Range& range);
  void release(Range& range);
  void drop(const RangePtr& range);

  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::map<const RangeSource*, File> files_;
  /// By last position, and by last use.
  std::list<RangePtr> announced_;
  std::list<RangePtr> demanded_;
  std::deque<RangePtr> waiting_;
  std::vector<std::shared_ptr<Buffer>> spare_;
  std::uint64_t announced_position_ = 0;
  std::uint64_t read_position_ = 0;
  std::uint64_t announced_memory_ = 0;
  std::uint64_t demanded_memory_ = 0;
  std::uint64_t spooled_bytes_ = 0;
  std::size_t workers_ = 0;
  std::size_t fetching_ = 0;
  std::size_t most_workers_ = 1;
};

}  // namespace tensorctl::remote
