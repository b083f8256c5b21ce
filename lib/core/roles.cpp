// The conventions by which training frameworks name what they save. When in doubt, a tensor is a weight.
#include "tensorctl/roles.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <unordered_set>

namespace tensorctl {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view word, Words words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool is_step_separator(char character) { return character == '.' || character == '/'; }

/// Calls `test` with each step of a path until it returns true.
template <class Test>
bool any_step(std::string_view path, const Test& test) {
  std::size_t start = 0;
  for (std::size_t end = 0; end <= path.size(); ++end) {
    if (end != path.size() && !is_step_separator(path[end])) continue;
    if (end != start && test(path.substr(start, end - start))) return true;
    start = end + 1;
  }
  return false;
}

std::string_view first_step(std::string_view path) {
  return {path.begin(), std::find_if(path.begin(), path.end(), is_step_separator)};
}

std::string_view last_step(std::string_view path) {
  return {std::find_if(path.rbegin(), path.rend(), is_step_separator).base(), path.end()};
}

/// Without the ending that object-based checkpoints give every variable.
std::string_view variable_path(std::string_view name) {
  constexpr std::string_view ending = "/.ATTRIBUTES/VARIABLE_VALUE";
  if (name.ends_with(ending)) name.remove_suffix(ending.size());
  return name;
}

/// "Adam_1" and "iteration:0" without their numbers.
std::string_view unnumbered(std::string_view step) {
  const std::size_t mark = step.find_last_not_of("0123456789");
  const bool is_numbered = mark != std::string_view::npos && (step[mark] == '_' || step[mark] == ':');
  return is_numbered ? step.substr(0, mark) : step;
}

/// The words of "lr_scheduler", "optimizerG" or "AMPScaler2" are split at what is no letter, and at a change of case.
bool has_word(std::string_view text, Words words) {
  const auto is_lower = [](char character) { return character >= 'a' && character <= 'z'; };
  const auto is_upper = [](char character) { return character >= 'A' && character <= 'Z'; };
  std::string word;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (is_lower(text[at])) word += text[at];
    if (is_upper(text[at])) word += static_cast<char>(text[at] - 'A' + 'a');
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    const bool next_starts_word = is_lower(text[at]) || (at + 2 < text.size() && is_lower(text[at + 2]));
    if (is_lower(next) || (is_upper(next) && !next_starts_word)) continue;
    if (is_one_of(word, words)) return true;
    word.clear();
  }
  return false;
}

bool is_layer_parameter(std::string_view path) { return path.ends_with(".weight") || path.ends_with(".bias"); }

bool is_state_dict_key(std::string_view key) {
  return is_one_of(key, {"state_dict", "model_state_dict", "model_state"});
}

/// A bare state dict may have modules of these names too.
bool is_model_key(std::string_view key) {
  return is_state_dict_key(key) || is_one_of(key, {"model", "module", "net", "network", "params"});
}

bool is_optimizer_key(std::string_view key) {
  return key.starts_with("opt") &&
         is_one_of(key, {"optimizer", "optimizers", "optimizer_state", "optimizer_states", "optimizer_state_dict",
                         "optimizer_weights", "optim", "optim_state", "opt_state"});
}

/// As in "dense/kernel/Adam_1" and "dense/kernel/.OPTIMIZER_SLOT/optimizer/m".
bool is_slot_variable(std::string_view path) {
  return path.find('/') != std::string_view::npos && any_step(path, [](std::string_view step) {
           return is_one_of(unnumbered(step), {"OPTIMIZER_SLOT", "Adam", "AdamW", "Adamax", "Nadam", "Adagrad",
                                               "Adadelta", "Adafactor", "Ftrl", "LAMB", "Momentum", "RMSProp",
                                               "RMSprop", "SGD", "AdamWeightDecayOptimizer", "adam_m", "adam_v"});
         });
}

bool is_moment(std::string_view step) {
  return step.starts_with("exp_avg") || is_one_of(step, {"momentum_buffer", "square_avg", "exp_inf", "acc_delta",
                                                         "step_size", "row_var", "sum", "ax"});
}

/// Within an optimizer: one number that counts or sets the pace.
bool is_counter(std::string_view step) {
  return is_one_of(unnumbered(step), {"step", "count", "iter", "iteration", "iterations", "_iterations", "lr",
                                      "learning_rate", "_learning_rate", "decay", "beta", "mu_product", "eta"});
}

bool is_single(const Tensor& tensor) {
  return std::all_of(tensor.shape.begin(), tensor.shape.end(), [](std::int64_t size) { return size == 1; });
}

bool is_whole_numbers(const Tensor& tensor) {
  const DTypeKind kind = info(tensor.dtype).kind;
  return kind == DTypeKind::signed_integer || kind == DTypeKind::unsigned_integer;
}

class RoleFinder {
 public:
  RoleFinder(std::span<const Tensor> tensors, const Value& metadata) : tensors_(tensors) {
    survey_tree(metadata);
    if (const Map* top = metadata.get_if<Map>()) {
      for (const auto& [key, value] : top->entries) {
        const auto* name = key.get_if<std::string>();
        const bool is_container = value.get_if<Map>() != nullptr || value.get_if<Object>() != nullptr;
        if (is_container && name != nullptr && is_model_key(*name)) is_for_training_ = true;
      }
    }
    for (const Tensor& tensor : tensors_) survey_name(tensor.name);
  }

  std::vector<Role> run() {
    std::vector<Role> roles;
    roles.reserve(tensors_.size());
    for (const Tensor& tensor : tensors_) roles.push_back(role_on_its_own(tensor));
    if (!is_for_training_) return roles;
    for (std::size_t index = 0; index < roles.size(); ++index) {
      if (roles[index] == Role::weights && is_record_of_training(tensors_[index])) roles[index] = Role::bookkeeping;
    }
    return roles;
  }

 private:
  using Names = std::unordered_set<std::string_view>;

  template <class Visit>
  static void for_each_child(const Value& value, const Visit& visit) {
    if (const Map* map = value.get_if<Map>()) {
      for (const MapEntry& entry : map->entries) visit(entry.value);
    } else if (const std::vector<Value>* items = value.find_items()) {
      for (const Value& item : *items) visit(item);
    }
  }

  static void collect(const Value& value, Names& names) {
    if (const auto* reference = value.get_if<TensorRef>()) names.insert(reference->name);
    for_each_child(value, [&](const Value& child) { collect(child, names); });
  }

  /// Finds optimizers and random generators by their entries, under whatever key they were saved.
  void survey_tree(const Value& value) {
    if (const Value* groups = value.find("param_groups"); groups != nullptr && value.find("state") != nullptr) {
      is_for_training_ = true;
      collect(*value.find("state"), in_optimizer_);
      collect(*groups, in_optimizer_);
    } else if (value.find("python") != nullptr && value.find("numpy") != nullptr) {
      collect(value, beside_generators_);
    }
    for_each_child(value, [&](const Value& child) { survey_tree(child); });
  }

  /// The same from the names alone, which is all that a flat format keeps.
  void survey_name(std::string_view name) {
    const std::string_view top = first_step(name);
    if (top != name && is_model_key(top)) has_model_key_ = true;
    if (top != name && is_state_dict_key(top)) is_for_training_ = true;
    if (!is_moment(last_step(name))) return;
    any_step(name, [&](std::string_view step) {
      if (step != "state") return false;
      // The optimizer's own "state" is followed by a number, or by the name of a parameter.
      const std::string_view rest(step.end(), name.end());
      const std::string_view next = first_step(rest.substr(1));
      const bool is_position = next.find_first_not_of("0123456789") == std::string_view::npos;
      if (is_position) optimizer_states_.emplace(name.begin(), step.end());
      if (is_position || is_layer_parameter(name.substr(0, name.rfind('.')))) in_optimizer_.insert(name);
      return is_position;
    });
  }

  bool is_in_optimizer(const Tensor& tensor, std::string_view path) {
    if (!in_optimizer_.empty() && in_optimizer_.contains(tensor.name)) return true;
    if (is_slot_variable(path)) return true;
    const std::string_view top = first_step(path);
    if (top != last_top_) {
      last_top_ = top;
      top_is_optimizer_ = has_word(top, {"optimizer", "optimizers", "optimiser", "optim"});
    }
    // Some optimizers wrap the model as their "target".
    if (top_is_optimizer_ && top != path)
      return first_step(path.substr(top.size() + 1)) != "target" && !is_layer_parameter(path);
    return any_step(path, [&](std::string_view step) {
      if (step.end() == path.end()) return false;
      if (step == "state" && optimizer_states_.contains({path.begin(), step.end()})) return true;
      return is_optimizer_key(step) && (step == "opt_state" || !is_layer_parameter(path));
    });
  }

  Role role_on_its_own(const Tensor& tensor) {
    const std::string_view path = variable_path(tensor.name);
    const std::string_view leaf = last_step(path);
    if (is_one_of(leaf, {"global_step", "save_counter", "_CHECKPOINTABLE_OBJECT_GRAPH"}) && is_single(tensor))
      return Role::bookkeeping;
    if (leaf.starts_with("beta") && is_one_of(unnumbered(leaf), {"beta1_power", "beta2_power"}))
      return Role::bookkeeping;
    if (is_in_optimizer(tensor, path)) {
      is_for_training_ = true;
      const bool is_setting = any_step(path, [](std::string_view step) { return step == "param_groups"; });
      return is_single(tensor) && (is_setting || is_counter(leaf)) ? Role::bookkeeping : Role::optimizer;
    }
    if (is_whole_numbers(tensor) && (beside_generators_.contains(tensor.name) || has_word(path, {"rng", "seed"})))
      return Role::bookkeeping;
    return Role::weights;
  }

  /// What lies beside the model in a checkpoint that is known to be one of a training.
  [[nodiscard]] bool is_record_of_training(const Tensor& tensor) const {
    const std::string_view path = variable_path(tensor.name);
    const std::string_view top = first_step(path);
    if (is_model_key(top) || is_layer_parameter(path)) return false;
    if (has_word(top, {"callbacks", "loops", "scheduler", "schedulers", "scaler", "rng", "dataloader", "history",
                       "losses", "metrics"})) {
      return true;
    }
    if (top != path || !is_single(tensor)) return false;
    return has_model_key_ || has_word(top, {"step", "epoch", "iter", "iteration", "loss", "best", "score", "lr"});
  }

  std::span<const Tensor> tensors_;
  /// Whole names.
  Names in_optimizer_;
  Names beside_generators_;
  /// Paths that end in an optimizer's "state".
  Names optimizer_states_;
  bool is_for_training_ = false;
  bool has_model_key_ = false;
  /// Neighbours mostly share their first step, so its words are looked at once.
  std::string_view last_top_;
  bool top_is_optimizer_ = false;
};

}  // namespace

std::string_view to_string(Role role) {
  constexpr std::array<std::string_view, 3> names = {"weights", "optimizer", "bookkeeping"};
  return names.at(static_cast<std::size_t>(role));
}

std::vector<Role> roles_of(std::span<const Tensor> tensors, const Value& metadata) {
  return RoleFinder(tensors, metadata).run();
}

}  // namespace tensorctl
