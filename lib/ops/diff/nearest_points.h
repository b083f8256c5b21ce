// Finds the points nearest to another in three dimensions, in about logarithmic time: a k-d tree in one array.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace tensorctl {

class NearestPoints {
 public:
  using Place = std::array<double, 3>;

  struct Point {
    Place place;
    std::size_t id;
  };

  struct Query {
    Place place;
    /// No coordinate may differ by more.
    double reach;
    std::size_t most;
    std::function<bool(std::size_t id)> accepts;
  };

  /// The coordinates must be finite.
  explicit NearestPoints(std::vector<Point> points);

  /// The ids of the nearest points, by the sum of the differences in their coordinates, the nearest first.
  [[nodiscard]] std::vector<std::size_t> find(const Query& query) const;

 private:
  std::vector<Point> points_;
};

}  // namespace tensorctl
