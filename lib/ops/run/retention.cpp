// Takes the union of the rules.
#include "ops/run/retention.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"

namespace tensorctl {

void check_retention(const Retention& retention) {
  if (retention.keep_every == std::uint64_t{0})
    fail(ErrorCode::invalid_argument, "the interval of the steps to keep cannot be 0");
  if (retention.keep_best && retention.metric.empty())
    fail(ErrorCode::invalid_argument, "keeping the best steps needs the name of a metric");
}

std::vector<std::int64_t> rank_by_metric(const MetricsByStep& steps, const Retention& retention) {
  std::vector<std::pair<double, std::int64_t>> scores;
  for (const auto& [step, metrics] : steps) {
    const auto found = metrics.find(retention.metric);
    if (found != metrics.end() && !std::isnan(found->second))
      scores.emplace_back(retention.mode == BestMetric::min ? found->second : -found->second, step);
  }
  std::sort(scores.begin(), scores.end());
  std::vector<std::int64_t> ranked(scores.size());
  std::transform(scores.begin(), scores.end(), ranked.begin(), [](const auto& score) { return score.second; });
  return ranked;
}

std::map<std::int64_t, std::string_view> steps_to_keep(const MetricsByStep& steps, const Retention& retention) {
  std::map<std::int64_t, std::string_view> kept;
  std::uint64_t later = 0;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step, ++later) {
    if (later == 0 || later < retention.keep_last.value_or(0) || !retention.has_rule())
      kept.emplace(step->first, later == 0 ? kept_as_latest : kept_as_recent);
  }
  const std::vector<std::int64_t> ranked = rank_by_metric(steps, retention);
  for (std::size_t rank = 0; rank < ranked.size() && rank < retention.keep_best.value_or(0); ++rank)
    kept.emplace(ranked[rank], "among the best");
  for (const auto& entry : steps) {
    if (retention.keep_every && static_cast<std::uint64_t>(entry.first) % *retention.keep_every == 0)
      kept.emplace(entry.first, "on the interval");
  }
  return kept;
}

}  // namespace tensorctl
