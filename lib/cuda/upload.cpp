// Fills pinned slots piece by piece, and joins the pieces that are neighbours on the device.
#include <algorithm>
#include <list>
#include <map>
#include <thread>
#include <utility>

#include "core/buffer.h"
#include "core/fail.h"
#include "cuda/device.h"

namespace tensorctl::cuda {

class Upload::State {
 public:
  explicit State(Queue queue) : device_(Device::numbered(queue.device)) {
    device_.wait_for(queue.stream);
    pool_ = device_.pool();
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (is_finished_) return;
    // The caller may free its memory next, so no copy may still be on its way there.
    const InContext in_context(device_, std::nothrow);
    driver().finish_stream(device_.stream());
    for (const Open& open : open_) pool_->give_back(open.slot);
    device_.release_memory();
  }

  MutableBytes buffer_for(Address address, std::size_t byte_size) {
    LargePiece& large = own_large_piece();
    large.address = address;
    large.bytes = byte_size > slot_bytes ? large.memory.resize(byte_size) : MutableBytes();
    return byte_size > slot_bytes ? large.bytes : pinned_buffer_for(address, byte_size);
  }

  void send() {
    const LargePiece& large = own_large_piece();
    if (large.bytes.empty()) return send_pinned();
    for (std::size_t offset = 0; offset < large.bytes.size(); offset += slot_bytes) {
      const Bytes part = large.bytes.subspan(offset, std::min(slot_bytes, large.bytes.size() - offset));
      std::copy(part.begin(), part.end(), pinned_buffer_for(large.address + offset, part.size()).begin());
      send_pinned();
    }
  }

  void finish() {
    const InContext in_context(device_);
    const std::lock_guard lock(mutex_);
    while (!open_.empty()) close(open_.begin());
    require_success(driver().finish_stream(device_.stream()), "finish a copy");
    is_finished_ = true;
  }

 private:
  struct Open {
    Pool::Slot slot;
    std::size_t used = 0;
    /// Where the last of the used bytes go. No copy has been started for them.
    Range unsent{};
    /// The thread that is filling `piece`, which follows the used bytes.
    std::thread::id filler{};
    Range piece{};

    [[nodiscard]] bool is_idle() const { return filler == std::thread::id(); }
    [[nodiscard]] std::size_t room() const { return slot.bytes.size() - used; }
  };
  using OpenSlots = std::list<Open>;

  /// Without bytes where the thread's piece fits into a slot.
  struct LargePiece {
    Buffer memory;
    MutableBytes bytes;
    Address address = 0;
  };

  LargePiece& own_large_piece() {
    const std::lock_guard lock(mutex_);
    return large_pieces_[std::this_thread::get_id()];
  }

  MutableBytes pinned_buffer_for(Address address, std::size_t byte_size) {
    const InContext in_context(device_);
    std::unique_lock lock(mutex_);
    // A piece that failed to read was never sent.
    if (const auto abandoned = find_own(); abandoned != open_.end()) abandoned->filler = {};
    const auto has_room = [&](const Open& open) { return open.is_idle() && open.room() >= byte_size; };
    auto open = std::find_if(open_.begin(), open_.end(), [&](const Open& each) {
      return has_room(each) && each.unsent.address + each.unsent.byte_size == address;
    });
    if (open == open_.end()) open = std::find_if(open_.begin(), open_.end(), has_room);
    if (open == open_.end()) {
      // Holding idle slots while waiting for another could starve other uploads.
      close_idle();
      lock.unlock();
      const Pool::Slot slot = pool_->borrow();
      lock.lock();
      open = open_.insert(open_.end(), {slot});
    }
    open->filler = std::this_thread::get_id();
    open->piece = {address, byte_size};
    return open->slot.bytes.subspan(open->used, byte_size);
  }

  void send_pinned() {
    const InContext in_context(device_);
    const std::lock_guard lock(mutex_);
    const auto open = find_own();
    if (open == open_.end()) fail(ErrorCode::invalid_argument, "this thread has no buffer to send");
    open->filler = {};
    if (!continues_unsent(*open)) {
      start_copy(*open);
      open->unsent.address = open->piece.address;
    }
    open->unsent.byte_size += open->piece.byte_size;
    open->used += open->piece.byte_size;
    if (open->room() < slot_bytes / 16) close(open);
  }

  /// 0 for an address that is not the device's.
  static Address end_of_allocation(Address address) {
    Address start = 0;
    std::size_t byte_size = 0;
    return driver().address_range(&start, &byte_size, address) == 0 ? start + byte_size : 0;
  }

  /// One copy cannot span two allocations, even where they touch.
  bool continues_unsent(const Open& open) {
    if (open.unsent.byte_size == 0 || open.unsent.address + open.unsent.byte_size != open.piece.address) return false;
    if (open.unsent.address - known_.address >= known_.byte_size) {
      const Address end = std::max(end_of_allocation(open.unsent.address), open.unsent.address);
      known_ = {open.unsent.address, end - open.unsent.address};
    }
    return open.piece.address + open.piece.byte_size <= known_.address + known_.byte_size;
  }

  OpenSlots::iterator find_own() {
    return std::find_if(open_.begin(), open_.end(),
                        [](const Open& open) { return open.filler == std::this_thread::get_id(); });
  }

  void start_copy(Open& open) {
    const std::size_t byte_size = std::exchange(open.unsent.byte_size, 0);
    if (byte_size == 0) return;
    const std::byte* from = &open.slot.bytes[open.used - byte_size];
    require_success(driver().copy_to_device(open.unsent.address, from, byte_size, device_.stream()), "start a copy");
  }

  void close(OpenSlots::iterator open) {
    start_copy(*open);
    require_success(driver().record_event(open->slot.event, device_.stream()), "record an event");
    pool_->give_back(open->slot);
    open_.erase(open);
  }

  void close_idle() {
    for (auto open = open_.begin(); open != open_.end();) {
      if (const auto current = open++; current->is_idle()) close(current);
    }
  }

  Device& device_;
  std::shared_ptr<Pool> pool_;
  std::mutex mutex_;
  OpenSlots open_;
  std::map<std::thread::id, LargePiece> large_pieces_;
  /// The rest of the allocation that was last asked about.
  Range known_;
  bool is_finished_ = false;
};

Upload::Upload(Queue queue) : state_(std::make_unique<State>(queue)) {}
Upload::~Upload() = default;

MutableBytes Upload::buffer_for(Address address, std::size_t byte_size) {
  return state_->buffer_for(address, byte_size);
}
void Upload::send() { state_->send(); }
void Upload::finish() { state_->finish(); }

}  // namespace tensorctl::cuda
