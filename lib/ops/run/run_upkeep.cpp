// Decides what goes, and in which order.
#include "ops/run/run_upkeep.h"

#include <set>

#include "core/fail.h"
#include "io/transaction.h"
#include "ops/run/removal.h"
#include "ops/run/step_folders.h"
#include "tensorctl/rank_set.h"

namespace tensorctl {
namespace {

using KeptSteps = std::map<std::int64_t, std::string_view>;

/// An expired base stays while that is cheaper than rewriting the steps that need it: while one of them is recent and
/// will soon go too, or while there are several.
std::set<std::int64_t> find_bases_to_keep(const ManagedSteps& steps, const KeptSteps& kept) {
  std::set<std::int64_t> needed;
  std::set<std::int64_t> worth_keeping;
  for (const auto& [number, reason] : kept) {
    for (const std::int64_t base : steps.all().at(number).bases) {
      if (!needed.insert(base).second || reason == kept_as_latest || reason == kept_as_recent)
        worth_keeping.insert(base);
    }
  }
  return worth_keeping;
}

FoundStep with_files(const Location& run, const ManagedStep& step) {
  const Location entry = entry_of(run, step);
  FoundStep found{.place = entry, .files = {entry}, .bases = step.bases.size()};
  if (!step.is_set) return found;
  for (Location& file : list_rank_files(entry.folder())) found.files.push_back(std::move(file));
  return found;
}

void remove_own(const Location& run, const std::vector<const ManagedStep*>& doomed, const ManagedSteps& steps,
                unsigned threads) {
  std::vector<FoundStep> going;
  std::set<std::int64_t> numbers;
  for (const ManagedStep* step : doomed) {
    if (step->is_set) mark_step_folder(entry_of(run, *step).folder(), true);
    going.push_back(with_files(run, *step));
    numbers.insert(step->number);
  }
  // A run may have more folders than the search for dependents visits.
  std::vector<FoundStep> needy;
  for (const auto& [number, step] : steps.all()) {
    const auto is_going = [&](std::int64_t base) { return numbers.contains(base); };
    if (step.is_set && std::any_of(step.bases.begin(), step.bases.end(), is_going))
      needy.push_back(with_files(run, step));
  }
  PruneReport report;
  remove_steps(run, std::move(going), needy, {.threads = threads}, report);
  for (const ManagedStep* step : doomed) {
    if (step->is_set) clear_step_folder(entry_of(run, *step).folder());
  }
}

}  // namespace

void remove_staged_steps(const Location& run, const FolderLock& lock) {
  // ".step-7.tckpt.00a2e4c50.tensorctl.tmp" was staged for "step-7.tckpt".
  constexpr std::string_view ending = ".tckpt";
  std::vector<std::string> names;
  for (const std::string& name : in_file(run.label(), [&] { return run.list(); })) {
    const std::size_t end = name.find(ending);
    if (is_temporary_name(name) && name.starts_with(".step-") && end != std::string::npos)
      names.push_back(name.substr(1, end - 1).append(ending));
  }
  lock.remove_leftovers(names);
}

void abort_step_uploads(const Location& run) {
  run.store()->abort_uploads(run.key(), [](const Key& name) {
    return name.has_parent_path()
               ? find_step_named(name.parent_path().string()) && rank_set::is_rank_file_name(name.filename().string())
               : find_step_named(name.string()).has_value();
  });
}

void clear_unfinished_steps(const Location& run, const ManagedSteps& steps) {
  for (const std::int64_t number : steps.unfinished()) clear_step_folder(run / step_name(number, true));
}

std::string set_aside(const Location& run, const ManagedStep& damaged) {
  const Location whole = run / step_name(damaged.number, damaged.is_set);
  const Location entry = is_link(whole) ? whole : entry_of(run, damaged);
  Location aside = entry.beside(entry.name() + ".damaged");
  for (int count = 2; aside.exists(); ++count) aside = entry.beside(text("{}.{}.damaged", entry.name(), count));
  if (entry.stat_entry().kind == FileKind::missing) {
    const std::unique_ptr<Transaction> transaction = run.store()->begin({});
    transaction->create(aside.key());
    transaction->commit();
  } else {
    run.store()->rename(entry.key(), aside.key());
  }
  if (damaged.is_set && whole.is_folder()) unmark_step_folder(whole);
  return text("the damaged step {} is now {}", damaged.number, quote(aside.label()));
}

void remove_expired(const Location& run, const ManagedSteps& steps, const Retention& retention, unsigned threads) {
  const KeptSteps kept = steps_to_keep(steps.usable(), retention);
  const std::set<std::int64_t> bases = find_bases_to_keep(steps, kept);
  std::set<std::int64_t> needed;
  for (const auto& entry : kept) {
    const std::vector<std::int64_t>& chain = steps.all().at(entry.first).bases;
    needed.insert(chain.begin(), chain.end());
  }
  // The superseded go first, since each would count again without the lower step that supersedes it. Those that kept
  // steps need go last, so that one which cannot be rewritten holds nothing else up.
  std::vector<const ManagedStep*> superseded;
  std::vector<const ManagedStep*> unneeded;
  std::vector<const ManagedStep*> last_bases;
  for (const ManagedStep& step : steps.replaced()) {
    if (step.record) superseded.push_back(&step);
  }
  for (const auto& [number, step] : steps.all()) {
    if (!step.record || kept.contains(number) || bases.contains(number) || !step.damage.empty()) continue;
    (step.is_superseded ? superseded : needed.contains(number) ? last_bases : unneeded).push_back(&step);
  }
  for (const auto* doomed : {&superseded, &unneeded, &last_bases}) remove_own(run, *doomed, steps, threads);
}

}  // namespace tensorctl
