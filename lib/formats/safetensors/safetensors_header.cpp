// Builds the entries from JSON events, and checks each.
#include "formats/safetensors/safetensors_header.h"

#include <algorithm>

#include "containers/json/json_events.h"
#include "core/checked.h"
#include "formats/safetensors/safetensors_dtypes.h"

namespace tensorctl::safetensors {
namespace {

using Kind = JsonEvent::Kind;

DType parse_dtype(std::string_view name) {
  for (const auto& [dtype, known] : dtype_names) {
    if (known == name) return dtype;
  }
  fail(ErrorCode::unsupported, "unknown dtype {}", quote(name));
}

void require_distinct(const std::vector<std::string_view>& keys, std::string_view what) {
  // By their hashes first, since comparing a million names would fetch each from memory twenty times.
  std::vector<std::pair<std::size_t, std::string_view>> sorted;
  sorted.reserve(keys.size());
  for (const std::string_view key : keys) sorted.emplace_back(std::hash<std::string_view>()(key), key);
  std::sort(sorted.begin(), sorted.end());
  if (const auto repeated = std::adjacent_find(sorted.begin(), sorted.end()); repeated != sorted.end()) {
    fail(ErrorCode::corrupt, "duplicate {} {} in the header (a faulty merge?)", what, quote(repeated->second));
  }
}

class HeaderParser final : public JsonHandler {
 public:
  explicit HeaderParser(const Limits& limits) : limits_(limits) {}

  void handle(const JsonEvent& event) override {
    if (event.depth == 0) return;
    if (event.depth == 1 && event.kind != Kind::end) return start_member(event);
    if (is_in_metadata_) return add_metadata(event);
    in_tensor(entries_.back().name, [&] {
      if (event.depth == 1) finish_entry();
      if (event.depth == 2 && event.kind != Kind::end) start_field(event);
      if (event.depth == 3 && (field_ == shape_field || field_ == offsets_field)) add_number(event);
    });
  }

  Header take() {
    std::vector<std::string_view> keys;
    for (const MapEntry& entry : metadata_.entries) keys.emplace_back(*entry.key.get_if<std::string>());
    require_distinct(std::exchange(keys, {}), "metadata key");
    for (const Entry& entry : entries_) keys.emplace_back(entry.name);
    require_distinct(keys, "tensor name");
    return {std::move(entries_), metadata_.entries.empty() ? Value() : Value(std::move(metadata_))};
  }

 private:
  enum Field : unsigned { unknown_field = 0, dtype_field = 1, shape_field = 2, offsets_field = 4 };

  void start_member(const JsonEvent& event) {
    is_in_metadata_ = event.key == metadata_key;
    if (event.kind != Kind::object && !(is_in_metadata_ && event.kind == Kind::null)) {
      fail(ErrorCode::corrupt, "the header's entry {} is not an object", quote(event.key));
    }
    if (is_in_metadata_) return;
    check_limit(entries_.size() + 1, limits_.max_tensors, "the number of tensors", "max_tensors");
    entries_.push_back({std::string(event.key)});
    seen_fields_ = 0;
    offset_count_ = 0;
  }

  void add_metadata(const JsonEvent& event) {
    if (event.kind == Kind::end) return;
    if (event.kind != Kind::string) fail(ErrorCode::corrupt, "the metadata value {} is not a string", quote(event.key));
    check_limit(metadata_.entries.size() + 1, limits_.max_values, "the number of metadata values", "max_values");
    metadata_.entries.push_back({std::string(event.key), std::string(event.string)});
  }

  void start_field(const JsonEvent& event) {
    field_ = event.key == "dtype"          ? dtype_field
             : event.key == "shape"        ? shape_field
             : event.key == "data_offsets" ? offsets_field
                                           : unknown_field;
    if (field_ == unknown_field) return;
    if ((seen_fields_ & field_) != 0) fail(ErrorCode::corrupt, "duplicate field {}", quote(event.key));
    seen_fields_ |= field_;
    if (event.kind != (field_ == dtype_field ? Kind::string : Kind::array)) {
      fail(ErrorCode::corrupt, "its {} is not {}", event.key, field_ == dtype_field ? "a string" : "a list");
    }
    if (field_ == dtype_field) entries_.back().dtype = parse_dtype(event.string);
  }

  void add_number(const JsonEvent& event) {
    if (event.kind != Kind::natural_number || event.number > max_size) {
      fail(ErrorCode::corrupt, "its {} must hold whole numbers from 0 to 2^63",
           field_ == shape_field ? "shape" : "data_offsets");
    }
    Entry& entry = entries_.back();
    if (field_ == shape_field) {
      check_limit(entry.shape.size() + 1, limits_.max_rank, "the rank", "max_rank");
      entry.shape.push_back(static_cast<std::int64_t>(event.number));
    } else {
      (offset_count_++ == 0 ? entry.range.begin : entry.range.end) = event.number;
    }
  }

  void finish_entry() const {
    const Entry& entry = entries_.back();
    if (seen_fields_ != (dtype_field | shape_field | offsets_field)) {
      fail(ErrorCode::corrupt, "its entry lacks dtype, shape or data_offsets");
    }
    if (offset_count_ != 2 || entry.range.end < entry.range.begin)
      fail(ErrorCode::corrupt, "its data_offsets are not [begin, end]");
    if (element_count(entry.shape) % info(entry.dtype).block_elements != 0) {
      fail(ErrorCode::corrupt, "{} with the shape {} does not fill whole bytes", to_string(entry.dtype),
           shape_text(entry.shape));
    }
    if (const std::uint64_t needed = byte_size(entry.dtype, entry.shape); needed != entry.range.size()) {
      fail(ErrorCode::corrupt, "{} with the shape {} needs {} bytes, but its offsets give {} (a faulty writer?)",
           to_string(entry.dtype), shape_text(entry.shape), needed, entry.range.size());
    }
  }

  const Limits& limits_;
  std::vector<Entry> entries_;
  Map metadata_;
  bool is_in_metadata_ = false;
  Field field_ = unknown_field;
  unsigned seen_fields_ = 0;
  std::size_t offset_count_ = 0;
};

}  // namespace

Header parse_header(std::string_view json, const Limits& limits) {
  HeaderParser parser(limits);
  parse_json(json, "the header", parser);
  return parser.take();
}

}  // namespace tensorctl::safetensors
