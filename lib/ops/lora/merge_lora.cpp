// Applies each adapter's changes to the model's tensors, following their ties, and keeps the config true.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "catalog/folder/json_file.h"
#include "catalog/folder/open_folder.h"
#include "catalog/open.h"
#include "core/fail.h"
#include "core/names.h"
#include "numeric/numbers.h"
#include "ops/folder/settings.h"
#include "ops/lora/pending_weight.h"
#include "ops/lora/vocabulary.h"
#include "ops/measure/diff_values.h"
#include "ops/measure/expansion.h"
#include "storage/ties.h"
#include "tensorctl/lora.h"
#include "tensorctl/quantized.h"

namespace tensorctl {
namespace lora {
namespace {

constexpr std::string_view peft_config_name = "adapter_config.json";

bool have_same_values(const Tensor& a, const Tensor& b) {
  if (a.is_same_view(b)) return true;
  if (a.shape != b.shape || (a.dtype != b.dtype && !are_comparable(a.dtype, b.dtype))) return false;
  const TensorPair pair{&a, &b};
  return compare_pairs({&pair, 1}, std::nullopt, 0).front().mismatched == 0;
}

const WholeTensor* find_whole(const Changes& changes, const std::string& name) {
  const auto found = std::find_if(changes.whole.begin(), changes.whole.end(),
                                  [&](const WholeTensor& each) { return each.target == name; });
  return found == changes.whole.end() ? nullptr : &*found;
}

std::set<std::string> targets_of(const Changes& changes) {
  std::set<std::string> targets;
  for (const Factors& factors : changes.factors) targets.insert(factors.target);
  for (const WholeTensor& whole : changes.whole) targets.insert(whole.target);
  for (const TokenRows& tokens : changes.tokens) targets.insert(tokens.target);
  return targets;
}

class Merge {
 public:
  Merge(const Checkpoint& base, const LoraOptions& options)
      : options_(options),
        model_(dequantize(base, {options.dtype})),
        exact_(dequantize(base, {DType::f32})),
        embedding_(find_input_embedding(model_)) {
    const std::span<const Tensor> tensors = model_.tensors();
    const std::vector<std::size_t> leaders = tie_leaders(tensors);
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      if (is_output_embedding(tensors[index].name)) head_ = tensors[index].name;
      if (leaders[index] != index) tied_to_.emplace(tensors[index].name, tensors[leaders[index]].name);
    }
  }

  void add(const LoraAdapter& given) {
    if (given.path.empty()) fail(ErrorCode::invalid_argument, "the path of an adapter is empty");
    const Location place = locate(given.path);
    const Location folder = place.is_folder() ? place : place.folder();
    const Checkpoint adapter = load(weights_of(place), options_.load);
    label_ = place.label();
    in_file(label_, [&] {
      if (!std::isfinite(given.strength)) fail(ErrorCode::invalid_argument, "its strength must be a finite number");
      check_expansion(adapter);
      const std::int64_t tokens_before = token_count();
      const Changes changes = read_changes(adapter, place, folder / peft_config_name);
      for (const std::string& warning : changes.warnings) warn(warning);
      settle_ends(changes);
      put_whole_tensors(changes, given.strength);
      add_updates(changes, given.strength);
      origin_.notes.push_back(text("merged {} of {}", count_text(changes.factors.size(), "module"), quote(label_)));
      if (token_count() != tokens_before) follow_vocabulary(folder, tokens_before);
    });
    add_origin(adapter.origin, origin_);
  }

  Checkpoint finish() && {
    for (const auto& [name, weight] : pending_) {
      if (model_.find(name) == nullptr) model_.add(weight.exact().tied_as(name), no_limits);
    }
    std::unordered_map<std::string, Tensor> results;
    for (const auto& entry : pending_)
      results.emplace(entry.first, in_tensor(entry.first, [&] { return entry.second.result(entry.first); }));
    for (Tensor& tensor : model_.take_tensors()) {
      if (const auto found = results.find(owner_of(tensor.name)); found != results.end()) {
        Tensor result = found->second.tied_as(tensor.name);
        result.original_name = tensor.original_name;
        result.residue = tensor.residue;
        result.placement = tensor.placement;
        tensor = std::move(result);
      }
      model_.add(std::move(tensor), no_limits);
    }
    // With this file beside it, transformers would take the output for an adapter.
    origin_.obsolete_companions.emplace_back(peft_config_name);
    return std::move(model_);
  }

 private:
  static Location weights_of(const Location& place) {
    for (const std::string_view name : {"adapter_model.safetensors", "adapter_model.bin"}) {
      if (place.is_folder() && (place / name).is_file()) return place / name;
    }
    return place;
  }

  [[nodiscard]] Changes read_changes(const Checkpoint& adapter, const Location& place, const Location& config) const {
    const std::span<const Tensor> tensors = adapter.tensors();
    const bool has_peft_names = !tensors.empty() && tensors.front().name.starts_with(peft_prefix);
    const bool has_config = !place.is_standard_stream() && config.is_file();
    if (has_config && (has_peft_names || place.is_folder()))
      return read_peft_adapter(adapter, read_json_file(config, options_.load.limits), model_);
    if (has_peft_names)
      fail(ErrorCode::not_found, "it lacks the {} that says how to scale its factors", peft_config_name);
    return read_single_file(adapter, model_);
  }

  void warn(const std::string& warning) { origin_.warnings.push_back(text("{}: {}", printable(label_), warning)); }

  /// The name under which the tensor's changes are kept.
  [[nodiscard]] const std::string& owner_of(const std::string& name) const {
    const auto found = tied_to_.find(name);
    return found == tied_to_.end() ? name : found->second;
  }

  /// Null where the model has no such tensor.
  PendingWeight* find_weight(const std::string& name) {
    const std::string& owner = owner_of(name);
    if (const auto found = pending_.find(owner); found != pending_.end()) return &found->second;
    const Tensor* tensor = model_.find(owner);
    if (tensor == nullptr) return nullptr;
    return &pending_.try_emplace(owner, exact_.at(owner), dtype_for(tensor->dtype)).first->second;
  }

  PendingWeight& weight(const std::string& name) {
    PendingWeight* found = find_weight(name);
    if (found == nullptr)
      fail(ErrorCode::invalid_argument, "the adapter is for another model: the base has no such tensor");
    return *found;
  }

  [[nodiscard]] DType dtype_for(DType own) const { return is_cast_target(own) ? options_.dtype.value_or(own) : own; }

  /// Without updates. The model must have it.
  [[nodiscard]] const Tensor& values_of(const std::string& name) const {
    const auto found = pending_.find(owner_of(name));
    return found != pending_.end() ? found->second.exact() : exact_.at(owner_of(name));
  }

  [[nodiscard]] std::int64_t token_count() const { return embedding_.empty() ? 0 : values_of(embedding_).shape[0]; }
  [[nodiscard]] bool are_ends_tied() const { return !head_.empty() && owner_of(head_) == owner_of(embedding_); }

  /// Ties the head to the embedding where the model means that, and parts them where the adapter trained them apart.
  void settle_ends(const Changes& changes) {
    if (embedding_.empty()) return;
    const std::set<std::string> targets = targets_of(changes);
    if (const auto named = std::find_if(targets.begin(), targets.end(), is_output_embedding);
        head_.empty() && named != targets.end())
      head_ = *named;
    if (!targets.contains(head_) && !targets.contains(embedding_)) return;

    const auto is_saved = [&](const std::string& name) {
      return find_whole(changes, name) != nullptr &&
             std::any_of(changes.saved_modules.begin(), changes.saved_modules.end(),
                         [&](const std::string& ending) { return module_of(name).ends_with(ending); });
    };
    const SettingsView config(origin_.config.get());
    const Value* stated = config.find("tie_word_embeddings");
    if (stated == nullptr) stated = SettingsView(config.find("text_config")).find("tie_word_embeddings");
    const bool is_said_tied = stated != nullptr && *stated == Value(true);
    // A model that generates text has a head, even if neither its file nor the adapter names it.
    if (head_.empty() && is_saved(embedding_) && is_causal_model()) head_ = "lm_head.weight";
    if (head_.empty()) return;
    if (!std::exchange(has_settled_ends_, true) && !are_ends_tied()) {
      // Some models store the tied tensor twice. Most leave the head out, and their configs may omit the default.
      const bool is_tied = model_.find(head_) != nullptr ? is_said_tied && !pending_.contains(embedding_) &&
                                                               have_same_values(values_of(head_), values_of(embedding_))
                                                         : stated == nullptr || is_said_tied;
      if (is_tied) tied_to_.emplace(head_, owner_of(embedding_));
    }
    if (!are_ends_tied()) return;

    const WholeTensor* head = find_whole(changes, head_);
    const WholeTensor* embedding = find_whole(changes, embedding_);
    const bool were_saved_apart = !changes.keeps_ends_tied && (is_saved(head_) || is_saved(embedding_));
    if (were_saved_apart ||
        (head != nullptr && embedding != nullptr && !have_same_values(*head->values, *embedding->values)))
      part_ends();
  }

  [[nodiscard]] bool is_causal_model() const {
    const std::vector<std::string> classes = SettingsView(origin_.config.get()).texts("architectures");
    return !classes.empty() && (classes.front().ends_with("ForCausalLM") || classes.front().ends_with("LMHeadModel"));
  }

  void part_ends() {
    const PendingWeight shared = weight(embedding_);
    // Whatever else was tied to the two stays with the embedding.
    const std::string old_owner = owner_of(embedding_);
    for (auto& entry : tied_to_) entry.second = entry.second == old_owner ? embedding_ : entry.second;
    pending_.erase(old_owner);
    tied_to_.insert_or_assign(old_owner, embedding_);
    for (const std::string& end : {head_, embedding_}) {
      tied_to_.erase(end);
      pending_.insert_or_assign(end, shared);
    }
    set_in_config(origin_, "tie_word_embeddings", false);
  }

  void put_whole_tensors(const Changes& changes, double strength) {
    std::set<std::string> own;
    std::vector<std::string> added;
    std::vector<std::string> overwritten;
    for (const WholeTensor& whole : changes.whole) {
      const std::string& name = whole.target;
      const Tensor& values = *whole.values;
      if (!own.insert(owner_of(name)).second) continue;
      in_tensor(name, [&] {
        if (PendingWeight* old = find_weight(name)) {
          if (replaced_.contains(owner_of(name)) && !have_same_values(old->exact(), values))
            overwritten.push_back(name);
          const bool counts_tokens = name == embedding_ || (!head_.empty() && module_of(name) == module_of(head_)) ||
                                     name == "lm_head.bias" || name == "cls.predictions.bias";
          old->replace(values, counts_tokens || is_task_head(name));
        } else {
          if (model_.graph) fail(ErrorCode::unsupported, "the base's graph has no place for it");
          const bool follows_embedding = !embedding_.empty() && is_cast_target(values.dtype);
          pending_.try_emplace(name, values, dtype_for(follows_embedding ? model_.at(embedding_).dtype : values.dtype));
          added.push_back(name);
        }
        if (is_task_head(name) && values.shape.size() == 2) set_label_count(origin_, values.shape[0]);
      });
    }
    replaced_.insert(own.begin(), own.end());
    if (!added.empty())
      warn(text("the base lacks {}, so its config may need another class in \"architectures\"", name_list(added)));
    if (!overwritten.empty()) warn(text("it replaces what an earlier adapter had for {}", name_list(overwritten)));
    if (strength != 1 && (!changes.tokens.empty() || (!own.empty() && !changes.saved_modules.empty())))
      warn("the strength does not apply to the modules and tokens that it holds whole");
  }

  void add_updates(const Changes& changes, double strength) {
    for (const TokenRows& tokens : changes.tokens)
      in_tensor(tokens.target, [&] { weight(tokens.target).replace_rows(tokens); });

    const auto is_adapted = [&](const std::string& name) {
      return std::any_of(changes.factors.begin(), changes.factors.end(),
                         [&](const Factors& each) { return each.target == name; });
    };
    const bool is_stored_twice =
        are_ends_tied() && changes.keeps_ends_tied && is_adapted(head_) && is_adapted(embedding_);
    const bool changes_unseen_head = head_.empty() && is_adapted(embedding_) && is_causal_model();
    if (changes_unseen_head || (are_ends_tied() && !is_stored_twice && (is_adapted(head_) || is_adapted(embedding_)))) {
      warn(text("the head is tied to {}, so an update of one end also changes the other, unlike in training",
                quote(embedding_)));
    }
    for (const Factors& factors : changes.factors) {
      if (is_stored_twice && factors.target == head_) continue;
      in_tensor(factors.target, [&] {
        const bool may_be_transposed =
            changes.has_transposed_layers && factors.target != head_ && !is_task_head(factors.target);
        weight(factors.target).add_product(factors, strength, may_be_transposed);
      });
      if (factors.bias == nullptr) continue;
      const std::string bias = module_of(factors.target) + ".bias";
      in_tensor(bias, [&] { weight(bias).add_bias(factors, strength); });
    }
  }

  void follow_vocabulary(const Location& folder, std::int64_t tokens_before) {
    if (model_.graph) fail(ErrorCode::unsupported, "it resizes the vocabulary, which the base's graph fixes");
    if (model_.find(head_) != nullptr && !values_of(head_).shape.empty() &&
        values_of(head_).shape[0] == tokens_before) {
      fail(ErrorCode::invalid_argument, "it resizes the vocabulary from {} to {}, but lacks {}", tokens_before,
           token_count(), quote(head_));
    }
    set_in_config(origin_, "vocab_size", token_count());
    if (!take_tokenizer(origin_, folder)) {
      origin_.notes.push_back(text("{} resizes the vocabulary from {} to {}, and brings no tokenizer", quote(label_),
                                   tokens_before, token_count()));
    }
  }

  const LoraOptions& options_;
  /// The base as it is written where nothing changes it, and with quantized weights not yet rounded.
  Checkpoint model_;
  Checkpoint exact_;
  Origin& origin_ = model_.origin;
  /// Either may be empty. The model need not store the head.
  std::string embedding_;
  std::string head_;
  bool has_settled_ends_ = false;
  std::unordered_map<std::string, std::string> tied_to_;
  std::map<std::string, PendingWeight> pending_;
  /// The tensors that an adapter had whole.
  std::set<std::string> replaced_;
  /// Of the adapter that is being added.
  std::string label_;
};

}  // namespace
}  // namespace lora

Checkpoint merge_lora(Checkpoint base, std::span<const LoraAdapter> adapters, const LoraOptions& options) {
  lora::Merge merge(std::exchange(base, {}), options);
  for (const LoraAdapter& adapter : adapters) merge.add(adapter);
  return std::move(merge).finish();
}

}  // namespace tensorctl
