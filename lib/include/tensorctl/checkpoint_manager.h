// Saves the steps of one training run into a folder, keeps some, and finds the one to resume from.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensorctl/rank_set_index.h"
#include "tensorctl/run.h"
#include "tensorctl/save_options.h"

namespace tensorctl {

struct ManagerOptions {
  Retention retention{};
  /// Store steps against an earlier one where that pays.
  bool incremental = false;
  /// The manager sets `base` and `overwrite` itself.
  SaveOptions save{};
};

/// Where the ranks write a step.
struct BegunSet {
  std::string folder{};
  /// For rank_set::base_of_rank(). Empty where the step stands alone.
  std::string base{};
};

/// Not thread-safe, but any one thread at a time may call it. Any number of managers may read a run, and one may save.
/// Every method throws Error (io) where the folder cannot be read, and never takes that for an empty or a damaged run.
class CheckpointManager {
 public:
  /// Makes the folder if need be, and clears what dead writers left in it. Throws Error: invalid_argument, io.
  CheckpointManager(const std::filesystem::path& run, ManagerOptions options);
  CheckpointManager(CheckpointManager&& other) noexcept;
  CheckpointManager& operator=(CheckpointManager&& other) noexcept;
  ~CheckpointManager();

  /// Commits the step, and then removes those that have expired. A step that is not above the latest needs `rewind`,
  /// and then supersedes all steps from it on. Throws Error: invalid_argument, exists (another writer), and as save()
  /// does.
  SaveReport save(std::int64_t step, Checkpoint state, const Metrics& metrics = {}, bool rewind = false);
  /// For a step that many processes write as a rank set. One of them has the manager and calls begin_set(), each saves
  /// its file into the folder, and the first calls commit_set() in place of rank_set::commit(). Both throw as save()
  /// does. A step that is never committed is cleared by the next save.
  [[nodiscard]] BegunSet begin_set(std::int64_t step, bool rewind = false);
  void commit_set(rank_set::SetIndex index, const Metrics& metrics = {});
  /// Throws what save() would for these arguments, without writing.
  void check_can_save(std::int64_t step, bool rewind);

  /// Calls `read` with the path of the step, and returns the step. Without a step it takes the latest, and where `read`
  /// throws Error (corrupt), it adds a warning and tries the one before. So `read` should read all that it will use,
  /// and change nothing until it has. Throws Error: not_found, corrupt, and what `read` throws.
  std::int64_t restore(std::optional<std::int64_t> step, const std::function<void(const std::string& path)>& read);

  /// Rising. Throws Error (corrupt) if the run has steps and all of them are damaged, as the next two do.
  [[nodiscard]] std::vector<std::int64_t> all_steps();
  [[nodiscard]] std::optional<std::int64_t> latest_step();
  /// Also throws Error (invalid_argument) if there is no Retention::metric.
  [[nodiscard]] std::optional<std::int64_t> best_step();
  /// Throws Error: not_found.
  [[nodiscard]] Metrics metrics(std::int64_t step);
  [[nodiscard]] std::string path_of(std::int64_t step) const;

  /// Printable lines on damaged steps and on old files that could not be removed, since the last call.
  [[nodiscard]] std::vector<std::string> take_warnings();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorctl
