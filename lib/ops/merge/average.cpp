// Checks that the inputs line up, and gives each tensor a lazy mean.
#include "tensorctl/average.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <unordered_set>

#include "core/fail.h"
#include "core/names.h"
#include "numeric/numbers.h"
#include "numeric/real_parts.h"
#include "ops/edit/selector.h"
#include "ops/folder/components.h"
#include "ops/measure/diff_values.h"
#include "ops/measure/expansion.h"
#include "storage/bands.h"
#include "storage/gathered.h"
#include "storage/ties.h"
#include "storage/views.h"
#include "storage/weighted_mean.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

bool is_copied(DType dtype) {
  return dtype == DType::string || (is_integer(dtype) && info(dtype).kind != DTypeKind::quantized);
}

std::vector<double> checked_weights(const std::vector<double>& weights, std::size_t count) {
  if (count == 0) fail(ErrorCode::invalid_argument, "there are no checkpoints to average");
  if (weights.empty()) return std::vector<double>(count, 1);
  if (weights.size() != count) {
    fail(ErrorCode::invalid_argument, "{} cannot go with {}", count_text(weights.size(), "weight"),
         count_text(count, "checkpoint"));
  }
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  const double size = std::accumulate(weights.begin(), weights.end(), 0.0,
                                      [](double total, double weight) { return total + std::abs(weight); });
  if (!std::isfinite(size) || std::abs(sum) <= size * 1e-12)
    fail(ErrorCode::invalid_argument, "the weights must be finite, and must not add up to zero");
  return weights;
}

void require_same_layout(const Checkpoint& first, const Checkpoint& other) {
  for (const Tensor& tensor : other.tensors()) {
    if (first.find(tensor.name) == nullptr)
      in_tensor(tensor.name, [] { fail(ErrorCode::invalid_argument, "the first checkpoint does not have it"); });
  }
  for (const Tensor& tensor : first.tensors()) {
    in_tensor(tensor.name, [&] {
      const Tensor* own = other.find(tensor.name);
      if (own == nullptr) fail(ErrorCode::not_found, "it is missing, but the first checkpoint has it");
      if (own->shape != tensor.shape || is_copied(own->dtype) != is_copied(tensor.dtype) ||
          real_parts_in(own->dtype) != real_parts_in(tensor.dtype)) {
        fail(ErrorCode::invalid_argument, "it is {} {}, but {} {} in the first checkpoint", to_string(own->dtype),
             shape_text(own->shape), to_string(tensor.dtype), shape_text(tensor.shape));
      }
    });
  }
}

/// The mean of codes and the mean of their scales do not give the mean of the weights.
void require_plain_floats(const Checkpoint& checkpoint) {
  ScaleFinder scales;
  for (const Tensor& tensor : checkpoint.tensors()) scales.notice(tensor);
  for (const Tensor& tensor : checkpoint.tensors()) {
    const bool is_plain = is_copied(tensor.dtype) || is_cast_target(real_part_of(tensor.dtype));
    if (is_plain && !tensor.quantization && !scales.is_scale(tensor.name)) continue;
    in_tensor(tensor.name, [] { fail(ErrorCode::unsupported, "quantized weights cannot be averaged"); });
  }
}

/// GPTQ, AWQ, bitsandbytes and ONNX keep their codes as plain integers, with scales beside or below them.
void require_same_codes(const Checkpoint& first, const Checkpoint& other, unsigned threads) {
  std::unordered_set<std::string> scaled;
  for (const Tensor& tensor : first.tensors()) {
    const std::string module = module_of(tensor.name);
    const auto says = [&](std::string_view word) { return tensor.name.find(word, module.size()) != std::string::npos; };
    if (says("scale") || says("absmax") || says("SCB")) scaled.insert(module);
  }
  std::vector<TensorPair> pairs;
  for (const Tensor& tensor : first.tensors()) {
    const Tensor& own = other.at(tensor.name);
    if (is_integer(tensor.dtype) && own.dtype == tensor.dtype && tensor.shape.size() >= 2 &&
        (scaled.contains(tensor.name) || scaled.contains(module_of(tensor.name)))) {
      pairs.push_back({&tensor, &own});
    }
  }
  const std::vector<Difference> differences = compare_pairs(pairs, std::nullopt, threads);
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    if (differences[index].mismatched == 0) continue;
    in_tensor(pairs[index].a->name, [] { fail(ErrorCode::unsupported, "quantized weights cannot be averaged"); });
  }
}

/// As tie_leaders() for the first checkpoint, but without the ties whose values differ in another.
std::vector<std::size_t> common_ties(std::span<const Checkpoint> checkpoints, unsigned threads) {
  const std::span<const Tensor> tensors = checkpoints.front().tensors();
  std::vector<std::size_t> leaders = tie_leaders(tensors);
  for (const Checkpoint& other : checkpoints.subspan(1)) {
    std::vector<TensorPair> pairs;
    std::vector<std::size_t> doubted;
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      if (leaders[index] == index || is_copied(tensors[index].dtype)) continue;
      const TensorPair pair{&other.at(tensors[index].name), &other.at(tensors[leaders[index]].name)};
      if (pair.a->is_same_view(*pair.b)) continue;
      pairs.push_back(pair);
      doubted.push_back(index);
    }
    const std::vector<Difference> differences = compare_pairs(pairs, std::nullopt, threads);
    for (std::size_t pair = 0; pair < pairs.size(); ++pair) {
      if (differences[pair].mismatched != 0) leaders[doubted[pair]] = doubted[pair];
    }
  }
  return leaders;
}

/// True for a view that has each value of its range once, in whatever order.
bool is_permutation_of_its_range(const Tensor& tensor) {
  if (tensor.sparse || tensor.conjugate || tensor.negate || tensor.strides.empty()) return false;
  std::vector<std::pair<std::int64_t, std::int64_t>> strides_and_sizes;
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] != 1) strides_and_sizes.emplace_back(tensor.strides[axis], tensor.shape[axis]);
  }
  std::sort(strides_and_sizes.begin(), strides_and_sizes.end());
  std::int64_t inner_elements = 1;
  for (const auto& [stride, size] : strides_and_sizes) {
    if (stride != inner_elements) return false;
    inner_elements *= size;
  }
  return true;
}

StoragePtr mean_of(const Tensor& first, std::span<const Checkpoint> checkpoints, std::span<const double> weights) {
  std::vector<const Tensor*> inputs;
  std::vector<MeanTerm> terms;
  for (std::size_t index = 0; index < checkpoints.size(); ++index) {
    // Skipped rather than multiplied, since zero times an infinity is NaN.
    if (weights[index] == 0) continue;
    inputs.push_back(&checkpoints[index].at(first.name));
    terms.push_back({nullptr, real_part_of(inputs.back()->dtype), weights[index]});
  }

  // Inputs with one layout are summed as they are stored, so that only the mean is transposed.
  const bool share_layout = std::all_of(inputs.begin(), inputs.end(), [&](const Tensor* input) {
    return input->strides == inputs.front()->strides && is_permutation_of_its_range(*input);
  });
  // Otherwise the transposed ones are read side by side, and divide one band's memory among them.
  const auto permuted =
      std::count_if(inputs.begin(), inputs.end(), [](const Tensor* input) { return is_widely_permuted(*input); });
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Tensor& input = *inputs[index];
    if (share_layout) {
      terms[index].values = slice_storage(input.storage, input.byte_offset, input.byte_size());
    } else if (is_widely_permuted(input)) {
      terms[index].values =
          sign_flipped(gathered_within(input, usual_band_bytes / permuted), input.dtype, input.conjugate, input.negate);
    } else {
      terms[index].values = content_of(input);
    }
  }
  StoragePtr mean = weighted_mean(terms, real_part_of(first.dtype), first.element_count() * real_parts_in(first.dtype));
  if (!share_layout) return mean;
  return gathered(
      {.dtype = first.dtype, .shape = first.shape, .storage = std::move(mean), .strides = inputs.front()->strides});
}

/// An adapter's update is the product of two factors, and the product of their means is not the mean of the products.
void warn_of_lora_factors(std::span<const Tensor> tensors, std::vector<std::string>& warnings) {
  const auto names_with = [&](std::initializer_list<std::string_view> marks) {
    std::vector<std::string> names;
    for (const Tensor& tensor : tensors) {
      if (std::any_of(marks.begin(), marks.end(),
                      [&](std::string_view mark) { return tensor.name.find(mark) != std::string::npos; }))
        names.push_back(tensor.name);
    }
    return names;
  };
  const std::vector<std::string> down = names_with({"lora_A", "lora_a", "lora_embedding_A", "lora_down", "lora.down"});
  if (down.empty() || names_with({"lora_B", "lora_b", "lora_embedding_B", "lora_up", "lora.up"}).empty()) return;
  warnings.push_back(
      "the mean of LoRA factors is not the mean of the updates that they stand for, so merge each adapter into its "
      "model and average those: " +
      name_list(down));
}

/// The means of the components that lie beside a main part. convert() writes them in place of the first folder's own.
std::vector<Component> average_components(std::span<const Checkpoint> checkpoints, const AverageOptions& options) {
  std::map<std::string, std::vector<Checkpoint>> by_name;
  std::set<std::string> lone_files;
  for (const Checkpoint& checkpoint : checkpoints) {
    for (Part& part : parts_of(checkpoint.origin, Opening::components)) {
      const bool is_among_tensors = !checkpoint.origin.model_folder->has_main && part.is_folder;
      if (part.role != PartRole::component || is_among_tensors) continue;
      if (part.problem && part.is_folder) throw std::move(*part.problem);
      if (!part.is_folder) lone_files.insert(part.name);
      if (part.checkpoint) by_name[part.name].push_back(std::move(*part.checkpoint));
    }
  }
  std::vector<Component> means;
  for (auto& [name, inputs] : by_name) {
    // Its own subfolders are among the components already.
    for (Checkpoint& input : inputs) input.origin.model_folder = nullptr;
    try {
      if (inputs.size() != checkpoints.size())
        fail(ErrorCode::invalid_argument, "only {} of the inputs have the component {}", inputs.size(), quote(name));
      means.push_back({name, average(std::move(inputs), {.weights = options.weights, .threads = options.threads})});
    } catch (const Error& error) {
      // A lone file may be any other checkpoint. convert() names it as lost.
      if (!lone_files.contains(name) || error.code() == ErrorCode::io) throw;
    }
  }
  return means;
}

}  // namespace

Checkpoint average(std::vector<Checkpoint> checkpoints, const AverageOptions& options) {
  const std::vector<double> weights = checked_weights(options.weights, checkpoints.size());
  Selector selector(options.selection);
  for (Checkpoint& checkpoint : checkpoints) checkpoint = selector.apply(std::move(checkpoint));
  selector.require_every_pattern_matched();
  const Checkpoint& first = checkpoints.front();
  for (const Checkpoint& checkpoint : checkpoints) {
    in_file(checkpoint.origin.files.empty() ? "" : checkpoint.origin.files.front().path, [&] {
      require_same_layout(first, checkpoint);
      require_plain_floats(checkpoint);
      check_expansion(checkpoint);
      if (&checkpoint != &first) require_same_codes(first, checkpoint, options.threads);
    });
  }

  const std::vector<std::size_t> leaders = common_ties(checkpoints, options.threads);
  const std::vector<std::optional<StorageId>> ids = first.storage_ids();
  Checkpoint mean = first;
  std::vector<std::string> copied;
  std::vector<std::string> parted;
  std::size_t index = 0;
  StorageId storages_seen = 0;
  for (Tensor& tensor : mean.take_tensors()) {
    const bool is_new_storage = ids[index] == storages_seen;
    if (is_new_storage) ++storages_seen;
    if (is_copied(tensor.dtype)) {
      copied.push_back(tensor.name);
    } else if (tensor.element_count() != 0) {
      const bool is_tied = leaders[index] != index;
      if (!is_tied && !is_new_storage && ids[index]) parted.push_back(tensor.name);
      tensor.storage = is_tied ? mean.tensors()[leaders[index]].storage : mean_of(tensor, checkpoints, weights);
      tensor.byte_offset = 0;
      tensor.strides.clear();
      tensor.conjugate = tensor.negate = false;
      tensor.sparse.reset();
    }
    mean.add(std::move(tensor), no_limits);
    ++index;
  }

  Origin& origin = mean.origin;
  if (origin.model_folder) {
    auto model = std::make_shared<ModelFolder>(*origin.model_folder);
    model->replaced = average_components(checkpoints, options);
    model->is_mean = true;
    origin.model_folder = std::move(model);
  }
  for (const Checkpoint& other : std::span(checkpoints).subspan(1)) {
    origin.files.insert(origin.files.end(), other.origin.files.begin(), other.origin.files.end());
    origin.unread.insert(origin.unread.end(), other.origin.unread.begin(), other.origin.unread.end());
  }
  if (std::count(weights.begin(), weights.end(), 0.0) + 1 < std::ssize(weights))
    warn_of_lora_factors(mean.tensors(), origin.warnings);
  if (!copied.empty()) origin.notes.push_back("not floats, so taken from the first checkpoint: " + name_list(copied));
  if (!parted.empty()) origin.notes.push_back("no longer sharing memory with another tensor: " + name_list(parted));
  return mean;
}

}  // namespace tensorctl
