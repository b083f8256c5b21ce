// Sets a device up at first use, and keeps its pinned memory between uses.
#include "cuda/device.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/fail.h"

namespace tensorctl::cuda {
namespace {

// Enough for 32 threads to fill one each while as many wait for more pieces, and as many are on the bus.
constexpr std::size_t slots_in_pool = 96;
constexpr unsigned pinned_for_all_contexts = 1;
constexpr int relaxed_capture_mode = 2;
constexpr unsigned non_blocking_stream = 1;
constexpr unsigned event_without_timing = 2;

struct Devices {
  std::mutex mutex;
  std::map<int, std::unique_ptr<Device>> by_ordinal;
};

// Never destroyed, since the driver may be gone by the time that statics are.
Devices& devices() {
  static auto* const all = new Devices;
  return *all;
}

}  // namespace

InContext::InContext(const Device& device, std::nothrow_t /*tag*/)
    : status_(driver().push_context(device.context())), capture_mode_(relaxed_capture_mode) {
  // Otherwise our waits would spoil a graph that another thread is capturing.
  driver().exchange_capture_mode(&capture_mode_);
}

InContext::InContext(const Device& device) : InContext(device, std::nothrow) {
  require_success(status_, "be selected");
}

InContext::~InContext() {
  driver().exchange_capture_mode(&capture_mode_);
  Handle popped = nullptr;
  if (status_ == 0) driver().pop_context(&popped);
}

PinnedBlock::PinnedBlock(const Device& device, std::size_t byte_size) : device_(device) {
  const InContext in_context(device);
  void* memory = nullptr;
  require_success(driver().allocate_pinned(&memory, byte_size, pinned_for_all_contexts), "pin host memory");
  bytes_ = {static_cast<std::byte*>(memory), byte_size};
}

PinnedBlock::~PinnedBlock() {
  const InContext in_context(device_, std::nothrow);
  driver().finish_stream(device_.stream());
  driver().free_pinned(bytes_.data());
}

Pool::Pool(const Device& device) : device_(device), memory_(device, slots_in_pool * slot_bytes) {
  for (std::size_t index = 0; index < slots_in_pool; ++index)
    free_.push_back({memory_.bytes().subspan(index * slot_bytes, slot_bytes)});
}

Pool::~Pool() {
  const InContext in_context(device_, std::nothrow);
  std::for_each(events_.begin(), events_.end(), driver().destroy_event);
}

Pool::Slot Pool::borrow() {
  std::unique_lock lock(mutex_);
  given_back_.wait(lock, [&] { return !free_.empty(); });
  Slot slot = free_.front();
  if (slot.event == nullptr) {
    require_success(driver().create_event(&slot.event, event_without_timing), "make an event");
    events_.push_back(slot.event);
  }
  free_.pop_front();
  lock.unlock();
  const Status status = driver().finish_event(slot.event);
  if (status != 0) give_back(slot);
  require_success(status, "finish a copy");
  return slot;
}

void Pool::give_back(Slot slot) {
  const std::lock_guard lock(mutex_);
  free_.push_back(slot);
  given_back_.notify_one();
}

Device::Device(int ordinal) {
  int count = 0;
  require_success(driver().device_count(&count), "be counted");
  if (ordinal < 0 || ordinal >= count)
    fail(ErrorCode::not_found, "there is no GPU {}; the driver sees {}", ordinal, count);
  int device = 0;
  require_success(driver().get_device(&device, ordinal), "be found");
  require_success(driver().retain_primary_context(&context_, device), "make a context");
  const InContext in_context(*this);
  require_success(driver().create_stream(&stream_, non_blocking_stream), "make a stream");
}

Device& Device::numbered(int ordinal) {
  const std::lock_guard lock(devices().mutex);
  std::unique_ptr<Device>& device = devices().by_ordinal[ordinal];
  if (!device) device.reset(new Device(ordinal));  // NOLINT(modernize-make-unique): the constructor is private
  return *device;
}

void Device::release_memory_of_all() {
  const std::lock_guard lock(devices().mutex);
  for (const auto& [ordinal, device] : devices().by_ordinal) {
    if (device) device->release_memory();
  }
}

void Device::wait_for(Handle callers_stream) const {
  const InContext in_context(*this);
  Handle event = nullptr;
  require_success(driver().create_event(&event, event_without_timing), "make an event");
  Status status = driver().record_event(event, callers_stream);
  if (status == 0) status = driver().make_stream_wait(stream_, event, 0);
  driver().destroy_event(event);
  require_success(status, "wait for the caller's stream");
}

std::shared_ptr<Pool> Device::pool() {
  const std::lock_guard lock(mutex_);
  if (!pool_) pool_ = std::make_shared<Pool>(*this);
  return pool_;
}

std::shared_ptr<PinnedBlock> Device::lend_block(std::size_t byte_size) {
  const std::lock_guard lock(mutex_);
  const auto is_free = [](const std::shared_ptr<PinnedBlock>& block) { return block.use_count() == 1; };
  for (const std::shared_ptr<PinnedBlock>& block : blocks_) {
    if (is_free(block) && block->bytes().size() >= byte_size) return block;
  }
  std::erase_if(blocks_, is_free);
  return blocks_.emplace_back(std::make_shared<PinnedBlock>(*this, byte_size));
}

void Device::release_memory() {
  const std::lock_guard lock(mutex_);
  pool_.reset();
  blocks_.clear();
}

void release_memory() { Device::release_memory_of_all(); }

}  // namespace tensorctl::cuda
