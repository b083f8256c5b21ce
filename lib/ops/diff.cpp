#include "tensorctl/diff.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>
#include <set>
#include <unordered_set>

#include "codec/numbers.h"
#include "core/fail.h"
#include "ops/diff_content.h"
#include "ops/diff_prefix.h"
#include "ops/diff_structure.h"
#include "ops/diff_values.h"
#include "ops/expansion.h"
#include "ops/hashes.h"
#include "ops/selector.h"
#include "tensorctl/content.h"
#include "tensorctl/indexed_slices.h"

namespace tensorctl {
namespace {

constexpr std::array<std::string_view, 7> status_names = {"changed",    "added", "removed", "renamed",
                                                          "transposed", "dtype", "shape"};

TensorType type_of(const Tensor& tensor) { return {tensor.dtype, tensor.shape}; }

bool allows(const DiffOptions& options, DiffStatus status) {
  return std::find(options.allow.begin(), options.allow.end(), status) != options.allow.end();
}

class Differ {
 public:
  Differ(const Checkpoint& a, const Checkpoint& b, const DiffOptions& options) : a_(a), b_(b), options_(options) {}

  DiffReport run() {
    if (options_.match == Match::content) pair_by_content();
    compare_by_name();
    for (const Tensor& tensor : b_.tensors()) {
      if (find_namesake(b_, tensor, a_) == nullptr && !settled_.contains(&tensor))
        report_.tensors.push_back({.name = tensor.name, .status = DiffStatus::added, .b = type_of(tensor)});
    }
    if (allows(options_, DiffStatus::dtype)) find_changed_beyond_dtype();
    find_transposed();
    if (options_.match == Match::name) {
      find_renamed();
      report_.suggested_rename = find_prefix_rename(a_, b_);
    }
    if (squared_error_ != 0) report_.relative_l2 = std::sqrt(squared_error_ / squares_b_);
    return std::move(report_);
  }

 private:
  void pair_by_content() {
    const std::vector<ContentMatch> matches = match_by_content(a_, b_, options_);
    std::unordered_set<const Tensor*> matched;
    for (const ContentMatch& match : matches) matched.insert({match.a, match.b});
    // A tensor without a match is compared with its namesake, even if that one has a match elsewhere.
    const auto is_settled = [&](const Tensor* tensor, const Checkpoint& other_side) {
      const Tensor* namesake = other_side.find(tensor->name);
      return namesake == nullptr || matched.contains(namesake);
    };
    for (const ContentMatch& match : matches) {
      if (is_settled(match.b, a_)) settled_.insert(match.b);
      if (!is_settled(match.a, b_)) continue;
      if (settled_.insert(match.a).second) ++report_.matching;
      report_.matching_max_abs = std::max(report_.matching_max_abs, match.max_abs);
      report_.matches.push_back({match.a->name, match.b->name, match.is_transposed});
    }
  }

  void compare_by_name() {
    std::vector<TensorPair> pairs;
    for (const Tensor& a : a_.tensors()) {
      const Tensor* b = settled_.contains(&a) ? nullptr : find_namesake(a_, a, b_);
      if (b != nullptr && a.shape == b->shape && (a.dtype == b->dtype || are_comparable(a.dtype, b->dtype)))
        pairs.push_back({&a, b});
    }
    const std::vector<Difference> differences = compare_pairs(pairs, options_.tolerance, options_.threads);
    std::size_t next = 0;
    for (const Tensor& a : a_.tensors()) {
      if (settled_.contains(&a)) continue;
      if (next < pairs.size() && pairs[next].a == &a) {
        judge(pairs[next], differences[next]);
        ++next;
      } else if (const Tensor* b = b_.find(a.name)) {
        report_.tensors.push_back({.name = a.name,
                                   .status = a.shape == b->shape ? DiffStatus::dtype : DiffStatus::shape,
                                   .a = type_of(a),
                                   .b = type_of(*b)});
      } else {
        report_.tensors.push_back({.name = a.name, .status = DiffStatus::removed, .a = type_of(a)});
      }
    }
  }

  void judge(const TensorPair& pair, const Difference& difference) {
    const auto& [a, b] = pair;
    report_.compared_elements += a->element_count();
    report_.mismatched_elements += difference.mismatched;
    // Counters and indices would drown out the weights.
    if (!is_integer(b->dtype)) {
      squared_error_ += difference.squared_error;
      squares_b_ += difference.squares_b;
    }
    const bool dtype_differs = a->dtype != b->dtype && !options_.tolerance;
    std::string remark = difference_in_meaning(*a, *b);
    if (!dtype_differs && difference.mismatched == 0 && remark.empty()) {
      ++report_.matching;
      report_.matches.push_back({a->name, b->name});
      report_.matching_max_abs = std::max(report_.matching_max_abs, difference.max_abs.value);
      return;
    }
    TensorDiff& entry =
        report_.tensors.emplace_back(TensorDiff{.name = a->name,
                                                .status = dtype_differs ? DiffStatus::dtype : DiffStatus::changed,
                                                .a = type_of(*a),
                                                .b = type_of(*b),
                                                .mismatched = difference.mismatched,
                                                .remark = std::move(remark)});
    if (are_comparable(a->dtype, b->dtype)) entry.distance = distance_of(difference, a->shape);
    // A square matrix can only have been transposed if its norm is the same, which saves rereading all the others.
    if (!dtype_differs && entry.distance && entry.distance->cosine < 0.9999 &&
        std::abs(difference.squares_a - difference.squares_b) <=
            (options_.tolerance ? 1e-3 : 1e-9) * difference.squares_b) {
      same_norm_.emplace(a->name, difference);
    }
  }

  /// Excusing a dtype must not excuse other values than a cast gives.
  void find_changed_beyond_dtype() {
    const auto is_cast_of = [&](const Tensor& result, const Tensor& source) {
      if (!is_cast_target(result.dtype) || !is_cast_target(source.dtype)) return false;
      const Tensor rounded = cast(source, result.dtype);
      return compare_pairs(std::array{TensorPair{&result, &rounded}}, Tolerance(), options_.threads)[0].mismatched == 0;
    };
    for (TensorDiff& entry : report_.tensors) {
      if (entry.status != DiffStatus::dtype || entry.mismatched.value_or(0) == 0) continue;
      const Tensor& a = a_.at(entry.name);
      const Tensor& b = b_.at(entry.name);
      if (!is_cast_of(b, a) && !is_cast_of(a, b)) entry.status = DiffStatus::changed;
    }
  }

  void find_transposed() {
    std::vector<Tensor> views;
    std::vector<TensorDiff*> suspects;
    for (TensorDiff& entry : report_.tensors) {
      if (entry.status != DiffStatus::shape && !same_norm_.contains(entry.name)) continue;
      const Tensor& b = b_.at(entry.name);
      std::optional<Tensor> view = transposed(a_.at(entry.name));
      if (!view || view->shape != b.shape || b.quantization) continue;
      if (view->dtype != b.dtype && !(options_.tolerance && are_comparable(view->dtype, b.dtype))) continue;
      views.push_back(std::move(*view));
      suspects.push_back(&entry);
    }
    std::vector<TensorPair> pairs;
    pairs.reserve(views.size());
    for (const Tensor& view : views) pairs.push_back({&view, &b_.at(view.name)});
    const std::vector<Difference> differences = compare_pairs(pairs, options_.tolerance, options_.threads);
    for (std::size_t index = 0; index < suspects.size(); ++index) {
      if (differences[index].mismatched != 0) continue;
      if (const auto counted = same_norm_.find(suspects[index]->name); counted != same_norm_.end()) {
        report_.mismatched_elements -= counted->second.mismatched;
        if (!is_integer(views[index].dtype)) squared_error_ -= std::min(squared_error_, counted->second.squared_error);
      }
      suspects[index]->status = DiffStatus::transposed;
      suspects[index]->mismatched.reset();
      suspects[index]->distance.reset();
    }
  }

  /// Pairs removed and added tensors that have the same content.
  void find_renamed() {
    using Type = std::pair<DType, Shape>;
    std::set<Type> removed_types;
    std::set<Type> added_types;
    for (const TensorDiff& entry : report_.tensors) {
      if (entry.status == DiffStatus::removed) removed_types.emplace(entry.a->dtype, entry.a->shape);
      if (entry.status == DiffStatus::added) added_types.emplace(entry.b->dtype, entry.b->shape);
    }
    std::vector<TensorDiff*> entries;
    std::vector<const Tensor*> tensors;
    for (TensorDiff& entry : report_.tensors) {
      if (entry.a.has_value() == entry.b.has_value()) continue;
      const Tensor& tensor = (entry.a ? a_ : b_).at(entry.name);
      if (!(entry.a ? added_types : removed_types).contains({tensor.dtype, tensor.shape})) continue;
      entries.push_back(&entry);
      tensors.push_back(&tensor);
    }

    const std::vector<std::string> hashes = hash_tensors(tensors, options_.threads);
    // The removed come first in the report, so they are all in here before any added one is looked up.
    std::multimap<std::pair<Type, std::string>, std::size_t> removed;
    std::set<std::string> new_names;
    for (std::size_t index = 0; index < entries.size(); ++index) {
      const std::pair key(Type(tensors[index]->dtype, tensors[index]->shape), hashes[index]);
      if (entries[index]->a) {
        removed.emplace(key, index);
        continue;
      }
      const auto match = removed.lower_bound(key);
      if (match == removed.end() || match->first != key ||
          !difference_in_meaning(*tensors[match->second], *tensors[index]).empty())
        continue;
      TensorDiff& entry = *entries[match->second];
      entry.status = DiffStatus::renamed;
      entry.new_name = entries[index]->name;
      entry.b = entries[index]->b;
      new_names.insert(entries[index]->name);
      removed.erase(match);
    }
    std::erase_if(report_.tensors, [&](const TensorDiff& entry) { return new_names.contains(entry.name); });
  }

  const Checkpoint& a_;
  const Checkpoint& b_;
  const DiffOptions& options_;
  DiffReport report_;
  std::map<std::string, Difference> same_norm_;
  /// The tensors of either side that their content has paired.
  std::unordered_set<const Tensor*> settled_;
  double squared_error_ = 0;
  double squares_b_ = 0;
};

}  // namespace

std::string_view to_string(DiffStatus status) { return status_names.at(static_cast<std::size_t>(status)); }

std::optional<DiffStatus> find_diff_status(std::string_view name) {
  const auto* found = std::find(status_names.begin(), status_names.end(), name);
  if (found == status_names.end()) return std::nullopt;
  return static_cast<DiffStatus>(found - status_names.begin());
}

std::vector<const TensorDiff*> rank_by_distance(const DiffReport& report) {
  std::vector<std::pair<double, const TensorDiff*>> scored;
  for (const TensorDiff& tensor : report.tensors) {
    if (!tensor.mismatched) continue;
    const Distance distance = tensor.distance.value_or(Distance());
    const bool is_finite = std::isfinite(distance.max_abs) && !std::isnan(distance.relative_l2);
    scored.emplace_back(is_finite ? std::min(distance.relative_l2, DBL_MAX) : HUGE_VAL, &tensor);
  }
  std::stable_sort(scored.begin(), scored.end(),
                   [](const auto& left, const auto& right) { return left.first > right.first; });
  std::vector<const TensorDiff*> ranked;
  ranked.reserve(scored.size());
  for (const auto& [score, tensor] : scored) ranked.push_back(tensor);
  return ranked;
}

DiffReport diff(Checkpoint a, Checkpoint b, const DiffOptions& options) {
  if (const auto& tolerance = options.tolerance;
      tolerance && !(tolerance->atol >= 0 && tolerance->rtol >= 0 && std::isfinite(tolerance->rtol))) {
    fail(ErrorCode::invalid_argument, "a tolerance must be a number from 0 up");
  }
  Selector selector(options.selection);
  a = selector.apply(std::move(a));
  b = selector.apply(std::move(b));
  selector.require_every_pattern_matched();

  for (const auto& sides : {std::pair(&a, &b), std::pair(&b, &a)}) {
    // Two indexed slices are compared by the rows that they have.
    check_expansion(*sides.first, [&](const Tensor& tensor) {
      if (options.match != Match::name || !is_indexed_slices(tensor)) return false;
      const Tensor* other = sides.second->find(tensor.name);
      return other != nullptr && is_indexed_slices(*other) && other->shape == tensor.shape;
    });
  }
  DiffReport report = Differ(a, b, options).run();
  if (a.graph && b.graph) report.graph_changes = diff_graphs(*a.graph, *b.graph);
  report.sharing_changes = diff_sharing(a, b);
  report.metadata_changes = diff_metadata(a.metadata, b.metadata);
  const auto is_allowed = [&](const TensorDiff& entry) { return allows(options, entry.status); };
  report.equal = std::all_of(report.tensors.begin(), report.tensors.end(), is_allowed) &&
                 report.graph_changes.empty() &&
                 (!options.metadata || (report.sharing_changes.empty() && report.metadata_changes.empty()));
  return report;
}

}  // namespace tensorctl
