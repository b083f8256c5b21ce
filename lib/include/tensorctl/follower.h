// Brings weights that are already in memory to a newer step, by reading only what has changed.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "tensorctl/transfer.h"

namespace tensorctl {

struct FollowOptions {
  /// What stands before each weight's name in the checkpoints, such as "model.".
  std::string prefix{};
  LoadOptions load{};
  unsigned threads = 0;
};

struct FollowReport {
  /// The weights that differ from the step.
  std::vector<std::string> changed{};
  /// How much of the step's base was found in the weights, and how much had to be read.
  std::uint64_t base_bytes_held = 0;
  std::uint64_t base_bytes_read = 0;
};

/// Each delta is applied only to values that have the checksum which it names. Where the weights do not have them, the
/// base is read after all, so the result is right whatever they held. It keeps the last step's deltas, so that it can
/// also go from one step to another that has the same base. Not thread-safe.
class Follower {
 public:
  /// The weights are row-major, and their storages show their current values. Floats of another dtype are cast.
  /// Throws Error: invalid_argument.
  explicit Follower(std::vector<Tensor> weights, FollowOptions options = {});
  Follower(Follower&& other) noexcept;
  Follower& operator=(Follower&& other) noexcept;
  ~Follower();

  /// Reads and verifies a checkpoint of any format, and keeps how it differs from the weights, which may be in use
  /// meanwhile. Throws Error: not_found (also for a weight that it lacks), invalid_argument (another shape), and what
  /// reading throws.
  FollowReport prepare(const std::filesystem::path& step);
  /// Writes those differences. The target's tensors are the weights, in their order, and the buffers that it lends may
  /// be the weights' own memory. Throws Error (invalid_argument), and changes nothing, if no step is prepared or the
  /// weights have changed since.
  void apply(TransferTarget& target);
  /// Both in one call, which saves that check.
  FollowReport update(const std::filesystem::path& step, TransferTarget& target);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorctl
