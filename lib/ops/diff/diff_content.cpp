// Finds candidates by hash or by nearness, and confirms them value by value.
#include "ops/diff/diff_content.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>

#include "ops/diff/nearest_points.h"
#include "ops/measure/diff_values.h"
#include "ops/measure/hashes.h"

namespace tensorctl {
namespace {

/// A tolerance so loose that this many tensors look alike tells them apart no better with more tries.
constexpr std::size_t most_candidates = 32;

Tensor squeezed(Tensor tensor) {
  if (tensor.sparse || tensor.quantization || info(tensor.dtype).kind == DTypeKind::block) return tensor;
  tensor.placement.reset();
  for (std::size_t axis = tensor.shape.size(); axis-- > 0;) {
    if (tensor.shape[axis] != 1) continue;
    tensor.shape.erase(tensor.shape.begin() + static_cast<std::ptrdiff_t>(axis));
    if (!tensor.strides.empty()) tensor.strides.erase(tensor.strides.begin() + static_cast<std::ptrdiff_t>(axis));
  }
  return tensor;
}

/// The same for a matrix and its transpose.
Shape unoriented(Shape shape) {
  if (shape.size() == 2) std::sort(shape.begin(), shape.end());
  return shape;
}

struct Side {
  Side(const Checkpoint& whole, unsigned threads) : checkpoint(whole), is_matched(whole.tensors().size()) {
    for (const Tensor& tensor : checkpoint.tensors()) views.push_back(squeezed(tensor));
    digests = digest_tensors(views, {.hash = true, .statistics = true, .threads = threads});
  }

  const Checkpoint& checkpoint;
  std::vector<bool> is_matched;
  std::vector<Tensor> views;
  std::vector<Digest> digests;
};

/// Hashes find exact copies. For the rest, statistics that no permutation changes pick the few worth comparing.
class ContentMatcher {
 public:
  ContentMatcher(const Checkpoint& a, const Checkpoint& b, const DiffOptions& options)
      : a_(a, options.threads), b_(b, options.threads), options_(options) {}

  std::vector<ContentMatch> run() {
    match_copies(a_, b_);
    match_copies(b_, a_);
    match_similar(a_, b_);
    match_similar(b_, a_);
    return std::move(matches_);
  }

 private:
  struct Candidate {
    std::size_t other;
    bool is_transposed;
  };

  struct Seeker {
    std::size_t own;
    std::vector<Candidate> candidates;
  };

  void record(const Side& side, std::size_t own, std::size_t other, bool is_transposed, double max_abs) {
    const auto [in_a, in_b] = &side == &a_ ? std::pair(own, other) : std::pair(other, own);
    a_.is_matched[in_a] = true;
    b_.is_matched[in_b] = true;
    matches_.push_back({&a_.checkpoint.tensors()[in_a], &b_.checkpoint.tensors()[in_b], is_transposed, max_abs});
  }

  void match_copies(const Side& side, const Side& others) {
    const auto key_of = [](const Side& from, std::size_t index) {
      return std::tuple(std::string_view(from.digests[index].hash), from.views[index].dtype, from.views[index].shape);
    };
    std::multimap<decltype(key_of(side, 0)), std::size_t> copies;
    for (std::size_t other = 0; other < others.views.size(); ++other) copies.emplace(key_of(others, other), other);
    for (std::size_t own = 0; own < side.views.size(); ++own) {
      if (side.is_matched[own]) continue;
      const auto key = key_of(side, own);
      const auto is_copy = [&](std::size_t other) {
        return key_of(others, other) == key && difference_in_meaning(side.views[own], others.views[other]).empty();
      };
      // Of several copies, the one with the same name makes the most sense to a reader.
      if (const Tensor* namesake = others.checkpoint.find(side.views[own].name)) {
        const auto other = static_cast<std::size_t>(namesake - others.checkpoint.tensors().data());
        if (is_copy(other)) record(side, own, other, false, 0);
      }
      for (auto copy = copies.lower_bound(key); !side.is_matched[own] && copy != copies.end() && copy->first == key;
           ++copy) {
        if (is_copy(copy->second)) record(side, own, copy->second, false, 0);
      }
    }
  }

  /// How far the mean, the least and the greatest value can be from those of a match.
  [[nodiscard]] double slack(const Statistics& values) const {
    const Tolerance tolerance = options_.tolerance.value_or(Tolerance());
    if (tolerance.rtol >= 1) return INFINITY;
    const double largest = std::max(-values.min, values.max);
    // The mean is summed in another order, which moves its last digits.
    return (tolerance.atol + tolerance.rtol * largest) / (1 - tolerance.rtol) + 1e-10 * largest;
  }

  static NearestPoints::Place place_of(const Statistics& values) { return {values.mean, values.min, values.max}; }

  [[nodiscard]] std::vector<Candidate> candidates_for(const Tensor& tensor, const Statistics& values,
                                                      const Side& others, const NearestPoints& alike) const {
    const auto may_match_as_is = [&](const Tensor& other) { return options_.tolerance && other.shape == tensor.shape; };
    const auto may_match_transposed = [&](const Tensor& other) {
      return tensor.shape.size() == 2 && tensor.shape[0] == other.shape[1];
    };
    const auto accepts = [&](std::size_t index) {
      const Tensor& other = others.views[index];
      return (may_match_as_is(other) || may_match_transposed(other)) && difference_in_meaning(tensor, other).empty();
    };
    std::vector<Candidate> found;
    if (!options_.tolerance && tensor.shape.size() != 2) return found;
    for (const std::size_t index : alike.find({place_of(values), slack(values), most_candidates, accepts})) {
      if (may_match_as_is(others.views[index])) found.push_back({index, false});
      if (may_match_transposed(others.views[index])) found.push_back({index, true});
    }
    return found;
  }

  void match_similar(const Side& side, const Side& others) {
    const auto has_mean = [](const Digest& digest) {
      return digest.statistics && std::isfinite(digest.statistics->mean);
    };
    // What two tensors must have in common exactly.
    const auto kind_of = [&](const Side& from, std::size_t index) {
      const Tensor& tensor = from.views[index];
      return std::tuple(unoriented(tensor.shape), from.digests[index].statistics->finite,
                        options_.tolerance ? DType::f64 : tensor.dtype);
    };
    using Kind = decltype(kind_of(side, 0));
    std::map<Kind, std::vector<NearestPoints::Point>> points;
    for (std::size_t other = 0; other < others.views.size(); ++other) {
      if (has_mean(others.digests[other]))
        points[kind_of(others, other)].push_back({place_of(*others.digests[other].statistics), other});
    }
    std::map<Kind, NearestPoints> index;
    for (auto& [kind, of_kind] : points) index.emplace(kind, std::move(of_kind));

    std::vector<Seeker> seekers;
    for (std::size_t own = 0; own < side.views.size(); ++own) {
      if (side.is_matched[own] || !has_mean(side.digests[own])) continue;
      if (const auto alike = index.find(kind_of(side, own)); alike != index.end())
        seekers.push_back({own, candidates_for(side.views[own], *side.digests[own].statistics, others, alike->second)});
    }
    for (std::size_t round = 0; !seekers.empty(); ++round) {
      std::erase_if(seekers, [&](const Seeker& seeker) {
        return side.is_matched[seeker.own] || round == seeker.candidates.size();
      });
      try_candidates(side, others, seekers, round);
    }
  }

  void try_candidates(const Side& side, const Side& others, std::span<const Seeker> seekers, std::size_t round) {
    std::deque<Tensor> transposes;
    std::vector<TensorPair> pairs;
    std::vector<const Seeker*> tried;
    for (const Seeker& seeker : seekers) {
      const Candidate& candidate = seeker.candidates[round];
      const Tensor* own = &side.views[seeker.own];
      const Tensor* other = &others.views[candidate.other];
      if (candidate.is_transposed) {
        std::optional<Tensor> view = transposed(*own);
        if (!view) continue;
        own = &transposes.emplace_back(std::move(*view));
      }
      pairs.push_back(&side == &a_ ? TensorPair{own, other} : TensorPair{other, own});
      tried.push_back(&seeker);
    }
    const std::vector<Difference> differences = compare_pairs(pairs, options_.tolerance, options_.threads);
    for (std::size_t pair = 0; pair < pairs.size(); ++pair) {
      const Candidate& candidate = tried[pair]->candidates[round];
      if (differences[pair].mismatched == 0)
        record(side, tried[pair]->own, candidate.other, candidate.is_transposed, differences[pair].max_abs.value);
    }
  }

  Side a_;
  Side b_;
  const DiffOptions& options_;
  std::vector<ContentMatch> matches_;
};

}  // namespace

std::vector<ContentMatch> match_by_content(const Checkpoint& a, const Checkpoint& b, const DiffOptions& options) {
  return ContentMatcher(a, b, options).run();
}

}  // namespace tensorctl
