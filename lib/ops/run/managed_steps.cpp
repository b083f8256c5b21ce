// Reads each file's record once, and works out which steps a rewind has superseded.
#include "ops/run/managed_steps.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "catalog/open.h"
#include "core/fail.h"
#include "core/storages.h"
#include "io/origin_places.h"
#include "io/read_hints.h"
#include "native/framing.h"
#include "native/read/base_finder.h"
#include "ops/run/step_folders.h"
#include "tensorctl/rank_set_index.h"

namespace tensorctl {
namespace {

void read_index_of(const Location& entry, ManagedStep& step) {
  const Checkpoint checkpoint = open_file_entry(entry, {});
  step.record = find_record(checkpoint.metadata);
  // A copy under another number is the user's own.
  if (step.record && step.record->step != step.number) step.record.reset();
  // So is a linked folder, whose files may be another run's.
  if (step.is_set && is_link(entry.folder())) step.record.reset();
  for (const SourceFile& file : checkpoint.origin.files) step.byte_size += file.byte_size;
  for (const BaseLink& link : checkpoint.origin.bases) {
    const Location base = location_of(link);
    if (link.format.empty()) {
      // Opening the base by itself tells damage from a read that was refused.
      (void)native::open_as_base(catalog_opener, base, {});
      fail(ErrorCode::io, "its base {} did not open; try again", quote(link.path));
    }
    if (const std::optional<std::int64_t> found = find_step_named(base.name())) step.bases.push_back(*found);
  }
}

bool starts_as_native(const Location& file) {
  const StoragePtr bytes = file.open();
  return bytes->size() >= native::magic.size() && read_string(*bytes, 0, native::magic.size()) == native::magic;
}

/// False if the writer has removed it since the listing.
bool examine(const Location& entry, ManagedStep& step) {
  try {
    read_index_of(entry, step);
  } catch (const Error& error) {
    // A file that is cut down to nothing, or zeroed, is of no known format.
    if (!is_damage(error) && (error.code() != ErrorCode::unsupported || step.is_set || starts_as_native(entry))) throw;
    const bool is_gone = fresh_stat(entry).kind == FileKind::missing;
    if (is_gone && !(step.is_set && examine_step_folder(entry.folder()) == StepFolder::without_index)) return false;
    step.damage = error.what();
  }
  return true;
}

std::int64_t sequence_of(const ManagedStep& step) { return step.record ? step.record->sequence : 0; }

}  // namespace

std::string step_name(std::int64_t step, bool is_set) { return text("step-{}{}", step, is_set ? "" : ".tckpt"); }

std::optional<std::int64_t> find_step_named(std::string_view name) {
  const std::string_view digits = name.substr(std::min(name.size(), name.find('-') + 1));
  std::int64_t step = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), step);
  const bool is_step = step >= 0 && (name == step_name(step, false) || name == step_name(step, true));
  return is_step ? std::optional(step) : std::nullopt;
}

Location entry_of(const Location& run, const ManagedStep& step) {
  const Location place = run / step_name(step.number, step.is_set);
  return step.is_set ? place / rank_set::index_name : place;
}

bool is_damage(const Error& error) {
  return !is_network_error(error) && (error.code() == ErrorCode::corrupt || error.code() == ErrorCode::not_found);
}

void ManagedSteps::refresh(const Location& run, std::vector<std::string>& warnings) {
  const std::vector<std::string> names = in_file(run.label(), [&] { return run.list(); });
  std::vector<ManagedStep> seen;
  std::vector<std::int64_t> unfinished;
  std::set<std::int64_t> numbers;
  for (const std::string& name : names) {
    const std::optional<std::int64_t> number = find_step_named(name);
    if (!number) continue;
    ManagedStep step{.number = *number, .is_set = name == step_name(*number, true)};
    if (step.is_set && (run / name).is_file()) continue;
    const StepFolder state = step.is_set ? examine_step_folder(run / name) : StepFolder::committed;
    if (state == StepFolder::unfinished && !is_link(run / name)) unfinished.push_back(*number);
    if (state == StepFolder::unfinished || state == StepFolder::other) continue;
    step.status = entry_of(run, step).stat();
    numbers.insert(*number);
    seen.push_back(std::move(step));
  }

  std::map<std::int64_t, ManagedStep> found;
  std::vector<ManagedStep> replaced;
  const auto is_there = [&](std::int64_t base) { return numbers.contains(base); };
  for (ManagedStep& step : seen) {
    // The index of a set stays as it is when its ranks are made to stand alone.
    if (const ManagedStep* known = find_known(step);
        known != nullptr && std::all_of(known->bases.begin(), known->bases.end(), is_there)) {
      step = *known;
    } else if (!examine(entry_of(run, step), step)) {
      continue;
    } else if (!step.damage.empty()) {
      warnings.push_back(text("step {} is damaged, and is passed over: {}", step.number, step.damage));
    }
    const auto [other, is_only] = found.try_emplace(step.number, step);
    if (is_only) continue;
    if (sequence_of(step) > sequence_of(other->second)) std::swap(step, other->second);
    replaced.push_back(step);
  }
  steps_ = std::move(found);
  replaced_ = std::move(replaced);
  unfinished_ = std::move(unfinished);
  find_superseded();
}

const ManagedStep* ManagedSteps::find_known(const ManagedStep& seen) const {
  const auto is_same = [&](const ManagedStep& step) {
    return step.number == seen.number && step.status == seen.status;
  };
  if (const auto known = steps_.find(seen.number); known != steps_.end() && is_same(known->second))
    return &known->second;
  const auto other = std::find_if(replaced_.begin(), replaced_.end(), is_same);
  return other != replaced_.end() ? &*other : nullptr;
}

void ManagedSteps::find_superseded() {
  std::int64_t newest_below = 0;
  for (auto& entry : steps_) {
    ManagedStep& step = entry.second;
    if (!step.record) continue;
    step.is_superseded = step.record->sequence < newest_below;
    newest_below = std::max(newest_below, step.record->sequence);
  }
}

MetricsByStep ManagedSteps::usable() const {
  MetricsByStep usable;
  std::string damage;
  for (const auto& [number, step] : steps_) {
    if (step.is_usable()) usable.emplace(number, step.record ? step.record->metrics : Metrics());
    if (!step.damage.empty()) damage = step.damage;
  }
  if (usable.empty() && !damage.empty())
    fail(ErrorCode::corrupt, "every step of the run is damaged; move them away to start afresh. The last: {}", damage);
  return usable;
}

std::int64_t ManagedSteps::last_sequence() const {
  std::int64_t last = 0;
  for (const auto& entry : steps_) last = std::max(last, sequence_of(entry.second));
  return last;
}

}  // namespace tensorctl
