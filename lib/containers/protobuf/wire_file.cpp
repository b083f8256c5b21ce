// Reads field keys and lengths through the cursor, and checks each against its message.
#include "containers/protobuf/wire_file.h"

#include <algorithm>
#include <bit>

#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl {
namespace {

constexpr std::size_t longest_varint = 10;
constexpr std::size_t longest_field_head = 2 * longest_varint;
constexpr std::size_t longest_buffered_copy = 16 << 10;

/// Removes a number from the start of `bytes`.
std::optional<std::uint64_t> take_bits(std::string_view& bytes, WireType type) {
  if (type == WireType::varint || type == WireType::bytes) return take_varint(bytes);
  const std::size_t width = type == WireType::fixed32 ? 4 : 8;
  if (bytes.size() < width) return std::nullopt;
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes.data(), width);
  bytes.remove_prefix(width);
  return bits;
}

}  // namespace

void WireField::require(WireType expected) const {
  if (type != expected) {
    fail(ErrorCode::corrupt, "malformed protobuf: field {} at byte {} has the wrong wire type", number, start);
  }
}

std::int64_t WireField::int64() const {
  require(WireType::varint);
  return static_cast<std::int64_t>(bits);
}

float WireField::float32() const {
  require(WireType::fixed32);
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}

double WireField::float64() const {
  require(WireType::fixed64);
  return std::bit_cast<double>(bits);
}

ByteRange WireField::message() const {
  require(WireType::bytes);
  return payload;
}

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (std::size_t index = 0; index < std::min(bytes.size(), longest_varint); ++index) {
    const auto byte = static_cast<std::uint8_t>(bytes[index]);
    value |= std::uint64_t{byte & 0x7fU} << (7 * index);
    if (byte < 0x80) {
      bytes.remove_prefix(index + 1);
      return value;
    }
  }
  return std::nullopt;
}

const WireField* WireSurvey::find(std::uint32_t number, WireType type) const {
  const auto found =
      std::find_if(fields.begin(), fields.end(), [&](const WireField& field) { return field.is(number, type); });
  return found == fields.end() ? nullptr : &*found;
}

WireFile::WireFile(StoragePtr file, std::string label, const Limits& limits)
    : file_(std::move(file)),
      label_(std::move(label)),
      limits_(limits),
      size_(file_->size()),
      cursor_(*file_, "a protobuf field") {}

WireFile::WireFile(std::string_view message) : WireFile(borrow_storage(as_bytes(message)), "", no_limits) {}

std::string_view WireFile::peek(ByteRange range, std::size_t wanted) {
  cursor_.seek(range.begin);
  return cursor_.peek(std::min<std::uint64_t>(wanted, range.size())).substr(0, range.size());
}

std::string WireFile::copy(ByteRange range) {
  count_bytes(range.size());
  if (range.size() == 0) return {};
  if (range.size() > longest_buffered_copy) return read_string(*file_, range.begin, range.size());
  return std::string(peek(range, range.size()));
}

std::optional<WireField> WireFile::parse_field(ByteRange rest) {
  std::string_view bytes = peek(rest, longest_field_head);
  const std::size_t available = bytes.size();
  const auto position = [&] { return rest.begin + (available - bytes.size()); };
  const std::uint64_t tag = take_varint(bytes).value_or(0);
  const std::uint64_t type = tag & 7;
  if (tag < 8 || tag > UINT32_MAX || (type > 2 && type != 5)) return std::nullopt;

  WireField field{static_cast<std::uint32_t>(tag >> 3), static_cast<WireType>(type), 0, rest.begin, {position()}};
  const std::optional<std::uint64_t> bits = take_bits(bytes, field.type);
  if (!bits) return std::nullopt;
  field.bits = *bits;
  field.payload.end = position();
  if (field.type == WireType::bytes) {
    if (field.bits > max_size) return std::nullopt;
    field.payload = {position(), position() + field.bits};
  }
  return field;
}

std::optional<WireField> WireFile::next(ByteRange& rest) {
  if (rest.size() == 0) return std::nullopt;
  count_step();
  const std::optional<WireField> field = parse_field(rest);
  if (!field) {
    fail(ErrorCode::corrupt, "malformed protobuf at byte {} ({})", rest.begin,
         size_ - rest.begin < longest_field_head ? "cut off by an incomplete download?" : "a damaged file?");
  }
  if (field->payload.end > rest.end) {
    if (rest.end == size_) fail_cut_off("it is cut off: a protobuf field", field->payload.end, size_);
    fail(ErrorCode::corrupt, "malformed protobuf: the field at byte {} is longer than its message", rest.begin);
  }
  rest.begin = field->payload.end;
  return field;
}

std::optional<WireField> WireFile::find(ByteRange message, std::uint32_t number) {
  std::optional<WireField> found;
  while (const auto field = next(message)) {
    if (field->number == number) found = field;
  }
  return found;
}

std::string WireFile::find_string(ByteRange message, std::uint32_t number) {
  const std::optional<WireField> field = find(message, number);
  return field ? string(*field) : std::string();
}

std::int64_t WireFile::find_int64(ByteRange message, std::uint32_t number) {
  const std::optional<WireField> field = find(message, number);
  return field ? field->int64() : 0;
}

WireSurvey WireFile::survey(ByteRange message) {
  constexpr std::size_t most_fields = 64;
  WireSurvey found;
  while (message.size() != 0 && found.fields.size() < most_fields) {
    std::optional<WireField> field = parse_field(message);
    if (!field) {
      found.is_malformed = true;
      break;
    }
    found.is_cut_off = field->payload.end > message.end;
    message.begin = field->payload.end = std::min(field->payload.end, message.end);
    found.fields.push_back(*field);
  }
  found.has_more = !found.is_malformed && message.size() != 0;
  return found;
}

void WireFile::take_or_keep(const WireField& field, std::string& to, std::string& kept) {
  to = string(field);
  if (to.empty()) kept += verbatim(field);
}

void WireFile::append_int64s(const WireField& field, std::vector<std::int64_t>& to) {
  each_number(field, WireType::varint, [&](const WireField& each) { to.push_back(each.int64()); });
}

void WireFile::each_number(const WireField& field, WireType element, const std::function<void(const WireField&)>& add) {
  if (field.type == element) {
    count_value();
    return add(field);
  }
  for (ByteRange rest = field.message(); rest.size() != 0;) {
    std::string_view bytes = peek(rest, longest_varint);
    const std::size_t available = bytes.size();
    const std::optional<std::uint64_t> bits = take_bits(bytes, element);
    if (!bits) fail(ErrorCode::corrupt, "malformed protobuf: a number at byte {} is cut off", rest.begin);
    rest.begin += available - bytes.size();
    count_value();
    add({field.number, element, *bits, field.start});
  }
}

void WireFile::count_bytes(std::uint64_t byte_size) {
  copied_bytes_ = checked_add(copied_bytes_, byte_size);
  check_limit(copied_bytes_, limits_.max_index_bytes, "the size of the graph and its strings", "max_index_bytes");
}

void WireFile::count_step() {
  constexpr std::uint64_t many_steps = 100'000;
  if (++steps_ == many_steps && on_many_values) on_many_values();
}

void WireFile::count_value() {
  count_step();
  if (++values_ > limits_.max_values)
    check_limit(values_, limits_.max_values, "the number of values in the graph", "max_values");
}

void WireFile::check_depth(std::uint64_t depth) const {
  check_limit(depth, limits_.max_nesting, "the nesting of the graph", "max_nesting");
}

}  // namespace tensorctl
