// Reads each file's record once, and works out which steps a rewind has superseded.
#include "ops/run/managed_steps.h"

#include <algorithm>
#include <charconv>

#include "catalog/open.h"
#include "core/fail.h"
#include "core/storages.h"
#include "io/origin_places.h"
#include "io/read_hints.h"
#include "native/framing.h"

namespace tensorctl {
namespace {

std::optional<std::int64_t> find_step_of_file(std::string_view name) {
  const std::string_view digits = name.substr(std::min(name.size(), name.find('-') + 1));
  std::int64_t step = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), step);
  return step >= 0 && name == step_file_name(step) ? std::optional(step) : std::nullopt;
}

void read_index_of(const Location& file, std::int64_t number, ManagedStep& step) {
  const Checkpoint checkpoint = open_file_entry(file, {});
  step.record = find_record(checkpoint.metadata);
  // A copy under another number is the user's own.
  if (step.record && step.record->step != number) step.record.reset();
  for (const BaseLink& link : checkpoint.origin.bases) {
    const Location base = location_of(link);
    if (link.format.empty()) {
      // Opening the base by itself tells damage from a read that was refused.
      (void)load(base);
      fail(ErrorCode::io, "its base {} did not open; try again", quote(link.path));
    }
    if (const std::optional<std::int64_t> found = find_step_of_file(base.name())) step.bases.push_back(*found);
  }
}

bool starts_as_native(const Location& file) {
  const StoragePtr bytes = file.open();
  return bytes->size() >= native::magic.size() && read_string(*bytes, 0, native::magic.size()) == native::magic;
}

}  // namespace

std::string step_file_name(std::int64_t step) { return text("step-{}.tckpt", step); }

bool is_damage(const Error& error) {
  return !is_network_error(error) && (error.code() == ErrorCode::corrupt || error.code() == ErrorCode::not_found);
}

void ManagedSteps::refresh(const Location& run, std::vector<std::string>& warnings) {
  std::map<std::int64_t, ManagedStep> found;
  for (const std::string& name : in_file(run.label(), [&] { return run.list(); })) {
    const std::optional<std::int64_t> number = find_step_of_file(name);
    if (!number) continue;
    const Location file = run / name;
    ManagedStep step{.status = file.stat()};
    if (const auto known = steps_.find(*number); known != steps_.end() && known->second.status == step.status) {
      found.emplace(*number, known->second);
      continue;
    }
    try {
      read_index_of(file, *number, step);
    } catch (const Error& error) {
      // A file that is cut down to nothing, or zeroed, is of no known format.
      if (!is_damage(error) && !(error.code() == ErrorCode::unsupported && !starts_as_native(file))) throw;
      // The writer has removed it since the listing.
      if (fresh_stat(file).kind == FileKind::missing) continue;
      step.damage = error.what();
      warnings.push_back(text("step {} is damaged, and is passed over: {}", *number, step.damage));
    }
    found.emplace(*number, std::move(step));
  }
  steps_ = std::move(found);
  find_superseded();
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
  for (const auto& entry : steps_) last = std::max(last, entry.second.record ? entry.second.record->sequence : 0);
  return last;
}

}  // namespace tensorctl
