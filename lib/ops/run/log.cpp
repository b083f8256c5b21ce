// Measures each step's weights against those of the step before, layer by layer.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "catalog/folder/parts.h"
#include "catalog/open.h"
#include "core/fail.h"
#include "io/read_hints.h"
#include "numeric/numbers.h"
#include "ops/edit/selector.h"
#include "ops/folder/components.h"
#include "ops/measure/coverage.h"
#include "ops/measure/diff_series.h"
#include "ops/measure/diff_values.h"
#include "ops/measure/expansion.h"
#include "ops/measure/hashes.h"
#include "ops/run/found_steps.h"
#include "tensorctl/quantized.h"
#include "tensorctl/roles.h"

namespace tensorctl {
namespace {

std::string layer_of(std::string_view name) {
  std::size_t start = 0;
  for (std::size_t end = 0; (end = name.find_first_of("./", start)) != std::string_view::npos; start = end + 1) {
    if (end > start && name.find_first_not_of("0123456789", start) == end) return std::string(name.substr(0, end));
  }
  return std::string(start == 0 ? name : name.substr(0, start - 1));
}

/// Adds up the tensors of one step, in the order in which its layers first appear.
class LayerSums {
 public:
  explicit LayerSums(std::span<const Tensor* const> weights) {
    for (const Tensor* tensor : weights) {
      const auto [position, is_new] = positions_.try_emplace(layer_of(tensor->name), layers_.size());
      if (is_new) layers_.push_back({position->first});
    }
  }

  void add_compared(const Tensor& tensor, const Difference& difference) {
    Layer& layer = layer_holding(tensor);
    layer.non_finite += difference.non_finite_pairs - difference.non_finite.now_finite;
    layer.is_bad |= difference.non_finite.has_new();
    if (is_integer(tensor.dtype) || difference.non_finite_pairs == tensor.element_count()) return;
    for (std::optional<Difference>* sum : {&layer.difference, &all_})
      (*sum ? **sum : sum->emplace()).append(difference, 0);
  }

  void add_new(const Tensor& tensor, const Statistics& values) {
    Layer& layer = layer_holding(tensor);
    layer.non_finite += values.nans + values.infinities;
    layer.is_bad |= values.nans != 0;
  }

  void write_to(LoggedStep& step) const {
    const auto distance = [](const std::optional<Difference>& sum) {
      return sum ? std::optional(relative_l2_of(*sum)) : std::nullopt;
    };
    std::uint64_t non_finite = 0;
    for (const Layer& layer : layers_) {
      step.layers.push_back({layer.name, distance(layer.difference), layer.non_finite});
      if (layer.is_bad) step.bad_layers.push_back(layer.name);
      non_finite += layer.non_finite;
    }
    step.relative_l2 = distance(all_);
    step.non_finite = non_finite;
  }

 private:
  struct Layer {
    std::string name;
    std::optional<Difference> difference{};
    std::uint64_t non_finite = 0;
    bool is_bad = false;
  };

  Layer& layer_holding(const Tensor& tensor) { return layers_[positions_.at(layer_of(tensor.name))]; }

  std::map<std::string, std::size_t> positions_;
  std::vector<Layer> layers_;
  std::optional<Difference> all_;
};

std::vector<const Tensor*> weights_of(const Checkpoint& checkpoint) {
  const std::vector<Role> roles = roles_of(checkpoint.tensors(), checkpoint.metadata);
  std::vector<const Tensor*> weights;
  for (std::size_t index = 0; index < roles.size(); ++index) {
    const Tensor& tensor = checkpoint.tensors()[index];
    if (roles[index] == Role::weights && tensor.dtype != DType::string && tensor.element_count() != 0)
      weights.push_back(&tensor);
  }
  return weights;
}

/// From the step before, by the tensor's name.
using KnownDifferences = std::unordered_map<std::string, Difference>;

/// One for each checkpoint but the first.
std::vector<KnownDifferences> compare_neighbours(std::span<const Checkpoint> checkpoints, unsigned threads) {
  std::vector<TensorSeries> all;
  for (const Tensor* weight : weights_of(checkpoints.back())) {
    TensorSeries versions;
    for (const Checkpoint& checkpoint : checkpoints) versions.push_back(checkpoint.find(weight->name));
    if (can_compare_in_series(versions)) all.push_back(std::move(versions));
  }
  const std::vector<std::vector<Difference>> differences = compare_series(all, threads);
  std::vector<KnownDifferences> known(checkpoints.size() - 1);
  for (std::size_t series = 0; series < all.size(); ++series) {
    for (std::size_t pair = 0; pair < known.size(); ++pair)
      known[pair][all[series].front()->name] = differences[series][pair];
  }
  return known;
}

void measure_step(const Checkpoint* before, const Checkpoint& now, const KnownDifferences& known, unsigned threads,
                  LoggedStep& step) {
  check_expansion(now);
  const std::vector<const Tensor*> weights = weights_of(now);
  std::vector<TensorPair> pairs;
  std::vector<Tensor> fresh;
  for (const Tensor* tensor : weights) {
    if (known.contains(tensor->name)) continue;
    const Tensor* earlier = before != nullptr ? before->find(tensor->name) : nullptr;
    if (earlier != nullptr && earlier->shape == tensor->shape && are_comparable(earlier->dtype, tensor->dtype)) {
      pairs.push_back({earlier, tensor});
    } else {
      fresh.push_back(*tensor);
    }
  }
  const std::vector<Difference> differences = compare_pairs(pairs, std::nullopt, threads);
  const std::vector<Digest> digests = digest_tensors(fresh, {.statistics = true, .threads = threads});

  LayerSums sums(weights);
  for (const Tensor* tensor : weights) {
    if (const auto found = known.find(tensor->name); found != known.end()) sums.add_compared(*tensor, found->second);
  }
  for (std::size_t index = 0; index < pairs.size(); ++index) sums.add_compared(*pairs[index].b, differences[index]);
  std::vector<std::string> undecoded;
  for (std::size_t index = 0; index < fresh.size(); ++index) {
    if (digests[index].statistics) {
      sums.add_new(fresh[index], *digests[index].statistics);
    } else {
      undecoded.push_back(fresh[index].name);
    }
  }
  sums.write_to(step);
  step.unread = unread_parts(now.origin);
  if (!undecoded.empty()) step.unread.push_back({step.path, "their dtype cannot be decoded: " + name_list(undecoded)});
}

/// Such as the critic beside verl's actor.
void add_other_models(const Location& place, LoggedStep& step) {
  const Location model = model_of(place);
  if (model.key() == place.key()) return;
  for (const std::string& name : place.list()) {
    if (name != model.name() && !name.starts_with('.') && (place / name).is_folder())
      step.unread.push_back({(place / name).label(), "only the model in " + quote(model.name()) + " was read"});
  }
}

class RunLogger {
 public:
  explicit RunLogger(const LogOptions& options) : options_(options), selector_(options.selection) {}

  LogReport run(const Location& folder) {
    LogReport report;
    std::vector<FoundStep> steps = find_steps(folder, options_.load);
    std::erase_if(steps, [](const FoundStep& found) { return found.is_superseded; });
    for (std::span<const FoundStep> rest = steps; !rest.empty(); rest = rest.subspan(1)) {
      const FoundStep& found = rest.front();
      LoggedStep& step = report.steps.emplace_back(LoggedStep{
          .step = found.step, .path = found.place.label(), .byte_size = found.byte_size, .metrics = found.metrics});
      try {
        if (found.problem) throw Error(*found.problem);
        measure(rest, step);
      } catch (const Error& error) {
        if (is_network_error(error) || error.code() == ErrorCode::invalid_argument) throw;
        step.problem = error.file() == step.path && !error.tensor() ? error.detail() : error.what();
      }
    }
    if (!latest_of_series_.empty()) selector_.require_every_pattern_matched();
    return report;
  }

 private:
  Checkpoint open(const Location& place) {
    Checkpoint checkpoint = load(model_of(place), options_.load);
    if (options_.dequantize) checkpoint = dequantize(std::move(checkpoint));
    add_components(checkpoint, parts_of(checkpoint.origin, Opening::components));
    return selector_.apply(std::move(checkpoint));
  }

  /// Compares the next steps of a series in one pass. If any of them fails, each is compared by itself, so that the
  /// error goes into its own row.
  void look_ahead(const Location& earlier, std::span<const FoundStep> rest) {
    // Each holds its index and its descriptors.
    constexpr std::size_t most_steps = 16;
    constexpr std::size_t most_files = 256;
    constexpr std::size_t most_tensors = 200'000;
    std::vector<std::string> labels = {earlier.label()};
    std::vector<Checkpoint> checkpoints;
    std::size_t files = 0;
    std::size_t tensors = 0;
    const auto add = [&](const Location& place) {
      const Checkpoint& opened = checkpoints.emplace_back(open(place));
      check_expansion(opened);
      files += opened.origin.files.size();
      for (const BaseLink& base : opened.origin.bases) files += base.files.size();
      tensors += opened.tensors().size();
    };
    std::vector<KnownDifferences> known;
    try {
      add(earlier);
      for (const FoundStep& found : rest) {
        if (checkpoints.size() == most_steps || files > most_files || tensors > most_tensors) break;
        if (found.series != rest.front().series || found.problem) continue;
        labels.push_back(found.place.label());
        add(found.place);
      }
      if (checkpoints.size() > 2) known = compare_neighbours(checkpoints, options_.threads);
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
    }
    known.resize(labels.size() - 1);
    for (std::size_t pair = 0; pair < known.size(); ++pair)
      known_[{labels[pair], labels[pair + 1]}] = std::move(known[pair]);
  }

  /// Measures the first of `rest`. A name without a number, such as "last.ckpt", continues whatever came before it.
  void measure(std::span<const FoundStep> rest, LoggedStep& step) {
    const FoundStep& found = rest.front();
    const auto in_series = latest_of_series_.find(found.series);
    const Location earlier = in_series != latest_of_series_.end() ? in_series->second
                             : found.is_named_by_step             ? Location()
                                                                  : latest_;
    const std::optional<Checkpoint> before = earlier.is_nowhere() ? std::nullopt : std::optional(open(earlier));
    const std::pair neighbours(earlier.label(), found.place.label());
    if (before && !known_.contains(neighbours)) look_ahead(earlier, rest);
    const KnownDifferences known = std::exchange(known_[neighbours], {});
    measure_step(before ? &*before : nullptr, open(found.place), known, options_.threads, step);
    add_other_models(found.place, step);
    if (before) step.compared_with = earlier.label();
    latest_ = latest_of_series_[found.series] = found.place;
  }

  const LogOptions& options_;
  Selector selector_;
  /// Of those that could be read.
  std::map<std::string, Location> latest_of_series_;
  Location latest_;
  /// By the paths of the two steps.
  std::map<std::pair<std::string, std::string>, KnownDifferences> known_;
};

}  // namespace

const LoggedStep* LogReport::first_bad() const {
  const auto bad = std::find_if(steps.begin(), steps.end(), [](const LoggedStep& step) { return step.is_bad(); });
  return bad == steps.end() ? nullptr : &*bad;
}

LogReport log_run(const std::filesystem::path& run, const LogOptions& options) {
  if (run.empty()) fail(ErrorCode::not_found, "the path is empty");
  return RunLogger(options).run(locate(run));
}

}  // namespace tensorctl
