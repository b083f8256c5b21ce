// Saves a step against the base of the current chain, and then removes what has expired.
#include "tensorctl/checkpoint_manager.h"

#include <algorithm>
#include <limits>
#include <set>

#include "catalog/open.h"
#include "core/fail.h"
#include "io/folder_upkeep.h"
#include "ops/run/managed_steps.h"
#include "ops/run/run_upkeep.h"
#include "ops/run/step_folders.h"
#include "tensorctl/rank_set.h"
#include "tensorctl/writer.h"

namespace tensorctl {
namespace {

constexpr std::int64_t highest_step = std::numeric_limits<std::int64_t>::max() / 4;

}  // namespace

class CheckpointManager::State {
 public:
  State(std::filesystem::path run, ManagerOptions options) : path_(std::move(run)), options_(std::move(options)) {
    if (path_.empty()) fail(ErrorCode::invalid_argument, "the path is empty");
    check_retention(options_.retention);
    const Location run_folder = folder();
    create_folders(run_folder);
    lock_.emplace(run_folder);
    remove_staged_steps(run_folder, *lock_);
  }

  [[nodiscard]] std::string path_of(std::int64_t step) const {
    const auto found = steps_.all().find(step);
    return place_of(step, found != steps_.all().end() && found->second.is_set).label();
  }
  [[nodiscard]] const Retention& retention() const { return options_.retention; }
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

  /// Without the steps that have expired, and are only still there as bases.
  MetricsByStep listed_steps() {
    MetricsByStep listed = usable_steps();
    const auto kept = steps_to_keep(listed, options_.retention);
    for (const auto& entry : steps_.all()) {
      for (const std::int64_t base : entry.second.bases) {
        if (entry.second.is_usable() && !kept.contains(base) && is_own(base)) listed.erase(base);
      }
    }
    return listed;
  }

  std::int64_t restore(std::optional<std::int64_t> asked, const std::function<void(const std::string&)>& read) {
    for (;;) {
      const MetricsByStep usable = usable_steps();
      if (asked && !usable.contains(*asked)) fail_for_missing(*asked);
      if (usable.empty()) in_file(folder().label(), [] { fail(ErrorCode::not_found, "the run has no step yet"); });
      const std::int64_t step = asked.value_or(usable.rbegin()->first);
      try {
        read(path_of(step));
        return step;
      } catch (const Error& error) {
        if (!is_damage(error)) throw;
        steps_.mark_damaged(step, error.what());
        if (asked) throw;
        warnings_.push_back(text("step {} is damaged, so an earlier step is restored: {}", step, error.what()));
      }
    }
  }

  [[noreturn]] void fail_for_missing(std::int64_t step) const {
    const auto found = steps_.all().find(step);
    if (found != steps_.all().end() && !found->second.damage.empty())
      fail(ErrorCode::corrupt, "step {} is damaged: {}", step, found->second.damage);
    fail(ErrorCode::not_found, "the run {} has no step {}", quote(folder().label()), step);
  }

  void check_can_save(std::int64_t step, bool rewind) {
    if (step < 0 || step > highest_step) fail(ErrorCode::invalid_argument, "a step cannot be {}", step);
    const bool is_alone = lock_ && lock_->become_sole_writer();
    const MetricsByStep usable = usable_steps();
    if (!is_alone || (own_sequence_ != 0 && steps_.last_sequence() > own_sequence_))
      fail(ErrorCode::exists, "another writer is saving to the run {}", quote(folder().label()));
    for (auto later = usable.lower_bound(step); later != usable.end(); ++later) {
      if (!rewind) {
        fail(ErrorCode::invalid_argument,
             "step {} is not above the latest, {}; ask for a rewind to discard the steps from {} on", step,
             usable.rbegin()->first, step);
      }
      if (!is_own(later->first)) {
        fail(ErrorCode::exists, "a rewind would discard {}, which no manager saved; move it away first",
             quote(path_of(later->first)));
      }
    }
  }

  SaveReport save(std::int64_t step, Checkpoint state, const Metrics& metrics, bool rewind) {
    StepRecord record = make_room_for(step, rewind);
    record.metrics = metrics;
    // Before the write, since a commit may succeed although its answer is lost.
    own_sequence_ = record.sequence;
    SaveReport report = write_in_chain(record, state);
    tidy_up_after(step);
    return report;
  }

  BegunSet begin_set(std::int64_t step, bool rewind) {
    begun_.reset();
    StepRecord record = make_room_for(step, rewind);
    const Location place = place_of(step, true);
    if (is_link(place) || rank_set::has_torch_checkpoint(place.label()))
      fail(ErrorCode::exists, "{} holds a checkpoint that no manager saved; move it away first", quote(place.label()));
    const std::optional<std::int64_t> base = choose_base(record, true);
    mark_step_folder(place, options_.save.sync);
    begun_ = {record, rewind};
    return {place.label(), base ? path_of(*base) : ""};
  }

  void commit_set(rank_set::SetIndex index, const Metrics& metrics) {
    if (!begun_) fail(ErrorCode::invalid_argument, "no step of many ranks has been begun");
    auto [record, rewind] = *std::exchange(begun_, std::nullopt);
    check_can_save(record.step, rewind);
    record.metrics = metrics;
    record.sequence = next_sequence();
    const Location place = place_of(record.step, true);
    const std::string name = rank_set::fresh_file_name(0);
    Checkpoint only_record;
    attach_record(record, only_record.metadata);
    tensorctl::save(only_record, (place / name).label(), {.overwrite = false, .sync = options_.save.sync});
    index.files.push_back(rank_set::identify(place.label(), name));
    own_sequence_ = record.sequence;
    rank_set::commit(place.label(), index, options_.save.sync);
    unmark_step_folder(place);
    tidy_up_after(record.step);
  }

 private:
  /// A remote store remembers its listings, so each use gets a new one.
  [[nodiscard]] Location folder() const { return locate(path_); }
  [[nodiscard]] Location place_of(std::int64_t step, bool is_set) const { return folder() / step_name(step, is_set); }
  [[nodiscard]] std::int64_t next_sequence() const { return std::max(steps_.last_sequence(), own_sequence_) + 1; }

  StepRecord make_room_for(std::int64_t step, bool rewind) {
    check_can_save(step, rewind);
    StepRecord record{.step = step, .sequence = next_sequence()};
    if (own_sequence_ == 0) abort_step_uploads(folder());
    clear_unfinished_steps(folder(), steps_);
    set_aside_damaged(step, step);
    return record;
  }

  void tidy_up_after(std::int64_t step) {
    try {
      steps_.refresh(folder(), warnings_);
      set_aside_damaged(0, highest_step);
      remove_expired(folder(), steps_, options_.retention, options_.save.threads);
    } catch (const Error& error) {
      warnings_.push_back(text("step {} is saved, but old steps are still there: {}", step, error.what()));
    }
  }

  [[nodiscard]] bool is_own(std::int64_t step) const {
    const auto found = steps_.all().find(step);
    return found != steps_.all().end() && found->second.record;
  }

  MetricsByStep usable_steps() {
    steps_.refresh(folder(), warnings_);
    return steps_.usable();
  }

  /// Every step of a chain is stored against its first, so that any of them can go and a restore reads two files.
  /// Deltas grow with the distance. Once one is larger than the chain's mean file, starting afresh writes less in the
  /// long run.
  std::optional<std::int64_t> choose_base(StepRecord& record, bool is_set) const {
    const auto before = std::find_if(steps_.all().rbegin(), steps_.all().rend(), [&](const auto& entry) {
      return entry.first < record.step && entry.second.is_usable();
    });
    if (!options_.incremental || before == steps_.all().rend()) return std::nullopt;
    const ManagedStep& last = before->second;
    if (!last.record || last.is_set != is_set) return std::nullopt;
    const auto last_bytes = static_cast<std::int64_t>(last.byte_size);
    const bool starts_chain = last.bases.empty();
    const std::int64_t base = starts_chain ? before->first : last.bases.back();
    const std::int64_t files = 1 + (starts_chain ? 0 : last.record->chain_files);
    const std::int64_t bytes = last_bytes + (starts_chain ? 0 : last.record->chain_bytes);
    if (last_bytes > bytes / files || !is_own(base) || !steps_.all().at(base).is_usable()) return std::nullopt;
    record.chain_files = files;
    record.chain_bytes = bytes;
    return base;
  }

  SaveReport write(const StepRecord& record, Checkpoint& state, std::optional<std::int64_t> base) const {
    SaveOptions options = options_.save;
    options.base = base ? path_of(*base) : "";
    options.overwrite = steps_.all().contains(record.step);
    attach_record(record, state.metadata);
    return tensorctl::save(state, place_of(record.step, false).label(), options);
  }

  SaveReport write_in_chain(const StepRecord& record, Checkpoint& state) {
    StepRecord in_chain = record;
    const std::optional<std::int64_t> base = choose_base(in_chain, false);
    try {
      return write(in_chain, state, base);
    } catch (const Error& error) {
      if (!base || !is_damage(error) || error.file() != path_of(*base)) throw;
      warnings_.push_back(
          text("step {} is damaged, and so may be the steps that are stored against it: {}", *base, error.what()));
      return write(record, state, std::nullopt);
    }
  }

  void set_aside_damaged(std::int64_t first, std::int64_t last) {
    const std::size_t warnings_before = warnings_.size();
    const auto look_at = [&](const ManagedStep& step) {
      if (!step.damage.empty() && step.number >= first && step.number <= last)
        warnings_.push_back(set_aside(folder(), step));
    };
    for (const auto& entry : steps_.all()) look_at(entry.second);
    std::for_each(steps_.replaced().begin(), steps_.replaced().end(), look_at);
    if (warnings_.size() != warnings_before) steps_.refresh(folder(), warnings_);
  }

  std::filesystem::path path_;
  ManagerOptions options_;
  std::optional<FolderLock> lock_;
  ManagedSteps steps_;
  /// Of this manager's last save. 0 before its first.
  std::int64_t own_sequence_ = 0;
  /// The step that ranks are writing, and whether it is a rewind.
  std::optional<std::pair<StepRecord, bool>> begun_;
  std::vector<std::string> warnings_;
};

CheckpointManager::CheckpointManager(const std::filesystem::path& run, ManagerOptions options)
    : state_(std::make_unique<State>(run, std::move(options))) {}
CheckpointManager::CheckpointManager(CheckpointManager&&) noexcept = default;
CheckpointManager& CheckpointManager::operator=(CheckpointManager&&) noexcept = default;
CheckpointManager::~CheckpointManager() = default;

SaveReport CheckpointManager::save(std::int64_t step, Checkpoint state, const Metrics& metrics, bool rewind) {
  return state_->save(step, std::move(state), metrics, rewind);
}

BegunSet CheckpointManager::begin_set(std::int64_t step, bool rewind) { return state_->begin_set(step, rewind); }

void CheckpointManager::commit_set(rank_set::SetIndex index, const Metrics& metrics) {
  state_->commit_set(std::move(index), metrics);
}

void CheckpointManager::check_can_save(std::int64_t step, bool rewind) { state_->check_can_save(step, rewind); }

std::int64_t CheckpointManager::restore(std::optional<std::int64_t> step,
                                        const std::function<void(const std::string&)>& read) {
  return state_->restore(step, read);
}

std::vector<std::int64_t> CheckpointManager::all_steps() {
  std::vector<std::int64_t> steps;
  for (const auto& entry : state_->listed_steps()) steps.push_back(entry.first);
  return steps;
}

std::optional<std::int64_t> CheckpointManager::latest_step() {
  const std::vector<std::int64_t> steps = all_steps();
  return steps.empty() ? std::nullopt : std::optional(steps.back());
}

std::optional<std::int64_t> CheckpointManager::best_step() {
  if (state_->retention().metric.empty()) fail(ErrorCode::invalid_argument, "the best step needs the name of a metric");
  const std::vector<std::int64_t> ranked = rank_by_metric(state_->listed_steps(), state_->retention());
  return ranked.empty() ? std::nullopt : std::optional(ranked.front());
}

Metrics CheckpointManager::metrics(std::int64_t step) {
  const MetricsByStep listed = state_->listed_steps();
  if (!listed.contains(step)) state_->fail_for_missing(step);
  return listed.at(step);
}

std::string CheckpointManager::path_of(std::int64_t step) const { return state_->path_of(step); }

std::vector<std::string> CheckpointManager::take_warnings() { return state_->take_warnings(); }

}  // namespace tensorctl
