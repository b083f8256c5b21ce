// What a manager knows of the steps in its folder.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/location.h"
#include "ops/run/retention.h"
#include "ops/run/step_record.h"

namespace tensorctl {

struct ManagedStep {
  std::int64_t number = 0;
  /// True for the folder of a rank set.
  bool is_set = false;
  /// Of its file, or of its index.
  FileStatus status{};
  /// Of all its files, without its bases.
  std::uint64_t byte_size = 0;
  /// Nothing for a file that no manager wrote, which is restored but never removed.
  std::optional<StepRecord> record{};
  /// The steps of its chain, the nearest first.
  std::vector<std::int64_t> bases{};
  /// Empty unless it is known to be damaged.
  std::string damage{};
  bool is_superseded = false;

  [[nodiscard]] bool is_usable() const { return damage.empty() && !is_superseded; }
};

class ManagedSteps {
 public:
  /// Lists the folder, and opens the files that are new or changed. Adds a warning for each that is damaged.
  /// Throws any other Error, since that says nothing about the run.
  void refresh(const Location& run, std::vector<std::string>& warnings);

  /// It holds until the file changes.
  void mark_damaged(std::int64_t step, std::string damage) { steps_.at(step).damage = std::move(damage); }

  [[nodiscard]] const std::map<std::int64_t, ManagedStep>& all() const { return steps_; }
  /// The files and folders that a later save of the same step, in the other form, has replaced.
  [[nodiscard]] const std::vector<ManagedStep>& replaced() const { return replaced_; }
  /// The steps whose folder a manager was still writing or removing.
  [[nodiscard]] const std::vector<std::int64_t>& unfinished() const { return unfinished_; }
  /// Throws Error (corrupt) if there are damaged steps and no others.
  [[nodiscard]] MetricsByStep usable() const;
  [[nodiscard]] std::int64_t last_sequence() const;

 private:
  [[nodiscard]] const ManagedStep* find_known(const ManagedStep& seen) const;
  void find_superseded();

  std::map<std::int64_t, ManagedStep> steps_;
  std::vector<ManagedStep> replaced_;
  std::vector<std::int64_t> unfinished_;
};

[[nodiscard]] std::string step_name(std::int64_t step, bool is_set);
/// The reverse, for both forms.
[[nodiscard]] std::optional<std::int64_t> find_step_named(std::string_view name);
[[nodiscard]] inline bool is_link(const Location& place) { return place.stat_entry().kind == FileKind::link; }
/// The file by which the step opens.
[[nodiscard]] Location entry_of(const Location& run, const ManagedStep& step);
/// True if the error means that the file's bytes, or those of a base, are wrong or gone.
[[nodiscard]] bool is_damage(const Error& error);

}  // namespace tensorctl
