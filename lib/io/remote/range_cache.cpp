// Joins neighbours into requests, hands them to workers, and evicts what the readers have passed.
#include "io/remote/range_cache.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "io/http/per_process.h"
#include "io/read_hints.h"

namespace tensorctl::remote {
namespace {

constexpr std::uint64_t request_bytes = 4 << 20;
// The first requests of a scan are smaller, so that a few MiB also spread over connections.
constexpr std::uint64_t early_request_bytes = 1 << 20;
constexpr std::size_t early_requests = 8;
// Fetching a gap this small is cheaper than another request.
constexpr std::uint64_t largest_gap_bytes = 32 << 10;
// A request that could still grow waits this long for the next announcement.
constexpr std::chrono::milliseconds linger(1);

constexpr std::uint64_t announced_budget_bytes = 176 << 20;
// Threads read somewhat out of order, so this much behind the read position is kept.
constexpr std::uint64_t kept_behind_bytes = 32 << 20;

// For reads that nobody announced, such as those of an index.
constexpr std::uint64_t demanded_budget_bytes = 48 << 20;
constexpr std::uint64_t least_demand_bytes = 64 << 10;
constexpr std::uint64_t largest_demand_bytes = 16 << 20;
constexpr std::uint64_t misses_of_a_run = 3;
constexpr std::uint64_t most_followed_bytes = 64 << 20;

constexpr std::size_t most_spare_buffers = 4;

}  // namespace

RangeCache& RangeCache::of_process() { return http::per_process<RangeCache>(); }

RangeCache::File& RangeCache::file_of(const RangeSource& source) {
  File& file = files_[&source];
  file.source = &source;
  return file;
}

RangeCache::RangePtr RangeCache::find(const File& file, std::uint64_t offset) {
  const auto after = file.ranges.upper_bound(offset);
  if (after == file.ranges.begin()) return nullptr;
  return std::prev(after)->second->end() > offset ? std::prev(after)->second : nullptr;
}

/// It ends early where another begins.
RangeCache::RangePtr RangeCache::add(File& file, std::uint64_t offset, std::uint64_t end, bool is_announced) {
  if (const auto next = file.ranges.upper_bound(offset); next != file.ranges.end()) end = std::min(end, next->first);
  RangePtr range = std::make_shared<Range>(Range{.file = &file,
                                                 .offset = offset,
                                                 .size = end - offset,
                                                 .is_announced = is_announced,
                                                 .first_position = announced_position_});
  std::list<RangePtr>& list = is_announced ? announced_ : demanded_;
  range->place = list.insert(list.end(), range);
  file.ranges.emplace(offset, range);
  return range;
}

RangeCache::RangePtr RangeCache::add_demanded(File& file, std::uint64_t offset, std::uint64_t end) {
  const std::uint64_t file_size = file.source->byte_size();
  const std::uint64_t least = std::clamp(file.run_misses > 1 ? file.run_bytes : 0, least_demand_bytes, request_bytes);
  end = std::min({file_size, std::max(end, offset + least), offset + largest_demand_bytes});
  // An index at the end of a file is read backwards.
  if (end == file_size && end - offset < least_demand_bytes) {
    const auto after = file.ranges.upper_bound(offset);
    const std::uint64_t free_from = after == file.ranges.begin() ? 0 : std::prev(after)->second->end();
    offset = std::max(free_from, end - std::min(end, least_demand_bytes));
  }
  return add(file, offset, end, false);
}

void RangeCache::add_head(const RangeSource& source, Bytes head) {
  Lock lock(mutex_);
  File& file = file_of(source);
  if (head.empty() || !file.ranges.empty()) return;
  Range& range = *add(file, 0, head.size(), false);
  allocate(range);
  std::memcpy(range.memory->bytes().data(), head.data(), head.size());
  range.stage = Stage::held;
  trim_demanded(lock);
}

void RangeCache::announce(const RangeSource& source, std::uint64_t offset, std::uint64_t byte_size) {
  const Lock lock(mutex_);
  queue(file_of(source), offset, offset + byte_size);
}

void RangeCache::queue(File& file, std::uint64_t offset, std::uint64_t end) {
  while (offset < end) {
    RangePtr range = find(file, offset);
    if (!range) {
      const auto next = file.ranges.upper_bound(offset);
      const std::uint64_t until =
          std::min({end, offset + request_bytes, next == file.ranges.end() ? end : next->first});
      const std::uint64_t most = waiting_.size() + fetching_ < early_requests ? early_request_bytes : request_bytes;
      if (next != file.ranges.begin()) range = std::prev(next)->second;
      if (range && range->stage == Stage::queued && offset - range->end() <= largest_gap_bytes &&
          until - range->offset <= most + largest_gap_bytes && until - range->offset <= request_bytes) {
        range->size = until - range->offset;
      } else {
        range = waiting_.emplace_back(add(file, offset, until, true));
      }
      range->last_grown = Clock::now();
    }
    const std::uint64_t count = std::min(end, range->end()) - offset;
    renew(*range, count);
    offset += count;
  }
  most_workers_ = file.source->settings().connections;
  start_workers();
}

void RangeCache::renew(Range& range, std::uint64_t byte_size) {
  if (range.stage != Stage::spooled) announced_position_ += byte_size;
  range.last_position = announced_position_;
  std::list<RangePtr>& list = range.is_announced ? announced_ : demanded_;
  if (range.place) list.splice(list.end(), list, *range.place);
}

/// Goes ahead of a reader that announces nothing but reads straight on, as one that inflates a stream does.
void RangeCache::follow_run(File& file, std::uint64_t offset, std::uint64_t end) {
  if (offset != file.run_end) file.run_bytes = file.run_misses = file.followed_to = 0;
  file.run_end = end;
  file.run_bytes += end - offset;
  if (!find(file, end - 1)) ++file.run_misses;
  if (end - offset > largest_demand_bytes) queue(file, offset, std::min(end, offset + announced_budget_bytes));
  if (file.run_misses < misses_of_a_run || file.run_bytes < request_bytes) return;
  const std::uint64_t from = std::max(offset, file.followed_to);
  const std::uint64_t until = std::min(file.source->byte_size(), end + std::min(file.run_bytes, most_followed_bytes));
  if (until < from + request_bytes && until != file.source->byte_size()) return;
  queue(file, from, until);
  file.followed_to = until;
}

void RangeCache::read(const RangeSource& source, std::uint64_t offset, MutableBytes into) {
  Lock lock(mutex_);
  File& file = file_of(source);
  const std::uint64_t end = offset + into.size();
  follow_run(file, offset, end);
  while (offset < end) {
    RangePtr range = find(file, offset);
    if (!range) range = add_demanded(file, offset, end);
    if (range->is_announced) {
      read_position_ = std::max(read_position_, range->first_position);
      start_workers();
    } else if (range->place) {
      demanded_.splice(demanded_.end(), demanded_, *range->place);
    }
    if (range->stage == Stage::queued) fetch(range, lock);
    has_changed_.wait(lock, [&] { return range->stage != Stage::fetching; });
    if (range->failure) {
      try {
        std::rethrow_exception(range->failure);
      } catch (const Error& error) {
        // A copy, since each reader adds the name of its own tensor.
        throw Error(error);
      }
    }
    if (range->stage == Stage::dropped) continue;
    range->will_be_read_again = FirstLook::is_under_way();
    const std::uint64_t count = std::min(end, range->end()) - offset;
    copy(range, offset, into.subspan(into.size() - (end - offset), count), lock);
    offset += count;
    trim_demanded(lock);
    // A reader that fetched for itself went over the budget, and no worker may be about to notice.
    while (announced_memory_ > announced_budget_bytes && make_room(lock)) {
    }
  }
}

void RangeCache::copy(const RangePtr& range, std::uint64_t offset, MutableBytes into, Lock& lock) {
  const std::shared_ptr<const Buffer> memory = range->memory;
  const std::shared_ptr<const Spool> spool = range->file->spool;
  lock.unlock();
  if (memory) {
    std::memcpy(into.data(), memory->bytes().data() + (offset - range->offset), into.size());
  } else {
    spool->read(offset, into);
  }
  lock.lock();
}

bool RangeCache::peek(const RangeSource& source, std::uint64_t offset, const std::function<void(Bytes)>& take) {
  Lock lock(mutex_);
  const RangePtr range = find(file_of(source), offset);
  if (!range || (range->stage != Stage::held && range->stage != Stage::spooled)) return false;
  const std::shared_ptr<const Buffer> memory = range->memory;
  Scratch scratch;
  const MutableBytes bytes = memory ? memory->bytes().first(range->size).subspan(offset - range->offset)
                                    : scratch.resize(range->end() - offset);
  if (!memory) copy(range, offset, bytes, lock);
  lock.unlock();
  take(bytes);
  // Whether a buffer is free for reuse is judged under the lock.
  lock.lock();
  return true;
}

void RangeCache::close(const RangeSource& source) {
  Lock lock(mutex_);
  const auto found = files_.find(&source);
  if (found == files_.end()) return;
  File& file = found->second;
  file.is_closing = true;
  has_changed_.wait(lock, [&] { return file.users == 0; });
  while (!file.ranges.empty()) drop(RangePtr(file.ranges.begin()->second));
  spooled_bytes_ -= file.spooled_bytes;
  files_.erase(found);
  spare_.clear();
  start_workers();
}

void RangeCache::start_workers() {
  const bool may_have_room =
      announced_memory_ < announced_budget_bytes || (!announced_.empty() && is_behind(*announced_.front()));
  // Without a thread, readers fetch for themselves.
  while (may_have_room && workers_ < std::min(most_workers_, fetching_ + waiting_.size()) &&
         http::run_in_background([this] { work(); })) {
    ++workers_;
  }
}

void RangeCache::work() {
  Lock lock(mutex_);
  while (!waiting_.empty()) {
    const RangePtr range = waiting_.front();
    if (range->stage != Stage::queued) {
      waiting_.pop_front();
    } else if (range->file->is_closing || is_behind(*range)) {
      drop(range);
    } else if (announced_memory_ >= announced_budget_bytes) {
      if (!make_room(lock)) break;
    } else if (const Clock::time_point ripe = range->last_grown + linger;
               range->size + early_request_bytes <= request_bytes && Clock::now() < ripe) {
      lock.unlock();
      std::this_thread::sleep_until(ripe);
      lock.lock();
    } else {
      waiting_.pop_front();
      fetch(range, lock);
    }
  }
  --workers_;
}

void RangeCache::allocate(Range& range) {
  const bool is_full_size = range.size > request_bytes / 4 * 3 && range.size <= request_bytes;
  if (is_full_size && !spare_.empty()) {
    range.memory = std::move(spare_.back());
    spare_.pop_back();
  } else {
    auto memory = std::make_shared<Buffer>();
    if (range.size < least_demand_bytes) {
      memory->resize(range.size);
    } else {
      memory->resize_in_pages(is_full_size ? request_bytes : range.size);
    }
    range.memory = std::move(memory);
  }
  (range.is_announced ? announced_memory_ : demanded_memory_) += range.memory->bytes().size();
}

void RangeCache::fetch(const RangePtr& range, Lock& lock) {
  File& file = *range->file;
  range->stage = Stage::fetching;
  ++file.users;
  ++fetching_;
  std::exception_ptr failure;
  try {
    allocate(*range);
    const MutableBytes into = range->memory->bytes().first(range->size);
    lock.unlock();
    file.source->fetch(range->offset, into, file.is_closing);
  } catch (...) {
    failure = std::current_exception();
  }
  if (!lock.owns_lock()) lock.lock();
  range->stage = Stage::held;
  range->failure = failure;
  // Those who wait get the error. A later read tries again.
  if (failure) drop(range);
  --fetching_;
  --file.users;
  has_changed_.notify_all();
}

bool RangeCache::is_behind(const Range& range) const {
  return range.last_position + kept_behind_bytes < read_position_;
}

bool RangeCache::make_room(Lock& lock) {
  for (const RangePtr& range : announced_) {
    if (!is_behind(*range)) break;
    if (range->stage == Stage::fetching) continue;
    evict(RangePtr(range), lock);
    return true;
  }
  return false;
}

void RangeCache::trim_demanded(Lock& lock) {
  while (demanded_memory_ > demanded_budget_bytes) {
    const auto oldest = std::find_if(demanded_.begin(), demanded_.end(),
                                     [](const RangePtr& range) { return range->stage == Stage::held; });
    if (oldest == demanded_.end()) return;
    evict(RangePtr(*oldest), lock);
  }
}

void RangeCache::evict(const RangePtr& range, Lock& lock) {
  unlist(*range);
  File& file = *range->file;
  const bool is_wanted = range->will_be_read_again || file.source->comes_back_to(range->end());
  if (range->stage != Stage::held || file.is_closing || !is_wanted) return drop(range);
  ++file.users;
  if (write_to_spool(*range, lock)) {
    release(*range);
    range->stage = Stage::spooled;
  } else {
    drop(range);
  }
  --file.users;
  has_changed_.notify_all();
}

/// Without room on the disk, the bytes are fetched again.
bool RangeCache::write_to_spool(const Range& range, Lock& lock) {
  File& file = *range.file;
  const http::Settings& settings = file.source->settings();
  if (spooled_bytes_ + range.size > settings.spool_bytes) return false;
  try {
    if (!file.spool) file.spool = std::make_shared<Spool>(settings.temporary_folder);
    // Half of the disk's room is left, also for the output.
    if (file.spool->free_bytes() < spooled_bytes_ + range.size) return false;
    spooled_bytes_ += range.size;
    file.spooled_bytes += range.size;
    lock.unlock();
    file.spool->write(range.offset, range.memory->bytes().first(range.size));
    lock.lock();
    return true;
  } catch (const std::exception&) {
    if (!lock.owns_lock()) lock.lock();
    return false;
  }
}

void RangeCache::unlist(Range& range) {
  if (range.place) (range.is_announced ? announced_ : demanded_).erase(*range.place);
  range.place.reset();
}

void RangeCache::release(Range& range) {
  if (!range.memory) return;
  const std::size_t byte_size = range.memory->bytes().size();
  (range.is_announced ? announced_memory_ : demanded_memory_) -= byte_size;
  if (byte_size == request_bytes && range.memory.use_count() == 1 && spare_.size() < most_spare_buffers)
    spare_.push_back(range.memory);
  range.memory = nullptr;
}

void RangeCache::drop(const RangePtr& range) {
  unlist(*range);
  release(*range);
  range->stage = Stage::dropped;
  range->file->ranges.erase(range->offset);
}

}  // namespace tensorctl::remote
