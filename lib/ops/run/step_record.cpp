// Between the record and the metadata tree.
#include "ops/run/step_record.h"

#include <limits>

#include "core/values/typed_values.h"

namespace tensorctl {
namespace {

/// 0 for anything that could not be added to safely.
std::int64_t count_under(const Value& record, std::string_view key) {
  const Value* value = record.find(key);
  const auto* count = value != nullptr ? value->get_if<std::int64_t>() : nullptr;
  return count != nullptr && *count >= 0 && *count < std::numeric_limits<std::int64_t>::max() / 2 ? *count : 0;
}

}  // namespace

std::optional<double> find_number(const Value* value) {
  if (value == nullptr) return std::nullopt;
  if (const auto* whole = value->get_if<std::int64_t>()) return static_cast<double>(*whole);
  const auto* real = value->get_if<double>();
  return real != nullptr ? std::optional(*real) : std::nullopt;
}

void add_numbers(const Value* map, Metrics& metrics) {
  const Map* content = map != nullptr ? map->get_if<Map>() : nullptr;
  if (content == nullptr) return;
  for (const MapEntry& entry : content->entries) {
    if (const std::optional<double> number = find_number(&entry.value)) metrics[key_text(entry.key)] = *number;
  }
}

void attach_record(const StepRecord& record, Value& metadata) {
  Map metrics;
  for (const auto& [name, number] : record.metrics) metrics.entries.push_back({name, number});
  Value content;
  content.set("step", record.step);
  content.set("sequence", record.sequence);
  content.set("metrics", std::move(metrics));
  content.set("chain_files", record.chain_files);
  content.set("chain_bytes", record.chain_bytes);

  if (metadata.get_if<Map>() == nullptr) {
    Map wrapper;
    if (!metadata.is_null() || !metadata.exact_type.empty())
      wrapper.entries.push_back({typed("", added::root), std::move(metadata)});
    metadata = std::move(wrapper);
  }
  std::vector<MapEntry>& entries = std::get<Map>(metadata.data).entries;
  std::erase_if(entries, [](const MapEntry& entry) { return key_text(entry.key) == added::step_record; });
  entries.push_back({typed(std::string(added::step_record), added::attached), std::move(content)});
}

std::optional<StepRecord> find_record(const Value& metadata) {
  const Value* content = metadata.find(added::step_record);
  if (content == nullptr || count_under(*content, "sequence") == 0) return std::nullopt;
  StepRecord record{.step = count_under(*content, "step"),
                    .sequence = count_under(*content, "sequence"),
                    .chain_files = count_under(*content, "chain_files"),
                    .chain_bytes = count_under(*content, "chain_bytes")};
  add_numbers(content->find("metrics"), record.metrics);
  return record;
}

}  // namespace tensorctl
