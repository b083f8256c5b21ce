// Walks protobuf messages inside a file with small buffered reads, so that weights are located and never copied.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/cursor.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

enum class WireType : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

/// Where one field lies.
struct WireField {
  std::uint32_t number = 0;
  WireType type = WireType::varint;
  /// The bits of a number, or the length of bytes.
  std::uint64_t bits = 0;
  /// The offset of its tag.
  std::uint64_t start = 0;
  ByteRange payload{};

  [[nodiscard]] bool is(std::uint32_t field_number, WireType wire_type) const {
    return number == field_number && type == wire_type;
  }

  /// These throw Error (corrupt) for another wire type.
  void require(WireType expected) const;
  [[nodiscard]] std::int64_t int64() const;
  [[nodiscard]] std::int32_t int32() const { return static_cast<std::int32_t>(int64()); }
  [[nodiscard]] float float32() const;
  [[nodiscard]] double float64() const;
  [[nodiscard]] ByteRange message() const;
};

/// Removes a varint from the start of `bytes`. Nothing if it is cut off or too long.
[[nodiscard]] std::optional<std::uint64_t> take_varint(std::string_view& bytes);

/// The first fields of a message that may be damaged, for telling formats apart.
struct WireSurvey {
  /// The payload of the last one may be cut to fit the message.
  std::vector<WireField> fields;
  bool is_cut_off = false;
  bool is_malformed = false;
  /// It stopped at well-formed fields that go on.
  bool has_more = false;

  [[nodiscard]] const WireField* find(std::uint32_t number, WireType type) const;
};

/// Not thread-safe. What it copies and counts is held against the Limits.
class WireFile {
 public:
  WireFile(StoragePtr file, std::string label, const Limits& limits);
  /// A message in memory, which must outlive this object.
  explicit WireFile(std::string_view message);

  [[nodiscard]] const StoragePtr& storage() const { return file_; }
  [[nodiscard]] const std::string& label() const { return label_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] ByteRange whole() const { return {0, size_}; }

  /// Removes the first field from `rest`. Nothing at its end. Throws Error: corrupt.
  [[nodiscard]] std::optional<WireField> next(ByteRange& rest);
  /// The last field with this number, which is the one that counts.
  [[nodiscard]] std::optional<WireField> find(ByteRange message, std::uint32_t number);
  /// Empty where the field is absent.
  [[nodiscard]] std::string find_string(ByteRange message, std::uint32_t number);
  [[nodiscard]] std::int64_t find_int64(ByteRange message, std::uint32_t number);
  [[nodiscard]] WireSurvey survey(ByteRange message);

  /// The first bytes of a range: all, or at least `wanted`. Valid until the next call of any method.
  [[nodiscard]] std::string_view peek(ByteRange range, std::size_t wanted);
  [[nodiscard]] std::string copy(ByteRange range);
  [[nodiscard]] std::string string(const WireField& field) { return copy(field.message()); }
  /// The field with its tag, as it is in the file.
  [[nodiscard]] std::string verbatim(const WireField& field) { return copy({field.start, field.payload.end}); }
  /// Sets `to` to a string. An empty one is added to `kept` instead, since its presence would otherwise be lost.
  void take_or_keep(const WireField& field, std::string& to, std::string& kept);

  void append_int64s(const WireField& field, std::vector<std::int64_t>& to);
  /// Calls `add` with each number of a repeated field, packed or not, as if it were a field of its own.
  void each_number(const WireField& field, WireType element, const std::function<void(const WireField&)>& add);

  /// These throw Error: limit.
  void count_bytes(std::uint64_t byte_size);
  void count_value();
  void check_depth(std::uint64_t depth) const;

  /// Called once, after many fields and values, while those still take little memory. May be empty.
  std::function<void()> on_many_values;

 private:
  [[nodiscard]] std::optional<WireField> parse_field(ByteRange rest);
  void count_step();

  StoragePtr file_;
  std::string label_;
  Limits limits_;
  std::uint64_t size_;
  Cursor cursor_;
  std::uint64_t copied_bytes_ = 0;
  std::uint64_t values_ = 0;
  std::uint64_t steps_ = 0;
};

}  // namespace tensorctl
