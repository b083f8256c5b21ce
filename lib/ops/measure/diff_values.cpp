// Reads both sides in step, and merges the differences of their pieces.
#include "ops/measure/diff_values.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "numeric/numbers.h"
#include "ops/measure/diff_slices.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

Difference compare_strings(const TensorPair& pair) {
  const std::vector<std::string> a = read_strings(*pair.a);
  const std::vector<std::string> b = read_strings(*pair.b);
  return {.mismatched = std::inner_product(a.begin(), a.end(), b.begin(), std::uint64_t{0}, std::plus<>(),
                                           std::not_equal_to<>())};
}

bool have_same_quantization(const Tensor& a, const Tensor& b) {
  if (!a.quantization || !b.quantization) return a.quantization == b.quantization;
  const auto same = [](const std::vector<double>& left, const std::vector<double>& right) {
    return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                      [](double one, double other) { return one == other || (std::isnan(one) && std::isnan(other)); });
  };
  return a.quantization->axis == b.quantization->axis && same(a.quantization->scales, b.quantization->scales) &&
         same(a.quantization->zero_points, b.quantization->zero_points);
}

Shape coordinates(std::uint64_t flat_index, const Shape& shape) {
  Shape position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0 && shape[axis] != 0;) {
    position[axis] = static_cast<std::int64_t>(flat_index) % shape[axis];
    flat_index /= static_cast<std::uint64_t>(shape[axis]);
  }
  return position;
}

}  // namespace

std::vector<Difference> compare_pairs(std::span<const TensorPair> pairs, const std::optional<Tolerance>& tolerance,
                                      unsigned threads) {
  struct Job {
    std::size_t pair;
    std::uint64_t elements;
    std::uint64_t step;
    std::unique_ptr<const CommonRows> rows;
  };
  std::vector<Difference> differences(pairs.size());
  std::vector<Job> jobs;
  std::vector<ScanItem> items;
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    const auto& [a, b] = pairs[index];
    if (a->dtype == DType::string) {
      differences[index] = compare_strings(pairs[index]);
      continue;
    }
    const std::uint64_t step = std::min(elements_per_piece(a->dtype), elements_per_piece(b->dtype));
    std::unique_ptr<const CommonRows> rows = find_common_rows(*a, *b);
    items.push_back({a->name,
                     {content_of(rows ? rows->a : *a), bytes_of_elements(a->dtype, step)},
                     {content_of(rows ? rows->b : *b), bytes_of_elements(b->dtype, step)}});
    jobs.push_back({index, (rows ? rows->a : *a).element_count(), step, std::move(rows)});
  }

  const auto compare_piece = [&](const Piece& piece) {
    const Job& job = jobs[piece.item];
    const auto& [a, b] = pairs[job.pair];
    return compare_elements({a->dtype, piece.first}, {b->dtype, piece.second},
                            std::min(job.step, job.elements - piece.index * job.step),
                            a->dtype == b->dtype ? tolerance : tolerance.value_or(Tolerance()));
  };
  scan(items, {.threads = threads}, compare_piece, [&](const Piece& piece, const Difference& difference) {
    differences[jobs[piece.item].pair].append(difference, piece.index * jobs[piece.item].step);
  });
  for (const Job& job : jobs) {
    if (!job.rows) continue;
    for (Peak* peak : {&differences[job.pair].max_abs, &differences[job.pair].max_rel})
      peak->index = job.rows->dense_index(peak->index);
  }
  return differences;
}

std::string difference_in_meaning(const Tensor& a, const Tensor& b) {
  if (!have_same_quantization(a, b)) return "the quantization scales or zero points differ";
  if (a.placement && b.placement && *a.placement != *b.placement) return "the places in the larger tensor differ";
  return {};
}

std::optional<Tensor> transposed(const Tensor& tensor) {
  if (tensor.shape.size() != 2 || tensor.sparse || tensor.quantization || !info(tensor.dtype).is_addressable())
    return std::nullopt;
  Tensor view = tensor;
  view.placement.reset();
  if (view.strides.empty()) view.strides = row_major_strides(view.shape);
  std::swap(view.shape[0], view.shape[1]);
  std::swap(view.strides[0], view.strides[1]);
  return view;
}

double relative_l2_of(const Difference& difference) {
  if (difference.squared_error == 0) return 0;
  return static_cast<double>(std::sqrt(difference.squared_error / difference.squares_b));
}

Distance distance_of(const Difference& difference, const Shape& shape) {
  const SumOfSquares dot_product = (difference.squares_a + difference.squares_b - difference.squared_error) / 2;
  const SumOfSquares norms = std::sqrt(difference.squares_a) * std::sqrt(difference.squares_b);
  const bool none_is_finite = difference.non_finite_pairs != 0 && difference.non_finite_pairs == element_count(shape);
  return {.max_abs = difference.max_abs.value,
          .max_abs_at = coordinates(difference.max_abs.index, shape),
          .max_rel = none_is_finite ? NAN : difference.max_rel.value,
          .max_rel_at = coordinates(difference.max_rel.index, shape),
          .relative_l2 = none_is_finite ? NAN : relative_l2_of(difference),
          .cosine = norms == 0 ? NAN : std::clamp(static_cast<double>(dot_product / norms), -1.0, 1.0)};
}

}  // namespace tensorctl
