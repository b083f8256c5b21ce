// Applies the rules to each series of a folder, and spares whatever it is not sure about.
#include <algorithm>
#include <functional>
#include <set>

#include "catalog/open.h"
#include "core/ascii.h"
#include "core/fail.h"
#include "core/storages.h"
#include "io/file_set.h"
#include "ops/run/removal.h"
#include "ops/run/retention.h"
#include "tensorctl/verify.h"

namespace tensorctl {
namespace {

class Pruner {
 public:
  Pruner(Location run, const PruneOptions& options)
      : run_(std::move(run)),
        options_(options),
        steps_(find_steps(run_, {.limits = options.limits})),
        reasons_(steps_.size()) {}

  PruneReport run() {
    std::map<std::string, std::vector<std::size_t>> by_series;
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      reasons_[index] = reason_to_stay_out(steps_[index]);
      if (reasons_[index].empty() && !steps_[index].is_superseded) by_series[steps_[index].series].push_back(index);
    }
    require_known_metric();
    for (auto& series : by_series) apply_rules(series.second);
    spare_what_the_latest_need();
    spare_link_targets();
    spare_the_current_tag();
    const bool removes_any = std::any_of(reasons_.begin(), reasons_.end(), std::mem_fn(&std::string::empty));
    for (std::size_t index = 0; index < steps_.size() && removes_any; ++index) {
      if (reasons_[index] == kept_as_latest) check_latest(index);
    }

    PruneReport report{.is_dry_run = options_.dry_run};
    std::vector<FoundStep> kept;
    std::vector<FoundStep> doomed;
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      (reasons_[index].empty() ? doomed : kept).push_back(steps_[index]);
      if (!reasons_[index].empty()) report.kept.push_back({steps_[index].place.label(), reasons_[index]});
    }
    remove_steps(run_, std::move(doomed), kept, options_, report);
    return report;
  }

 private:
  /// Such a checkpoint is kept, and takes no place from another.
  static std::string reason_to_stay_out(const FoundStep& found) {
    if (found.problem) return "it does not open: " + found.problem->detail();
    return found.is_named_by_step ? "" : "its name does not say that it is a step";
  }

  /// A mistyped name must not cost the best step.
  void require_known_metric() const {
    if (!options_.retention.keep_best) return;
    std::set<std::string_view> known;
    for (const FoundStep& found : steps_) {
      for (const auto& metric : found.metrics) known.insert(metric.first);
    }
    if (known.contains(options_.retention.metric)) return;
    const std::vector<std::string> names(known.begin(), known.end());
    fail(ErrorCode::not_found, "no checkpoint records the metric {}; they have {}", quote(options_.retention.metric),
         names.empty() ? "none" : name_list(names));
  }

  void apply_rules(std::vector<std::size_t>& series) {
    const auto is_earlier_epoch = [&](std::size_t left, std::size_t right) {
      return steps_[left].epoch < steps_[right].epoch;
    };
    if (!std::is_sorted(series.begin(), series.end(), is_earlier_epoch)) {
      for (const std::size_t index : series) reasons_[index] = "its series' steps and epochs are in different orders";
      return;
    }
    // A framework fills a folder file by file, and may be at it now.
    if (series.size() > 1 && steps_[series.back()].place.is_folder() &&
        steps_[series.back()].files.size() < steps_[series.end()[-2]].files.size()) {
      reasons_[series.back()] = "it has fewer files than the step before, and may be unfinished";
      series.pop_back();
    }
    MetricsByStep metrics;
    for (const std::size_t index : series)
      metrics[steps_[index].step.value_or(0)].insert(steps_[index].metrics.begin(), steps_[index].metrics.end());
    const std::map<std::int64_t, std::string_view> kept = steps_to_keep(metrics, options_.retention);
    for (const std::size_t index : series) {
      if (const auto reason = kept.find(steps_[index].step.value_or(0)); reason != kept.end())
        reasons_[index] = reason->second;
    }
  }

  /// Several series may be the ranks of one run, whose last whole step is that of the rank that is furthest behind.
  void spare_what_the_latest_need() {
    for (std::size_t latest = 0; latest < steps_.size(); ++latest) {
      for (std::size_t index = 0; index < steps_.size() && reasons_[latest] == kept_as_latest; ++index) {
        if (!reasons_[index].empty() || steps_[index].is_superseded) continue;
        if (steps_[index].step == steps_[latest].step) reasons_[index] = "it is the latest step of another series";
        if (steps_[latest].names_of_best.contains(steps_[index].place.name()))
          reasons_[index] = "the Trainer names it as its best";
      }
    }
  }

  void spare_link_targets() {
    for (const std::string& name : run_.list()) {
      const Location link = run_ / name;
      if (link.stat_entry().kind != FileKind::link) continue;
      const auto is_target = [&](const Location& place) { return is_same_file(link, place); };
      for (std::size_t index = 0; index < steps_.size(); ++index) {
        const FoundStep& found = steps_[index];
        if (reasons_[index].empty() &&
            (is_target(found.place) || std::any_of(found.files.begin(), found.files.end(), is_target)))
          reasons_[index] = text("the link {} leads to it", quote(name));
      }
    }
  }

  /// Empty where there is no such file.
  [[nodiscard]] std::string read_pointer(std::string_view name) const {
    constexpr std::uint64_t longest_tag = 1024;
    if (!(run_ / name).is_file()) return {};
    const StoragePtr file = (run_ / name).open();
    const std::string content = read_string(*file, 0, std::min(file->size(), longest_tag));
    const std::string_view tag = without_leading_space(content);
    return std::string(tag.substr(0, tag.find_last_not_of(" \t\r\n") + 1));
  }

  /// DeepSpeed resumes from the folder that one file names, and verl and Megatron from the step that another has.
  /// That need not be the highest.
  void spare_the_current_tag() {
    constexpr std::string_view tag_file = "latest";
    constexpr std::string_view step_file = "latest_checkpointed_iteration.txt";
    const std::string tag = read_pointer(tag_file);
    const std::string step = read_pointer(step_file);
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const FoundStep& found = steps_[index];
      if (!reasons_[index].empty()) continue;
      if (found.place.name() == tag) reasons_[index] = text("the file {} names it", quote(tag_file));
      if (found.step && std::to_string(*found.step) == step)
        reasons_[index] = text("the file {} names it", quote(step_file));
    }
  }

  [[nodiscard]] VerifyReport verify_step(std::size_t index, bool finite) const {
    return verify(std::filesystem::path(steps_[index].place.label()),
                  {.load = {.limits = options_.limits}, .threads = options_.threads, .finite = finite});
  }

  /// Infinities do not count, since a mask may hold them.
  static bool has_nans(const VerifyReport& report) {
    return std::any_of(report.non_finite.begin(), report.non_finite.end(), [](const NonFiniteTensor& tensor) {
      return tensor.nans != 0 && tensor.role != Role::bookkeeping;
    });
  }

  /// A run that has diverged must not lose the step from which it could go on.
  void check_latest(std::size_t latest) {
    const VerifyReport values = verify_step(latest, true);
    if (values.problems.empty()) return;
    require_intact(verify_step(latest, false));
    if (!has_nans(values)) return;
    for (std::size_t index = latest; index-- > 0;) {
      const FoundStep& found = steps_[index];
      if (found.series != steps_[latest].series || found.is_superseded || found.problem) continue;
      const VerifyReport earlier = verify_step(index, true);
      if (has_nans(earlier) || (!earlier.problems.empty() && !verify_step(index, false).problems.empty())) continue;
      if (reasons_[index].empty()) {
        reasons_[index] = earlier.unread.empty() ? "it is the latest step without NaNs"
                                                 : "it is the latest step without NaNs in the parts that could be read";
      }
      return;
    }
  }

  static void require_intact(const VerifyReport& report) {
    if (report.problems.empty()) return;
    const Error& problem = report.problems.front();
    throw Error(problem.code(),
                text("nothing was removed, since the latest step is {}: {}", to_string(report.status), problem.what()),
                problem.error_number());
  }

  Location run_;
  const PruneOptions& options_;
  std::vector<FoundStep> steps_;
  /// Why each is kept. Empty for one that goes.
  std::vector<std::string> reasons_;
};

}  // namespace

PruneReport prune(const std::filesystem::path& run, const PruneOptions& options) {
  if (run.empty()) fail(ErrorCode::not_found, "the path is empty");
  if (!options.retention.has_rule())
    fail(ErrorCode::invalid_argument, "say which steps to keep: the last, the best, or those on an interval");
  check_retention(options.retention);
  return Pruner(locate(run), options).run();
}

}  // namespace tensorctl
