// Finds the nearest name by edit distance.
#include "tensorctl/suggest.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "ops/edit/metadata_paths.h"
#include "tensorctl/error.h"
#include "tensorctl/text.h"

namespace tensorctl {
namespace {

constexpr std::size_t longest_compared = 300;

/// Counts insertions, deletions, replacements and swaps of neighbours, up to `too_many`. Letter case is free.
std::size_t edit_distance(std::string_view from, std::string_view to, std::size_t too_many) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(from[i - 1])) == std::tolower(static_cast<unsigned char>(to[j - 1]));
  };
  std::vector<std::size_t> older(to.size() + 1);
  std::vector<std::size_t> previous(to.size() + 1);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) row[j] = std::min(row[j], older[j - 2] + 1);
    }
    if (*std::min_element(row.begin(), row.end()) > too_many) return too_many;
  }
  return row.back();
}

}  // namespace

std::string suggestion(std::string_view word, std::span<const std::string_view> candidates) {
  if (word.empty() || word.size() > longest_compared) return {};
  const std::string_view* nearest = nullptr;
  const std::string_view* containing = nullptr;
  std::size_t least = std::min<std::size_t>((word.size() + 1) / 3, 4) + 1;
  for (const std::string_view& candidate : candidates) {
    const bool contains = word.size() > 2 && candidate.find(word) != std::string_view::npos;
    if (contains && (containing == nullptr || candidate.size() < containing->size())) containing = &candidate;
    if (std::max(word.size(), candidate.size()) - std::min(word.size(), candidate.size()) >= least) continue;
    if (const std::size_t distance = edit_distance(word, candidate, least); distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  const std::string_view* best = containing != nullptr && (nearest == nullptr || least > 1) ? containing : nearest;
  return best == nullptr ? "" : " (did you mean " + quote(*best) + "?)";
}

std::string suggestion(std::string_view word, const Checkpoint& checkpoint) {
  std::vector<std::string_view> names;
  names.reserve(checkpoint.tensors().size());
  for (const Tensor& tensor : checkpoint.tensors()) names.emplace_back(tensor.name);
  return suggestion(word, names);
}

const Tensor& tensor_or_suggest(const Checkpoint& checkpoint, std::string_view name, std::string_view file) {
  if (const Tensor* tensor = checkpoint.find(name)) return *tensor;
  std::string hint = suggestion(name, checkpoint);
  if (hint.empty()) hint = suggest_path(checkpoint.metadata, name);
  Error error(ErrorCode::not_found, "there is no tensor or metadata key " + quote(name) + hint);
  error.add_file(file);
  throw std::move(error);
}

}  // namespace tensorctl
