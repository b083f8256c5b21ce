// Counts the fields of a large message before anything is built from them.
#include "containers/protobuf/wire_count.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace tensorctl {
namespace {

class ValueCount {
 public:
  ValueCount(const StoragePtr& file, const Limits& limits, std::span<const CountRule> rules) : file_(file, "", limits) {
    for (const CountRule& rule : rules) rules_.at(rule.message).at(rule.field) = &rule;
  }

  void count(ByteRange message, std::size_t kind, std::uint64_t depth) {
    // Graphs nest by several messages a level, and their reader has the exact check.
    if (depth / 4 > file_.limits().max_nesting) return;
    while (message.size() != 0 && values_ <= file_.limits().max_values) {
      if (count_tiny_fields(message, kind)) continue;
      const std::optional<WireField> field = file_.next(message);
      const CountRule* rule = field && field->number < most_fields ? rules_[kind][field->number] : nullptr;
      if (rule == nullptr) continue;
      const bool has_content = field->type == WireType::bytes;
      values_ += has_content && rule->element != WireType::bytes ? packed_count(field->payload, rule->element) : 1;
      if (has_content && rule->holds) count(field->payload, *rule->holds, depth + 1);
    }
    check_limit(values_, file_.limits().max_values, "the number of values in the graph", "max_values");
  }

 private:
  static constexpr std::size_t most_fields = 32;

  /// Takes a run of two-byte fields, which give the most values for a file's size, much faster than WireFile does.
  bool count_tiny_fields(ByteRange& message, std::size_t kind) {
    const std::string_view bytes = file_.peek(message, 2);
    std::size_t used = 0;
    for (; used + 2 <= bytes.size(); used += 2) {
      const auto tag = static_cast<std::uint8_t>(bytes[used]);
      const auto next = static_cast<std::uint8_t>(bytes[used + 1]);
      if (tag >= 128 || !(tag % 8 == 0 ? next < 128 : tag % 8 == 2 && next == 0)) break;
      if (rules_[kind][tag / 8U] != nullptr) ++values_;
    }
    message.begin += used;
    return used != 0;
  }

  std::uint64_t packed_count(ByteRange numbers, WireType element) {
    if (element != WireType::varint) return numbers.size() / (element == WireType::fixed32 ? 4 : 8);
    std::uint64_t count = 0;
    while (numbers.size() != 0) {
      const std::string_view bytes = file_.peek(numbers, 1);
      count += static_cast<std::uint64_t>(
          std::count_if(bytes.begin(), bytes.end(), [](char byte) { return (byte & 0x80) == 0; }));
      numbers.begin += bytes.size();
    }
    return count;
  }

  WireFile file_;
  std::array<std::array<const CountRule*, most_fields>, 8> rules_{};
  std::uint64_t values_ = 0;
};

}  // namespace

void count_ahead_when_large(WireFile& file, ByteRange message, std::span<const CountRule> rules) {
  file.on_many_values = [storage = file.storage(), limits = file.limits(), message, rules] {
    ValueCount(storage, limits, rules).count(message, 0, 0);
  };
}

}  // namespace tensorctl
