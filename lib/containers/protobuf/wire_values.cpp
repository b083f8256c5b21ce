// Presents packed or unpacked repeated fields as a storage of elements.
#include "containers/protobuf/wire_values.h"

#include <algorithm>

#include "core/checked.h"
#include "storage/lazy_cache.h"
#include "storage/unit_storage.h"

namespace tensorctl {
namespace {

/// A position in a repeated field.
struct NumberCursor {
  /// What is left of the current run, and of the message after it.
  ByteRange run{};
  ByteRange rest{};
  std::uint64_t last = 0;

  /// Decodes up to `count` numbers, into `to` unless that is null, and returns how many there were.
  std::uint64_t advance(WireFile& file, const NumberField& field, std::uint64_t count, std::byte* to) {
    constexpr std::size_t longest_number = 10;
    std::uint64_t done = 0;
    while (done < count && find_run(file, field)) {
      std::string_view bytes = file.peek(run, longest_number);
      const std::size_t available = bytes.size();
      // A number may straddle the end of the buffer, so its last bytes are left for the next round.
      const std::size_t reserve = available == run.size() ? 0 : longest_number - 1;
      for (; done < count && bytes.size() > reserve; ++done) {
        take(bytes, field);
        if (to != nullptr) std::memcpy(to + done * field.width, &last, field.width);
      }
      run.begin += available - bytes.size();
    }
    return done;
  }

  bool find_run(WireFile& file, const NumberField& field) {
    while (run.size() == 0) {
      const std::optional<WireField> next = file.next(rest);
      if (!next) return false;
      if (next->number == field.number) run = next->type == field.type ? next->payload : next->message();
    }
    return true;
  }

  void take(std::string_view& bytes, const NumberField& field) {
    if (field.type == WireType::varint) {
      if (const std::optional<std::uint64_t> value = take_varint(bytes)) {
        last = field.is_boolean && *value != 0 ? 1 : *value;
        return;
      }
    } else if (bytes.size() >= field.width) {
      std::memcpy(&last, bytes.data(), field.width);
      return bytes.remove_prefix(field.width);
    }
    fail(ErrorCode::corrupt, "malformed protobuf: a number in field {} is cut off", field.number);
  }
};

[[noreturn]] void fail_number_count(std::string_view found, std::uint64_t count) {
  fail(ErrorCode::corrupt, "its shape needs {}, but the file has {}", count_text(count, "value"), found);
}

class DecodedNumbers final : public UnitStorage {
 public:
  DecodedNumbers(const WireFile& file, const NumberField& field, std::uint64_t count, MissingNumbers missing)
      : UnitStorage(file.storage(), checked_mul(count, field.width), field.width),
        file_(file.storage()),
        label_(file.label()),
        field_(field),
        missing_(missing) {}

 private:
  static constexpr std::uint64_t numbers_per_mark = 1 << 14;

  /// Varints can only be read in order, so one pass marks the places from which reads may start.
  [[nodiscard]] std::vector<NumberCursor> mark(WireFile& file) const {
    std::vector<NumberCursor> marks;
    NumberCursor cursor{.rest = field_.message};
    std::uint64_t found = 0;
    while (found == marks.size() * numbers_per_mark) {
      marks.push_back(cursor);
      found += cursor.advance(file, field_, numbers_per_mark, nullptr);
    }
    marks.push_back(cursor);
    const std::uint64_t count = size() / field_.width;
    if (missing_ == MissingNumbers::refused && found != count) fail_number_count(std::to_string(found), count);
    return marks;
  }

  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    in_file(label_, [&] {
      WireFile file(file_, label_, no_limits);
      const auto marks = marks_.get([&] { return mark(file); });
      NumberCursor cursor = (*marks)[std::min(first_unit / numbers_per_mark, marks->size() - 1)];
      cursor.advance(file, field_, first_unit % numbers_per_mark, nullptr);
      const std::uint64_t count = into.size() / field_.width;
      for (std::uint64_t index = cursor.advance(file, field_, count, into.data()); index < count; ++index) {
        std::memcpy(&into[index * field_.width], &cursor.last, field_.width);
      }
    });
  }

  StoragePtr file_;
  std::string label_;
  NumberField field_;
  MissingNumbers missing_;
  LazyCache<std::vector<NumberCursor>> marks_;
};

struct NumberRuns {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  std::uint64_t last_start = 0;
};

NumberRuns measure_runs(WireFile& file, const NumberField& field) {
  NumberRuns runs;
  for (NumberCursor cursor{.rest = field.message}; cursor.find_run(file, field); cursor.run = {}) {
    if (field.type != WireType::varint && cursor.run.size() % field.width != 0) {
      fail(ErrorCode::corrupt, "malformed protobuf: a number in field {} is cut off", field.number);
    }
    runs = {runs.count + 1, runs.bytes + cursor.run.size(), cursor.run.begin};
  }
  return runs;
}

}  // namespace

std::uint64_t count_numbers(WireFile& file, const NumberField& field) {
  if (field.type != WireType::varint) return measure_runs(file, field).bytes / field.width;
  return NumberCursor{.rest = field.message}.advance(file, field, UINT64_MAX, nullptr);
}

StoragePtr decoded_numbers(WireFile& file, const NumberField& field, std::uint64_t count, MissingNumbers missing) {
  const NumberRuns runs = measure_runs(file, field);
  const bool is_fixed = field.type != WireType::varint;
  const bool is_exact = is_fixed && runs.bytes / field.width == count;
  if (is_exact && runs.count == 1) return slice_storage(file.storage(), runs.last_start, runs.bytes);
  if (missing == MissingNumbers::refused) {
    if (is_fixed && !is_exact) fail_number_count(std::to_string(runs.bytes / field.width), count);
    if (runs.bytes < count || (count == 0 && runs.bytes != 0)) {
      fail_number_count(std::to_string(count_numbers(file, field)), count);
    }
  }
  return std::make_shared<DecodedNumbers>(file, field, count, missing);
}

std::vector<std::string> repeated_strings(WireFile& file, ByteRange message, std::uint32_t number) {
  std::vector<std::string> strings;
  while (const auto field = file.next(message)) {
    if (field->number != number) continue;
    file.count_value();
    strings.push_back(file.string(*field));
  }
  return strings;
}

StoragePtr string_storage(const std::vector<std::string>& strings) {
  return make_string_tensor("", {static_cast<std::int64_t>(strings.size())}, strings).storage;
}

}  // namespace tensorctl
