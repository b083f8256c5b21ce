// Makes both sides dense over only the rows that either has.
#include "ops/measure/diff_slices.h"

#include <algorithm>

#include "core/fail.h"
#include "tensorctl/indexed_slices.h"

namespace tensorctl {
namespace {

Tensor on_rows(Tensor tensor, std::vector<std::int64_t> indices, const std::vector<std::int64_t>& rows) {
  for (std::int64_t& index : indices) index = std::lower_bound(rows.begin(), rows.end(), index) - rows.begin();
  auto parts = std::make_shared<Sparse>(*tensor.sparse);
  parts->indices = make_tensor("", parts->indices.shape, std::move(indices));
  tensor.sparse = std::move(parts);
  tensor.shape.front() = std::ssize(rows);
  tensor.quantization = nullptr;
  tensor.placement = nullptr;
  return tensor;
}

}  // namespace

std::uint64_t CommonRows::dense_index(std::uint64_t index) const {
  if (a.element_count() == 0) return 0;
  const std::uint64_t row_elements = a.element_count() / rows.size();
  return static_cast<std::uint64_t>(rows[index / row_elements]) * row_elements + index % row_elements;
}

std::unique_ptr<const CommonRows> find_common_rows(const Tensor& a, const Tensor& b) {
  if (!is_indexed_slices(a) || !is_indexed_slices(b)) return nullptr;
  const auto indices_of = [](const Tensor& tensor) {
    return in_tensor(tensor.name, [&] { return IndexedSlices::from_sparse(tensor).read_indices(); });
  };
  const std::vector<std::int64_t> in_a = indices_of(a);
  const std::vector<std::int64_t> in_b = indices_of(b);
  std::vector<std::int64_t> rows = in_a;
  rows.insert(rows.end(), in_b.begin(), in_b.end());
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  // An index that is out of range is left for the usual path to report.
  if (!rows.empty() && rows.back() >= a.shape.front()) return nullptr;
  return std::make_unique<CommonRows>(CommonRows{on_rows(a, in_a, rows), on_rows(b, in_b, rows), rows});
}

}  // namespace tensorctl
