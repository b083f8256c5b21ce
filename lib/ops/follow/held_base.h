// Weights in memory, standing in for the base of the next step.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "native/read/base_source.h"

namespace tensorctl {

/// What leads from a chunk of one step back to the chunk of its base.
struct WayBack {
  DeltaEncoding delta;
  std::optional<PlaneEncoding> planes;
  std::vector<std::byte> stored;
  /// True if this is the step's own delta, whose differences must be subtracted.
  bool is_subtracted = false;
};

/// By the checksum of the base's chunk, the first tensor of its stream, and its offset.
using WaysBack = std::map<std::tuple<std::uint64_t, std::string, std::uint64_t>, WayBack>;

/// It must outlive the checkpoint that is opened with it.
class HeldBase final : public BaseSupplier {
 public:
  /// `held` has the weights under their names in the file. `known` leads back from the step that they are.
  HeldBase(const Checkpoint& held, const WaysBack& known) : held_(held), known_(known) {}

  [[nodiscard]] std::unique_ptr<native::BaseSource> supply(std::span<const native::Stream> streams,
                                                           native::OpenBaseSource open_real) override;

  /// Those from the step that has been read.
  [[nodiscard]] WaysBack take_ways_back() { return std::move(learned_); }
  [[nodiscard]] std::uint64_t bytes_held() const { return bytes_held_; }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  class Source;

  const Checkpoint& held_;
  const WaysBack& known_;
  std::mutex learned_mutex_;
  WaysBack learned_;
  std::atomic<std::uint64_t> bytes_held_ = 0;
  std::atomic<std::uint64_t> bytes_read_ = 0;
};

}  // namespace tensorctl
