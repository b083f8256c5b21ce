// Reads device memory: piece by piece through the pool, or all at once into a kept block.
#include <algorithm>
#include <cerrno>

#include "core/buffer.h"
#include "core/checked.h"
#include "cuda/device.h"

namespace tensorctl::cuda {
namespace {

class DeviceStorage final : public Storage {
 public:
  DeviceStorage(Device& device, Range range, std::shared_ptr<const void> owner)
      : device_(device), range_(range), owner_(std::move(owner)) {}

  [[nodiscard]] std::uint64_t size() const override { return range_.byte_size; }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    try {
      const InContext in_context(device_);
      const std::shared_ptr<Pool> pool = device_.pool();
      for (std::size_t done = 0; done < into.size(); done += slot_bytes)
        read_piece(*pool, offset + done, into.subspan(done, std::min(slot_bytes, into.size() - done)));
    } catch (const Error&) {
      device_.release_memory();
      throw;
    }
  }

  void read_piece(Pool& pool, std::uint64_t offset, MutableBytes into) const {
    const Pool::Slot slot = pool.borrow();
    Status status = driver().copy_to_host(slot.bytes.data(), range_.address + offset, into.size(), device_.stream());
    if (status == 0) status = driver().record_event(slot.event, device_.stream());
    if (status == 0) status = driver().finish_event(slot.event);
    if (status == 0) std::copy_n(slot.bytes.begin(), into.size(), into.begin());
    pool.give_back(slot);
    require_success(status, "copy to the host");
  }

  Device& device_;
  Range range_;
  std::shared_ptr<const void> owner_;
};

/// Where the system will not pin that much, ordinary memory is slower but saves the checkpoint.
MutableBytes find_room(Device& device, std::size_t byte_size, std::shared_ptr<const void>& owner) {
  try {
    const std::shared_ptr<PinnedBlock> block = device.lend_block(byte_size);
    owner = block;
    return block->bytes();
  } catch (const Error& error) {
    if (error.error_number() != ENOMEM) throw;
    const auto buffer = std::make_shared<Buffer>();
    owner = buffer;
    return buffer->resize_in_pages(byte_size);
  }
}

}  // namespace

void synchronize(Queue queue) {
  const InContext in_context(Device::numbered(queue.device));
  require_success(driver().finish_stream(queue.stream), "finish the caller's work");
}

StoragePtr borrow_storage(int device, Range range, std::shared_ptr<const void> owner) {
  return std::make_shared<DeviceStorage>(Device::numbered(device), range, std::move(owner));
}

Download download(Queue queue, std::span<const Range> ranges) {
  const auto padded = [](const Range& range) {
    return checked_add(range.byte_size, gap_to_multiple(range.byte_size, 64));
  };
  std::uint64_t total_bytes = 1;
  for (const Range& range : ranges) total_bytes = checked_add(total_bytes, padded(range));
  Device& device = Device::numbered(queue.device);
  device.wait_for(queue.stream);
  const InContext in_context(device);
  Download result;
  MutableBytes room = find_room(device, total_bytes, result.owner);
  Status status = 0;
  for (const Range& range : ranges) {
    if (status == 0 && range.byte_size != 0)
      status = driver().copy_to_host(room.data(), range.address, range.byte_size, device.stream());
    result.copies.emplace_back(room.first(range.byte_size));
    room = room.subspan(padded(range));
  }
  const Status finished = driver().finish_stream(device.stream());
  if (status != 0 || finished != 0) device.release_memory();
  require_success(status != 0 ? status : finished, "copy to the host");
  return result;
}

}  // namespace tensorctl::cuda
