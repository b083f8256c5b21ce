// Tells items, steps and roots apart, and finished saves from unfinished ones.
#include "formats/orbax/orbax_folders.h"

#include <algorithm>
#include <charconv>

#include "containers/json_tree/json_tree.h"
#include "containers/msgpack/msgpack_tokens.h"
#include "core/fail.h"

namespace tensorctl::orbax {
namespace {

constexpr std::string_view temporary_mark = ".orbax-checkpoint-tmp";

bool is_temporary(std::string_view name) { return name.find(temporary_mark) != std::string_view::npos; }

/// Before _CHECKPOINT_METADATA, a step was known only by its items. These are the names that managers give them.
std::optional<Location> find_usual_item(const Location& step) {
  for (const char* item : {"default", "state", "params", "items"}) {
    if (!(step / item).is_folder()) continue;
    if (std::optional<Location> tree = find_tree_file(step / item)) return tree;
  }
  return std::nullopt;
}

/// For an item or a step.
std::optional<Location> find_own_entry(const Location& folder) {
  if (std::optional<Location> tree = find_tree_file(folder)) return tree;
  return (folder / step_mark).is_file() ? std::optional(folder / step_mark) : find_usual_item(folder);
}

/// The same, but it asks nothing of a store where the names already say no.
std::optional<Location> find_own_entry(const Folder& folder) {
  constexpr auto marks =
      std::to_array<std::string_view>({tree_name, step_mark, aggregate_name, "default", "state", "params", "items"});
  const bool may_be = std::any_of(marks.begin(), marks.end(), [&](std::string_view name) { return folder.has(name); });
  return may_be ? find_own_entry(folder.place) : std::nullopt;
}

struct StepName {
  std::uint64_t number = 0;
  std::string_view prefix;
  std::string_view name;
};

/// "23", "0023" or "prefix_23".
std::optional<StepName> find_step_name(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find(temporary_mark));
  StepName step{0, stem.substr(0, stem.find_last_not_of("0123456789") + 1), name};
  const auto digits = std::from_chars(stem.data() + step.prefix.size(), stem.data() + stem.size(), step.number);
  if (digits.ec != std::errc() || (!step.prefix.empty() && !step.prefix.ends_with('_'))) return std::nullopt;
  return step;
}

}  // namespace

bool is_aggregate(const Input& file) {
  return file.place.name() == aggregate_name && msgpack::starts_as_map_of_names(file.head);
}

std::optional<Location> find_tree_file(const Location& folder) {
  if ((folder / tree_name).is_file()) return folder / tree_name;
  const Location aggregate = folder / aggregate_name;
  return aggregate.is_file() && is_aggregate(open_input(aggregate, {})) ? std::optional(aggregate) : std::nullopt;
}

bool is_unfinished(const Location& folder) {
  const Key real = folder.store()->real_key(folder.key());
  if (is_temporary((real.has_filename() ? real : real.parent_path()).filename().string())) return true;
  // An object store cannot rename, so there a save has its final name from the start, and this file is written last.
  if ((folder / "commit_success.txt").is_file() || !(folder / step_mark).is_file()) return false;
  try {
    const Value record = read_json_tree(*(folder / step_mark).open(), {});
    const Value* committed = record.find("commit_timestamp_nsecs");
    return committed != nullptr && committed->is_null();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io) throw;
    // Reading the step says what is wrong with the file.
    return false;
  }
}

Steps find_steps_in(const Location& root, std::span<const std::string> names) {
  // Any folder may have numbered subfolders, so the search ends if the highest few are no steps.
  constexpr std::size_t most_tried = 4;
  std::vector<StepName> numbered;
  for (const std::string& name : names) {
    if (const std::optional<StepName> step = find_step_name(name)) numbered.push_back(*step);
  }
  std::stable_sort(numbered.begin(), numbered.end(),
                   [](const StepName& left, const StepName& right) { return left.number > right.number; });
  Steps steps;
  std::optional<std::string_view> prefix;
  for (std::size_t index = 0; index < numbered.size() && (prefix || index < most_tried); ++index) {
    const StepName& step = numbered[index];
    const Location place = root / step.name;
    if (!place.is_folder() || !(is_temporary(step.name) || find_own_entry(place))) continue;
    // Those are several runs, or no steps at all.
    if (prefix.value_or(step.prefix) != step.prefix) return {};
    prefix = step.prefix;
    (is_unfinished(place) ? steps.unfinished : steps.finished).emplace_back(step.name);
  }
  std::reverse(steps.finished.begin(), steps.finished.end());
  return steps;
}

std::optional<Location> find_entry(const Folder& folder) {
  if (!folder.exists || folder.has_conventional_weights || folder.has_index) return std::nullopt;
  const bool is_marked = folder.has(tree_name) || folder.has(step_mark);
  if (folder.has_model && !is_marked) return std::nullopt;
  if (std::optional<Location> entry = find_own_entry(folder)) return entry;
  if (is_temporary(folder.place.name()))
    fail(ErrorCode::not_found, "this Orbax save is unfinished: it was never committed (interrupted, or in progress?)");
  if (folder.has(manifest_name))
    fail(ErrorCode::not_found, "the Orbax checkpoint is incomplete: its file \"_METADATA\" is missing");

  const Steps steps = find_steps_in(folder.place, folder.names);
  if (!steps.finished.empty()) return find_own_entry(folder.place / steps.finished.back());
  if (steps.unfinished.empty()) return std::nullopt;
  return in_file((folder.place / steps.unfinished.front()).label(), []() -> Location {
    fail(ErrorCode::not_found,
         "this Orbax save is unfinished (interrupted, or in progress?), and the run has no finished step");
  });
}

SubfolderKinds sort_subfolders(const Folder& folder) {
  SubfolderKinds kinds;
  if (find_own_entry(folder)) {
    for (const std::string& name : folder.names) kinds.emplace(name, SubfolderKind::own);
    return kinds;
  }
  const Steps steps = find_steps_in(folder.place, folder.names);
  for (const std::string& name : steps.finished)
    kinds.emplace(name, name == steps.finished.back() ? SubfolderKind::own : SubfolderKind::other_save);
  for (const std::string& name : steps.unfinished) kinds.emplace(name, SubfolderKind::unfinished_save);
  return kinds;
}

}  // namespace tensorctl::orbax
