// Saves a step against the base of the current chain, and then removes what has expired.
#include "tensorctl/checkpoint_manager.h"

#include <algorithm>
#include <limits>
#include <set>

#include "catalog/open.h"
#include "core/fail.h"
#include "io/folder_upkeep.h"
#include "io/transaction.h"
#include "ops/run/managed_steps.h"
#include "ops/run/removal.h"
#include "tensorctl/writer.h"

namespace tensorctl {
namespace {

constexpr std::int64_t highest_step = std::numeric_limits<std::int64_t>::max() / 4;

/// ".step-7.tckpt.00a2e4c50.tensorctl.tmp" was staged for "step-7.tckpt".
std::vector<std::string> find_staged_steps(const Location& run) {
  constexpr std::string_view ending = ".tckpt";
  std::vector<std::string> names;
  for (const std::string& name : run.list()) {
    const std::size_t end = name.find(ending);
    if (is_temporary_name(name) && name.starts_with(".step-") && end != std::string::npos)
      names.push_back(name.substr(1, end - 1).append(ending));
  }
  return names;
}

}  // namespace

class CheckpointManager::State {
 public:
  State(std::filesystem::path run, ManagerOptions options) : path_(std::move(run)), options_(std::move(options)) {
    if (path_.empty()) fail(ErrorCode::invalid_argument, "the path is empty");
    check_retention(options_.retention);
    const Location run_folder = folder();
    create_folders(run_folder);
    lock_.emplace(run_folder);
    lock_->remove_leftovers(in_file(run_folder.label(), [&] { return find_staged_steps(run_folder); }));
  }

  [[nodiscard]] std::string path_of(std::int64_t step) const { return (folder() / step_file_name(step)).label(); }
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
    check_can_save(step, rewind);
    const StepRecord record{
        .step = step, .sequence = std::max(steps_.last_sequence(), own_sequence_) + 1, .metrics = metrics};
    set_aside_damaged(step, step);
    // Before the write, since a commit may succeed although its answer is lost.
    own_sequence_ = record.sequence;
    SaveReport report = write_in_chain(record, state);
    try {
      set_aside_damaged(0, highest_step);
      remove_expired();
    } catch (const Error& error) {
      warnings_.push_back(text("step {} is saved, but old steps are still there: {}", step, error.what()));
    }
    return report;
  }

 private:
  /// A remote store remembers its listings, so each use gets a new one.
  [[nodiscard]] Location folder() const { return locate(path_); }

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
  std::optional<std::int64_t> choose_base(StepRecord& record) const {
    const auto before = std::find_if(steps_.all().rbegin(), steps_.all().rend(), [&](const auto& entry) {
      return entry.first < record.step && entry.second.is_usable();
    });
    if (!options_.incremental || before == steps_.all().rend()) return std::nullopt;
    const ManagedStep& last = before->second;
    if (!last.record) return std::nullopt;
    const auto last_bytes = static_cast<std::int64_t>(last.status.byte_size);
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
    return tensorctl::save(state, path_of(record.step), options);
  }

  SaveReport write_in_chain(const StepRecord& record, Checkpoint& state) {
    StepRecord in_chain = record;
    const std::optional<std::int64_t> base = choose_base(in_chain);
    try {
      return write(in_chain, state, base);
    } catch (const Error& error) {
      if (!base || !is_damage(error) || error.file() != path_of(*base)) throw;
      warnings_.push_back(
          text("step {} is damaged, and so may be the steps that are stored against it: {}", *base, error.what()));
      return write(record, state, std::nullopt);
    }
  }

  /// Most of such a file can still be salvaged, so it is not removed.
  void set_aside_damaged(std::int64_t first, std::int64_t last) {
    const Location run = folder();
    for (const auto& [number, step] : steps_.all()) {
      if (step.damage.empty() || number < first || number > last) continue;
      const Location file = run / step_file_name(number);
      const Location aside = run / (file.name() + ".damaged");
      run.store()->rename(file.key(), aside.key());
      warnings_.push_back(text("the damaged step {} is now {}", number, quote(aside.label())));
    }
    steps_.refresh(folder(), warnings_);
  }

  /// An expired base stays while that is cheaper than rewriting the steps that need it: while one of them is recent and
  /// will soon go too, or while there are several.
  [[nodiscard]] std::set<std::int64_t> find_bases_to_keep(const std::map<std::int64_t, std::string_view>& kept) const {
    std::set<std::int64_t> needed;
    std::set<std::int64_t> worth_keeping;
    for (const auto& [number, reason] : kept) {
      for (const std::int64_t base : steps_.all().at(number).bases) {
        if (!needed.insert(base).second || reason == kept_as_latest || reason == kept_as_recent)
          worth_keeping.insert(base);
      }
    }
    return worth_keeping;
  }

  void remove_expired() {
    const auto kept = steps_to_keep(steps_.usable(), options_.retention);
    const std::set<std::int64_t> bases = find_bases_to_keep(kept);
    const Location run = folder();
    // The superseded go first, since each would count again without the lower step that supersedes it.
    std::vector<FoundStep> superseded;
    std::vector<FoundStep> expired;
    for (const auto& [number, step] : steps_.all()) {
      if (!step.record || kept.contains(number) || bases.contains(number) || !step.damage.empty()) continue;
      const Location file = run / step_file_name(number);
      (step.is_superseded ? superseded : expired)
          .push_back({.place = file, .files = {file}, .bases = step.bases.size()});
    }
    PruneReport report;
    remove_steps(run, std::move(superseded), {}, {.threads = options_.save.threads}, report);
    remove_steps(run, std::move(expired), {}, {.threads = options_.save.threads}, report);
  }

  std::filesystem::path path_;
  ManagerOptions options_;
  std::optional<FolderLock> lock_;
  ManagedSteps steps_;
  /// Of this manager's last save. 0 before its first.
  std::int64_t own_sequence_ = 0;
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
