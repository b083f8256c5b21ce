// Sorts the differences into tied copies, stale buffers and real ones, and looks for the prefix that explains them.
#include "ops/folder/like.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <unordered_map>

#include "core/fail.h"
#include "numeric/numbers.h"
#include "ops/edit/selector.h"
#include "ops/measure/diff_values.h"
#include "storage/ties.h"

namespace tensorctl {
namespace {

/// Older releases of transformers saved these, and newer ones neither save nor miss them.
bool is_stale_buffer(const Tensor& tensor) {
  constexpr auto endings =
      std::to_array<std::string_view>({".attn.bias", ".masked_bias", ".position_ids", ".inv_freq", ".causal_mask",
                                       ".EncDecAttention.relative_attention_bias.weight"});
  return std::any_of(endings.begin(), endings.end(),
                     [&](std::string_view each) { return tensor.name.ends_with(each); });
}

/// The names of `own` that `other` lacks, and that are no tied copy of one that it has.
std::vector<const Tensor*> find_untied_extras(const Checkpoint& own, const Checkpoint& other,
                                              std::set<std::string>& tied_copies) {
  const std::span<const Tensor> tensors = own.tensors();
  const std::vector<std::size_t> leaders = tie_leaders(tensors);
  std::set<std::size_t> stored;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (other.find(tensors[index].name) != nullptr) stored.insert(leaders[index]);
  }
  std::vector<const Tensor*> extras;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (other.find(tensors[index].name) != nullptr) continue;
    if (stored.contains(leaders[index])) {
      tied_copies.insert(tensors[index].name);
    } else {
      extras.push_back(&tensors[index]);
    }
  }
  return extras;
}

/// A flat format has parted the ties, so a copy of an embedding is known only by its values.
void take_equal_copies(const Checkpoint& own, const Checkpoint& model, unsigned threads,
                       std::vector<const Tensor*>& extras, std::set<std::string>& tied_copies) {
  constexpr std::size_t most_pairs = 16;
  std::vector<TensorPair> pairs;
  for (const Tensor* extra : extras.size() <= most_pairs ? extras : std::vector<const Tensor*>()) {
    for (const Tensor& kept : own.tensors()) {
      if (extra->shape.size() == 2 && kept.shape == extra->shape && kept.dtype == extra->dtype &&
          model.find(kept.name) != nullptr && pairs.size() < most_pairs) {
        pairs.push_back({extra, &kept});
      }
    }
  }
  const std::vector<Difference> differences = compare_pairs(pairs, std::nullopt, threads);
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    if (differences[index].mismatched == 0) tied_copies.insert(pairs[index].a->name);
  }
  std::erase_if(extras, [&](const Tensor* extra) { return tied_copies.contains(extra->name); });
}

/// The prefix of ours and that of theirs, for the change that lines up most of `extras`. Nothing unless it lines up
/// half of them, or half of the model.
std::optional<std::pair<std::string, std::string>> find_lining_prefixes(std::span<const Tensor* const> extras,
                                                                        const Checkpoint& model) {
  std::unordered_map<std::string_view, const Tensor*> by_ending;
  for (const Tensor& tensor : model.tensors()) {
    std::size_t start = 0;
    do {
      by_ending.try_emplace(std::string_view(tensor.name).substr(start), &tensor);
      start = tensor.name.find('.', start) + 1;
    } while (start != 0);
  }
  std::map<std::pair<std::string, std::string>, std::size_t> votes;
  for (const Tensor* extra : extras) {
    std::size_t start = 0;
    do {
      const std::string_view ending = std::string_view(extra->name).substr(start);
      if (const auto theirs = by_ending.find(ending); theirs != by_ending.end()) {
        const std::string& name = theirs->second->name;
        ++votes[{extra->name.substr(0, start), name.substr(0, name.size() - ending.size())}];
        break;
      }
      start = extra->name.find('.', start) + 1;
    } while (start != 0);
  }
  const auto best = std::max_element(votes.begin(), votes.end(),
                                     [](const auto& left, const auto& right) { return left.second < right.second; });
  if (best == votes.end() || 2 * best->second < std::min(extras.size(), model.tensors().size())) return std::nullopt;
  return best->first;
}

[[noreturn]] void fail_with_advice(const std::string& detail, std::span<const Tensor* const> extras, bool lacks_any,
                                   const Checkpoint& model) {
  Error error(ErrorCode::invalid_argument, detail);
  const auto prefixes = lacks_any ? find_lining_prefixes(extras, model) : std::nullopt;
  if (!prefixes) throw std::move(error.set_remedy(Remedy::allow, to_string(LossKind::files)));
  const std::string& ours = prefixes->first;
  // A new name would leave the optimizer's tensors among the weights.
  if (!std::all_of(extras.begin(), extras.end(), [&](const Tensor* extra) { return extra->name.starts_with(ours); })) {
    fail(ErrorCode::invalid_argument, "{}; select the subtree {}, which has the weights", detail,
         quote(std::string_view(ours).substr(0, ours.size() - 1)));
  }
  throw std::move(error.set_remedy(Remedy::rename, text("^{}={}", RE2::QuoteMeta(ours), prefixes->second)));
}

std::vector<std::string> names_of(std::span<const Tensor* const> tensors) {
  std::vector<std::string> names;
  for (const Tensor* tensor : tensors) names.push_back(tensor->name);
  return names;
}

}  // namespace

void fit_to_model(Checkpoint& checkpoint, const Checkpoint& model, const ConvertOptions& options,
                  ConvertReport& report) {
  std::set<std::string> copies;
  std::set<std::string> their_copies;
  std::vector<const Tensor*> extras = find_untied_extras(checkpoint, model, copies);
  std::vector<const Tensor*> missing = find_untied_extras(model, checkpoint, their_copies);
  take_equal_copies(checkpoint, model, options.save.threads, extras, copies);
  for (auto* tensors : {&extras, &missing})
    std::erase_if(*tensors, [](const Tensor* each) { return is_stale_buffer(*each); });

  std::string faults;
  const auto add_fault = [&](const std::string& fault) { faults += (faults.empty() ? "" : "; ") + fault; };
  if (!extras.empty()) add_fault(text("that model has no {}", name_list(names_of(extras))));
  if (!missing.empty()) add_fault(text("the input lacks {}", name_list(names_of(missing))));
  for (const Tensor& tensor : checkpoint.tensors()) {
    const Tensor* theirs = model.find(tensor.name);
    if (theirs == nullptr || theirs->shape == tensor.shape) continue;
    add_fault(text("{} is {} there, and {} in the input", quote(tensor.name), shape_text(theirs->shape),
                   shape_text(tensor.shape)));
    break;
  }
  if (!faults.empty()) {
    const std::string detail = text("the weights do not match those of {}: {}", quote(model.origin.folder), faults);
    if (std::find(options.allow.begin(), options.allow.end(), LossKind::files) == options.allow.end()) {
      fail_with_advice(detail, extras, !missing.empty(), model);
    }
    report.losses.push_back({LossKind::files, detail});
  }
  if (copies.empty()) return;
  keep_tensors(checkpoint, [&](const std::string& name) { return !copies.contains(name); });
  report.notes.push_back(text("left out tied copies that {} does not store: {}", quote(model.origin.folder),
                              name_list(std::vector(copies.begin(), copies.end()))));
}

std::optional<DType> find_main_float_dtype(const Checkpoint& checkpoint) {
  std::map<DType, std::uint64_t> bytes;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (is_cast_target(tensor.dtype)) bytes[tensor.dtype] += tensor.byte_size();
  }
  const auto most = std::max_element(bytes.begin(), bytes.end(),
                                     [](const auto& left, const auto& right) { return left.second < right.second; });
  return most == bytes.end() ? std::nullopt : std::optional(most->first);
}

}  // namespace tensorctl
