// Reads a step from a name or from the metadata, and metrics from wherever a framework keeps them.
#include "ops/run/found_steps.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "catalog/folder/json_file.h"
#include "catalog/folder/part_names.h"
#include "catalog/open.h"
#include "catalog/weights_names.h"
#include "core/fail.h"
#include "io/folder_files.h"
#include "io/origin_places.h"
#include "io/read_hints.h"
#include "numeric/numbers.h"
#include "ops/run/managed_steps.h"
#include "ops/run/step_record.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

std::optional<std::int64_t> find_number_by(const RE2& pattern, const std::string& name) {
  std::int64_t number = 0;
  return RE2::PartialMatch(name, pattern, &number) ? std::optional(number) : std::nullopt;
}

/// Formats such as safetensors keep numbers as text.
std::optional<std::int64_t> find_counter(const Value& metadata, std::initializer_list<std::string_view> keys) {
  static const RE2 digits("^([0-9]+)$");
  for (const std::string_view key : keys) {
    const Value* value = metadata.find(key);
    if (value == nullptr) continue;
    if (const auto* number = value->get_if<std::int64_t>()) return *number;
    if (const auto* written = value->get_if<std::string>()) return find_number_by(digits, *written);
  }
  return std::nullopt;
}

/// Counters and scores change from step to step. Any other number may be a rank, a seed or a setting.
std::string series_of(std::string name, bool has_one_number) {
  static const RE2 any_number("()[0-9]+");
  static const RE2 changing_number(
      "(?i)((?:steps?|iter|iteration|updates?|checkpoint|ckpt|chkpt|snapshot|epoch|loss|acc|accuracy|score|f1|auc|bleu|"
      "wer|"
      "ppl|iou|dice|error)[-_= ]*)(?:[0-9]+(?:\\.[0-9]+)?|nan)");
  RE2::GlobalReplace(&name, has_one_number ? any_number : changing_number, "\\1#");
  return name;
}

/// A counter in the metadata may start again in each epoch, so the name comes before all but the global one.
void work_out_step(const std::string& name, const Value& metadata, FoundStep& found) {
  static const RE2 after_step_word("(?i)(?:^|[^a-z])(?:global)?(?:steps?|iter|iteration|updates?)[-_= ]?([0-9]+)");
  static const RE2 after_other_word(
      "(?i)(?:^|[^a-z])(?:checkpoint|ckpt|chkpt|snapshot|epoch)[-_= ]?([0-9]+)(?:$|[-_ ]|\\.[a-z])");
  // Orbax gives a step that is not committed yet a longer name.
  static const RE2 whole_stem("^([0-9]+)(?:\\.[a-z]+|\\.orbax-checkpoint-tmp.*)?$");
  static const RE2 only_number("^[^0-9]*([0-9]+)[^0-9]*$");
  static const RE2 after_epoch_word("(?i)epoch[-_= ]?([0-9]+)");
  const std::optional<std::int64_t> by_step_word = find_number_by(after_step_word, name);
  const std::optional<std::int64_t> by_other_word = find_number_by(after_other_word, name);
  const std::optional<std::int64_t> bare = find_number_by(only_number, name);
  const std::optional<std::int64_t> global = find_counter(metadata, {"global_step", "global_steps"});
  const std::optional<std::int64_t> other = find_counter(metadata, {"step", "iteration", "iter_num", "iter", "epoch"});
  for (const std::optional<std::int64_t>& step :
       {global, by_step_word, by_other_word, bare, find_number_by(whole_stem, name), other}) {
    if (!found.step) found.step = step;
  }
  found.is_named_by_step =
      by_step_word || by_other_word || RE2::FullMatch(name, whole_stem) || (bare && bare == global);
  found.epoch = find_number_by(after_epoch_word, name);
  found.series = series_of(name, bare.has_value());
}

std::optional<double> find_score(const Checkpoint& checkpoint, const Value* value) {
  const auto* reference = value != nullptr ? value->get_if<TensorRef>() : nullptr;
  if (reference == nullptr) return find_number(value);
  const Tensor* tensor = checkpoint.find(reference->name);
  if (tensor == nullptr || tensor->element_count() != 1 || !is_cast_target(tensor->dtype)) return std::nullopt;
  return read_values<double>(cast(*tensor, DType::f64)).front();
}

/// Floats at the top of the tree, and the score that each of Lightning's callbacks watches.
void add_metrics_of_tree(const Checkpoint& checkpoint, Metrics& metrics) {
  const Map* top = checkpoint.metadata.get_if<Map>();
  if (top == nullptr) return;
  for (const MapEntry& entry : top->entries) {
    const std::string key = key_text(entry.key);
    if (entry.value.get_if<double>() == nullptr && !key.ends_with("loss")) continue;
    if (const std::optional<double> score = find_score(checkpoint, &entry.value)) metrics[key] = *score;
  }
  add_numbers(checkpoint.metadata.find("metrics"), metrics);
  const Value* callbacks = checkpoint.metadata.find("callbacks");
  if (callbacks == nullptr || callbacks->get_if<Map>() == nullptr) return;
  for (const MapEntry& callback : callbacks->get_if<Map>()->entries) {
    const std::string monitor = text_under(&callback.value, "monitor");
    const std::optional<double> score = find_score(checkpoint, callback.value.find("current_score"));
    if (score && !monitor.empty()) metrics[monitor] = *score;
  }
}

/// A callback without a monitor calls its latest checkpoint the best, which says nothing.
std::set<std::string> find_names_of_best(const Value& state) {
  std::set<std::string> names = {Key(text_under(&state, "best_model_checkpoint")).filename().string()};
  if (const Value* callbacks = state.find("callbacks"); callbacks != nullptr && callbacks->get_if<Map>() != nullptr) {
    for (const MapEntry& callback : callbacks->get_if<Map>()->entries) {
      if (!text_under(&callback.value, "monitor").empty())
        names.insert(Key(text_under(&callback.value, "best_model_path")).filename().string());
    }
  }
  return names;
}

/// What the Trainer logged at the step that it saved, without its timings.
void read_trainer_state(const Limits& limits, FoundStep& found) {
  Metrics& metrics = found.metrics;
  const Location file = found.place / "trainer_state.json";
  if (!file.is_file()) return;
  const Value state = read_json_file(file, limits);
  found.names_of_best = find_names_of_best(state);
  const Value* history = state.find("log_history");
  if (history == nullptr || history->find_items() == nullptr) return;
  for (const Value& entry : *history->find_items()) {
    if (find_counter(entry, {"step"}) == find_counter(state, {"global_step"})) add_numbers(&entry, metrics);
  }
  std::erase_if(metrics, [](const auto& metric) {
    return metric.first == "step" || metric.first.ends_with("runtime") || metric.first.ends_with("_per_second");
  });
}

void add_files(const std::vector<SourceFile>& opened, FoundStep& found) {
  for (const SourceFile& file : opened) {
    found.files.push_back(location_of(file));
    found.byte_size += file.byte_size;
  }
  if (!found.place.is_folder()) {
    if (opened.empty()) found.byte_size = found.place.stat().byte_size;
    return;
  }
  found.files.resize(std::min<std::size_t>(found.files.size(), 1));
  found.byte_size = 0;
  for (const FolderFile& file : list_files_below(found.place)) {
    const Location place = found.place / file.name;
    if (found.files.empty() || place.label() != found.files.front().label()) found.files.push_back(place);
    found.byte_size += file.byte_size;
  }
}

std::optional<StepRecord> examine(const LoadOptions& options, FoundStep& found) {
  Checkpoint checkpoint;
  std::optional<StepRecord> record;
  try {
    checkpoint = load(model_of(found.place), options);
    record = find_record(checkpoint.metadata);
    found.names_of_best = find_names_of_best(checkpoint.metadata);
    if (record) {
      found.metrics = record->metrics;
    } else {
      add_metrics_of_tree(checkpoint, found.metrics);
      if (found.place.is_folder()) read_trainer_state(options.limits, found);
    }
  } catch (const Error& error) {
    if (is_network_error(error)) throw;
    found.problem = error;
  }
  work_out_step(found.place.name(), checkpoint.metadata, found);
  if (record) found.step = record->step;
  found.bases = checkpoint.origin.bases.size();
  add_files(checkpoint.origin.files, found);
  return record;
}

bool has_weights_name(const Location& place) { return is_weights_name(place.name()); }

bool may_be_step(const std::string& name, FileKind kind) {
  if (name.starts_with('.')) return false;
  if (kind == FileKind::folder) return true;
  if (kind != FileKind::file || is_training_state_name(name) || name == "training_args.bin") return false;
  // A set of shards is found by its index.
  return is_index_name(name) || name.ends_with(".tar") ||
         (is_weights_name(name) && whole_name(name) == name && kind_of_name(name) != NameKind::side_file);
}

}  // namespace

Location model_of(const Location& step) {
  return step.name().starts_with("global_step_") && (step / "actor").is_folder() ? step / "actor" : step;
}

std::vector<FoundStep> find_steps(const Location& run, const LoadOptions& options) {
  std::vector<FoundStep> steps;
  in_file(run.label(), [&] {
    if (run.is_missing()) fail(ErrorCode::not_found, "there is no such folder");
    if (run.is_file()) fail(ErrorCode::invalid_argument, "this is a file; name the folder that holds the run");
    run.store()->list(run.key(), [&](const std::string& name, FileKind kind) {
      if (may_be_step(name, kind)) steps.push_back({run / name});
      return true;
    });
  });
  std::map<std::int64_t, FoundStep*, std::greater<>> by_sequence;
  for (FoundStep& found : steps) {
    const std::optional<StepRecord> record = examine(options, found);
    if (record && find_step_named(found.place.name()) == record->step) by_sequence[record->sequence] = &found;
  }
  const auto is_lone_piece = [](const FoundStep& found) {
    return found.problem && found.problem->code() == ErrorCode::invalid_argument && found.place.is_file();
  };
  if (std::any_of(steps.begin(), steps.end(), is_lone_piece) && find_whole_entry(list_folder(run))) {
    in_file(run.label(), [] {
      fail(ErrorCode::invalid_argument, "this folder is one checkpoint of many ranks; name the run's folder above it");
    });
  }
  std::optional<std::int64_t> lowest_since;
  for (const auto& [sequence, found] : by_sequence) {
    found->is_superseded = lowest_since && found->step >= lowest_since;
    if (!found->is_superseded) lowest_since = found->step;
  }
  // Folders of logs or samples are not checkpoints that failed to open.
  std::erase_if(steps, [](const FoundStep& found) {
    return found.problem && !found.is_named_by_step &&
           std::none_of(found.files.begin(), found.files.end(), has_weights_name) && !has_weights_name(found.place);
  });
  if (steps.empty())
    in_file(run.label(), [] { fail(ErrorCode::not_found, "there are no checkpoints in this folder"); });
  const auto order_of = [](const FoundStep& found) {
    return std::tuple(!found.step, found.step, !found.is_named_by_step, found.place.name());
  };
  std::sort(steps.begin(), steps.end(),
            [&](const FoundStep& left, const FoundStep& right) { return order_of(left) < order_of(right); });
  return steps;
}

}  // namespace tensorctl
