// The checkpoints of a training run, whoever wrote them: what happened from step to step, and thinning them out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/load_options.h"
#include "tensorctl/selection.h"

namespace tensorctl {

using Metrics = std::map<std::string, double>;

enum class BestMetric : std::uint8_t { min, max };

/// Which steps are kept: the union of the rules that are set, and always the latest. Without a rule, all are.
struct Retention {
  std::optional<std::uint64_t> keep_last{};
  /// Keeps the steps that are multiples of this.
  std::optional<std::uint64_t> keep_every{};
  /// By `metric`. A step that lacks it, or where it is NaN, is never among the best. Of equals, the earlier wins.
  std::optional<std::uint64_t> keep_best{};
  std::string metric{};
  BestMetric mode = BestMetric::min;

  [[nodiscard]] bool has_rule() const { return keep_last || keep_every || keep_best; }
};

struct LogOptions {
  Selection selection{};
  LoadOptions load{};
  unsigned threads = 0;
  bool dequantize = false;
};

/// The weights whose names agree up to their first number, such as "h.3", or else up to their last dot.
struct LayerDrift {
  std::string name{};
  /// Nothing where none of them has a counterpart in the step before.
  std::optional<double> relative_l2{};
  std::uint64_t non_finite = 0;
};

/// The figures cover weights, and leave out optimizer state and bookkeeping.
struct LoggedStep {
  /// Nothing where neither the name nor the content tells.
  std::optional<std::int64_t> step{};
  std::string path{};
  /// Of all its files, without its bases.
  std::uint64_t byte_size = 0;
  Metrics metrics{};
  /// The path of the step that it was compared with. Empty if there is none.
  std::string compared_with{};
  /// Over the values that are finite in both, and relative to this step's.
  std::optional<double> relative_l2{};
  /// NaNs and infinities. Nothing where the step could not be read.
  std::optional<std::uint64_t> non_finite{};
  /// The layers with NaNs or infinities that the step before did not have. A first step may have infinities, as in
  /// masks.
  std::vector<std::string> bad_layers{};
  std::vector<LayerDrift> layers{};
  /// Why it could not be read. One printable line, or empty.
  std::string problem{};
  /// What the figures do not cover.
  std::vector<Unread> unread{};

  [[nodiscard]] bool is_bad() const { return !bad_layers.empty() || !problem.empty(); }
};

struct LogReport {
  /// In the order of their steps. Those without one come last.
  std::vector<LoggedStep> steps{};

  /// Null if no step is bad.
  [[nodiscard]] const LoggedStep* first_bad() const;
};

/// Compares each checkpoint in a folder with the one before, in bounded memory. What is wrong with one goes into its
/// row. Throws Error: not_found (no checkpoints), invalid_argument, io (listing, or the network).
[[nodiscard]] LogReport log_run(const std::filesystem::path& run, const LogOptions& options = {});

struct PruneOptions {
  Retention retention{};
  bool dry_run = false;
  unsigned threads = 0;
  Limits limits{};
};

struct KeptStep {
  std::string path{};
  /// A few printable words, such as "latest".
  std::string reason{};
};

struct PruneReport {
  std::vector<KeptStep> kept{};
  /// In the order of their removal, in which no file outlives its base.
  std::vector<std::string> removed{};
  /// The incremental files that needed a removed one, and were rewritten first.
  std::vector<std::string> made_standalone{};
  std::uint64_t removed_bytes = 0;
  bool is_dry_run = false;
};

/// Removes the checkpoints of a folder that the rules do not keep, after verifying the latest. It leaves whatever does
/// not open, and whatever is not clearly a step of the run. Throws Error: invalid_argument, not_found, corrupt (nothing
/// was removed), unsupported, io.
PruneReport prune(const std::filesystem::path& run, const PruneOptions& options);

}  // namespace tensorctl
