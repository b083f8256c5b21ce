// Decides which steps of a run are kept.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "tensorctl/run.h"

namespace tensorctl {

using MetricsByStep = std::map<std::int64_t, Metrics>;

/// Throws Error: invalid_argument.
void check_retention(const Retention& retention);

/// The steps that have a number for the metric, the best first.
[[nodiscard]] std::vector<std::int64_t> rank_by_metric(const MetricsByStep& steps, const Retention& retention);

/// Each step that is kept, with the first reason that holds for it.
[[nodiscard]] std::map<std::int64_t, std::string_view> steps_to_keep(const MetricsByStep& steps,
                                                                     const Retention& retention);

inline constexpr std::string_view kept_as_latest = "latest";
inline constexpr std::string_view kept_as_recent = "recent";

}  // namespace tensorctl
