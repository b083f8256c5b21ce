// Pairs tensors by name, compares them, and comes to the verdict.
#include "tensorctl/diff.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <unordered_set>

#include "core/fail.h"
#include "numeric/numbers.h"
#include "ops/diff/diff_content.h"
#include "ops/diff/diff_parts.h"
#include "ops/diff/diff_prefix.h"
#include "ops/diff/diff_structure.h"
#include "ops/edit/selector.h"
#include "ops/measure/coverage.h"
#include "ops/measure/diff_values.h"
#include "ops/measure/expansion.h"
#include "ops/measure/hashes.h"
#include "tensorctl/content.h"
#include "tensorctl/indexed_slices.h"
#include "tensorctl/quantized.h"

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
    sum_up();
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
    for (const Tensor& a : a_.tensors()) {
      const Tensor* b = settled_.contains(&a) ? nullptr : find_namesake(a_, a, b_);
      if (b != nullptr && a.shape == b->shape && (a.dtype == b->dtype || are_comparable(a.dtype, b->dtype)))
        pairs_.push_back({&a, b});
    }
    differences_ = compare_pairs(pairs_, options_.tolerance, options_.threads);
    std::size_t next = 0;
    for (const Tensor& a : a_.tensors()) {
      if (settled_.contains(&a)) continue;
      if (next < pairs_.size() && pairs_[next].a == &a) {
        judge(next++);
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

  void judge(std::size_t pair) {
    const auto& [a, b] = pairs_[pair];
    const Difference& difference = differences_[pair];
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
                                                .remark = std::move(remark),
                                                .non_finite = difference.non_finite});
    if (are_comparable(a->dtype, b->dtype)) entry.distance = distance_of(difference, a->shape);
    // A square matrix can only have been transposed if its norm is the same, which saves rereading all the others.
    // The norms leave out the pairs with a NaN, so they say nothing where NaNs have moved.
    const bool has_same_norm = entry.distance && entry.distance->cosine < 0.9999 &&
                               std::abs(difference.squares_a - difference.squares_b) <=
                                   (options_.tolerance ? 1e-3 : 1e-9) * difference.squares_b;
    const bool have_nans_moved = difference.non_finite.has_new() && difference.non_finite.now_finite != 0;
    if (!dtype_differs && (has_same_norm || have_nans_moved)) same_norm_.emplace(a->name, pair);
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
      if (const auto counted = same_norm_.find(suspects[index]->name); counted != same_norm_.end())
        differences_[counted->second] = differences[index];
      suspects[index]->non_finite = {};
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

  /// Adds up the pairs by role, since an optimizer's moments and counters would drown out the weights.
  void sum_up() {
    const std::vector<Role> roles_a = roles_of(a_.tensors(), a_.metadata);
    const std::vector<Role> roles_b = roles_of(b_.tensors(), b_.metadata);
    // One side may be a flat copy, in which less can be recognised.
    const auto role_of = [&](const Tensor* a, const Tensor* b) {
      return std::max(a == nullptr ? Role::weights : roles_a[static_cast<std::size_t>(a - a_.tensors().data())],
                      b == nullptr ? Role::weights : roles_b[static_cast<std::size_t>(b - b_.tensors().data())]);
    };
    for (TensorDiff& entry : report_.tensors) {
      entry.role = role_of(a_.find(entry.name), b_.find(entry.name));
      entry.is_allowed = allows(options_, entry.status);
    }

    std::map<Role, Difference> of_floats;
    for (std::size_t index = 0; index < pairs_.size(); ++index) {
      const auto& [a, b] = pairs_[index];
      const Difference& difference = differences_[index];
      const std::uint64_t elements = a->element_count();
      if (elements == 0) continue;
      const Role role = role_of(a, b);
      DiffTotals& totals = report_.roles[role];
      totals.compared_elements += elements;
      totals.mismatched_elements += difference.mismatched;
      report_.non_finite.add(difference.non_finite);
      if (is_integer(b->dtype) || !are_comparable(a->dtype, b->dtype)) continue;
      totals.measured_elements += elements - difference.non_finite_pairs;
      of_floats[role].append(difference, 0);
    }
    for (auto& [role, totals] : report_.roles) {
      const bool has_no_figure =
          totals.measured_elements == 0 && (totals.mismatched_elements != 0 || of_floats.contains(role));
      totals.relative_l2 = has_no_figure ? NAN : relative_l2_of(of_floats[role]);
      report_.compared_elements += totals.compared_elements;
      report_.mismatched_elements += totals.mismatched_elements;
    }
    if (!report_.roles.empty()) report_.relative_l2 = report_.roles.begin()->second.relative_l2;
  }

  const Checkpoint& a_;
  const Checkpoint& b_;
  const DiffOptions& options_;
  DiffReport report_;
  /// The tensors that were compared by name, and the result for each.
  std::vector<TensorPair> pairs_;
  std::vector<Difference> differences_;
  /// Positions among those, by name.
  std::map<std::string, std::size_t> same_norm_;
  /// The tensors of either side that their content has paired.
  std::unordered_set<const Tensor*> settled_;
};

/// Excuses the floats that differ, if all of them together are near enough.
void judge_by_distance(double most, DiffReport& report) {
  const auto is_near = [&](const auto& role) {
    return role.second.measured_elements == 0 || role.second.relative_l2 <= most;
  };
  const bool are_all_near = std::all_of(report.roles.begin(), report.roles.end(), is_near);
  for (TensorDiff& tensor : report.tensors) {
    const bool is_measured = tensor.distance && std::isfinite(tensor.distance->max_abs) && tensor.remark.empty() &&
                             tensor.b && !is_integer(tensor.b->dtype);
    tensor.is_allowed = !tensor.non_finite.has_new() && (tensor.is_allowed || (is_measured && are_all_near));
  }
}

/// Exporters fold a batch norm into the convolution before it, which changes that one's weights and adds a bias.
void note_folded_batch_norms(const Checkpoint& a, const Checkpoint& b, DiffReport& report) {
  if (a.graph.has_value() == b.graph.has_value()) return;
  const std::vector<Node>& nodes = (a.graph ? *a.graph : *b.graph).nodes;
  const auto count_nodes = [&](std::string_view op) {
    return std::count_if(nodes.begin(), nodes.end(), [&](const Node& node) { return node.op == op; });
  };
  const auto missing = std::count_if(report.tensors.begin(), report.tensors.end(), [&](const TensorDiff& tensor) {
    return tensor.status == (a.graph ? DiffStatus::added : DiffStatus::removed) && tensor.name.ends_with("running_var");
  });
  if (missing <= count_nodes("BatchNormalization") || count_nodes("Conv") + count_nodes("Gemm") == 0) return;
  report.notes.push_back(
      text("{} lacks {}, which the export has probably folded into the layers before them; the "
           "weights of those layers then differ too, so compare the models' outputs",
           a.graph ? "A" : "B", count_text(static_cast<std::uint64_t>(missing), "batch norm")));
}

void give_verdict(const Checkpoint& a, const Checkpoint& b, const DiffOptions& options, DiffReport& report) {
  // Without tensors the metadata is all that there is, as in a scheduler's state.
  report.metadata_counts = options.metadata || (a.tensors().empty() && b.tensors().empty());
  const bool differs =
      !std::all_of(report.tensors.begin(), report.tensors.end(), std::mem_fn(&TensorDiff::is_allowed)) ||
      !report.graph_changes.empty() ||
      (report.metadata_counts &&
       !(report.sharing_changes.empty() && report.metadata_changes.empty() && report.file_changes.empty()));
  bool is_incomplete = false;
  for (const Checkpoint* side : {&a, &b}) {
    for (Unread& part : unread_parts(side->origin)) report.unread.push_back(std::move(part));
    const bool has_unread = !side->origin.unread.empty() || !side->origin.lost.empty();
    if (has_unread && !options.allow_unread && !names_only_read_tensors(options.selection, *side)) is_incomplete = true;
  }
  report.verdict = differs ? DiffVerdict::different : is_incomplete ? DiffVerdict::incomplete : DiffVerdict::equal;
  report.equal = report.verdict == DiffVerdict::equal;
  if (a.graph.has_value() != b.graph.has_value())
    report.notes.push_back(text("only {} has a graph, so no graphs were compared", a.graph ? "A" : "B"));
}

}  // namespace

std::string_view to_string(DiffStatus status) { return status_names.at(static_cast<std::size_t>(status)); }

std::string_view to_string(DiffVerdict verdict) {
  constexpr std::array<std::string_view, 3> names = {"equal", "different", "incomplete"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::optional<DiffStatus> find_diff_status(std::string_view name) {
  const auto* found = std::find(status_names.begin(), status_names.end(), name);
  if (found == status_names.end()) return std::nullopt;
  return static_cast<DiffStatus>(found - status_names.begin());
}

std::vector<const TensorDiff*> rank_by_distance(const DiffReport& report) {
  std::vector<const TensorDiff*> ranked;
  for (const TensorDiff& tensor : report.tensors) {
    if (tensor.mismatched) ranked.push_back(&tensor);
  }
  const auto place_of = [](const TensorDiff* tensor) {
    const Distance* distance = tensor->distance ? &*tensor->distance : nullptr;
    double score = distance == nullptr ? 0 : std::min(distance->relative_l2, DBL_MAX);
    if (std::isnan(score) || (distance != nullptr && !std::isfinite(distance->max_abs))) score = HUGE_VAL;
    return std::tuple(tensor->is_allowed, !tensor->non_finite.has_new(), tensor->role, -score);
  };
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](const TensorDiff* left, const TensorDiff* right) { return place_of(left) < place_of(right); });
  return ranked;
}

DiffReport diff(Checkpoint a, Checkpoint b, const DiffOptions& options) {
  if (const auto& tolerance = options.tolerance;
      tolerance && !(tolerance->atol >= 0 && tolerance->rtol >= 0 && std::isfinite(tolerance->rtol))) {
    fail(ErrorCode::invalid_argument, "a tolerance must be a number from 0 up");
  }
  if (!(options.max_relative_l2.value_or(0) >= 0))
    fail(ErrorCode::invalid_argument, "a distance cannot be negative or NaN");
  const auto can_be_dequantized = [](const Checkpoint& side) {
    const std::optional<QuantizationSummary> summary = summarise_quantization(side);
    return summary && !summary->groups.empty();
  };
  const bool has_codes = can_be_dequantized(a) || can_be_dequantized(b);
  const FolderSide folder_a = open_side(a);
  const FolderSide folder_b = open_side(b);
  Selector selector(options.selection);
  a = selector.apply(std::move(a));
  b = selector.apply(std::move(b));
  selector.require_every_pattern_matched();
  if (!options.selection.selects_all() && a.tensors().empty() && b.tensors().empty())
    fail(ErrorCode::not_found, "the selection leaves no tensor to compare");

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
  diff_parts(folder_a, folder_b, report);
  note_folded_batch_norms(a, b, report);
  if (options.max_relative_l2) judge_by_distance(*options.max_relative_l2, report);
  give_verdict(a, b, options, report);
  report.suggests_dequantizing = has_codes && !report.tensors.empty();
  return report;
}

}  // namespace tensorctl
