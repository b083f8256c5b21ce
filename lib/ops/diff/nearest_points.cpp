// A k-d tree.
#include "ops/diff/nearest_points.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tensorctl {
namespace {

using Point = NearestPoints::Point;
/// Distances and ids, the nearest first.
using Neighbours = std::vector<std::pair<double, std::size_t>>;

constexpr std::size_t next_axis(std::size_t axis) { return (axis + 1) % std::tuple_size_v<NearestPoints::Place>; }

/// Puts the median along `axis` in the middle, and does the same on each side of it along the next axis.
void arrange_as_tree(std::span<Point> points, std::size_t axis) {
  if (points.size() < 2) return;
  const std::size_t middle = points.size() / 2;
  std::nth_element(points.begin(), points.begin() + static_cast<std::ptrdiff_t>(middle), points.end(),
                   [&](const Point& left, const Point& right) {
                     return std::pair(left.place[axis], left.id) < std::pair(right.place[axis], right.id);
                   });
  arrange_as_tree(points.first(middle), next_axis(axis));
  arrange_as_tree(points.subspan(middle + 1), next_axis(axis));
}

void offer_point(const Point& point, const NearestPoints::Query& query, Neighbours& found) {
  std::pair neighbour(0.0, point.id);
  for (std::size_t axis = 0; axis < point.place.size(); ++axis) {
    const double gap = std::abs(point.place[axis] - query.place[axis]);
    if (gap > query.reach) return;
    neighbour.first += gap;
  }
  if ((found.size() == query.most && neighbour >= found.back()) || !query.accepts(point.id)) return;
  found.insert(std::upper_bound(found.begin(), found.end(), neighbour), neighbour);
  if (found.size() > query.most) found.pop_back();
}

void search_tree(std::span<const Point> points, std::size_t axis, const NearestPoints::Query& query,
                 Neighbours& found) {
  if (points.empty()) return;
  const std::size_t middle = points.size() / 2;
  offer_point(points[middle], query, found);
  const double beyond = query.place[axis] - points[middle].place[axis];
  const std::span<const Point> below = points.first(middle);
  const std::span<const Point> above = points.subspan(middle + 1);
  search_tree(beyond <= 0 ? below : above, next_axis(axis), query, found);
  const bool may_be_nearer = found.size() < query.most || std::abs(beyond) < found.back().first;
  if (std::abs(beyond) <= query.reach && may_be_nearer)
    search_tree(beyond <= 0 ? above : below, next_axis(axis), query, found);
}

}  // namespace

NearestPoints::NearestPoints(std::vector<Point> points) : points_(std::move(points)) { arrange_as_tree(points_, 0); }

std::vector<std::size_t> NearestPoints::find(const Query& query) const {
  Neighbours found;
  search_tree(points_, 0, query, found);
  std::vector<std::size_t> ids;
  for (const auto& [distance, id] : found) ids.push_back(id);
  return ids;
}

}  // namespace tensorctl
