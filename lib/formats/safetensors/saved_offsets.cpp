// Parses the noted offsets, and refuses a file of pieces that is opened alone.
#include "formats/safetensors/saved_offsets.h"

#include <algorithm>

#include "containers/json/json_events.h"
#include "core/checked.h"
#include "formats/kit/file_names.h"
#include "os/paths.h"

namespace tensorctl::safetensors {
namespace {

constexpr std::string_view sharding_key = "DCP_SHARDING_INFO";

class OffsetsParser final : public JsonHandler {
 public:
  explicit OffsetsParser(const Limits& limits) : limits_(limits) {}

  void handle(const JsonEvent& event) override {
    if (event.kind == JsonEvent::Kind::end) return;
    if (event.depth == 1) tensor_ = event.key;
    if (event.depth == 2) {
      check_limit(offsets.size() + 1, limits_.max_tensors, "the number of tensors", "max_tensors");
      current_ = event.key == "saved_offsets" ? &offsets[tensor_] : nullptr;
    }
    if (event.depth != 3 || current_ == nullptr) return;
    if (event.kind != JsonEvent::Kind::natural_number || event.number > max_size)
      fail(ErrorCode::corrupt, "an offset is no whole number");
    check_limit(current_->size() + 1, limits_.max_rank, "the rank", "max_rank");
    current_->push_back(static_cast<std::int64_t>(event.number));
  }

  SavedOffsets offsets;

 private:
  const Limits& limits_;
  std::string tensor_;
  Shape* current_ = nullptr;
};

}  // namespace

std::optional<SavedOffsets> take_saved_offsets(Value& metadata, const Limits& limits) {
  const Value* entry = metadata.find(sharding_key);
  if (entry == nullptr) return std::nullopt;
  OffsetsParser parser(limits);
  try {
    parse_json(*entry->get_if<std::string>(), sharding_key, parser);
  } catch (const Error& error) {
    // To safetensors it is text like any other.
    if (error.code() != ErrorCode::corrupt) throw;
    return std::nullopt;
  }
  std::erase_if(std::get<Map>(metadata.data).entries,
                [](const MapEntry& each) { return key_text(each.key) == sharding_key; });
  return std::move(parser.offsets);
}

std::optional<PieceName> parse_piece_name(std::string_view name) {
  const std::size_t file_at = name.find("-model-");
  const std::size_t count_at = name.find("-of-", file_at);
  if (count_at == std::string_view::npos) return std::nullopt;
  const auto rank = find_number_between(name.substr(0, file_at), "shard-", "");
  const auto file = find_number_between(name.substr(file_at, count_at - file_at), "-model-", "");
  const auto file_count = find_number_between(name.substr(count_at), "-of-", ".safetensors");
  if (!rank || !file || !file_count) return std::nullopt;
  return PieceName{*rank, *file, *file_count};
}

void require_whole_tensors(const Input& input, Checkpoint& checkpoint) {
  if (checkpoint.metadata.find(sharding_key) == nullptr) return;
  Value rest = checkpoint.metadata;
  const std::optional<SavedOffsets> offsets = take_saved_offsets(rest, input.options.limits);
  if (!offsets) return;
  const auto inner = std::find_if(offsets->begin(), offsets->end(), [](const auto& entry) {
    return std::any_of(entry.second.begin(), entry.second.end(), [](std::int64_t offset) { return offset != 0; });
  });
  if (inner != offsets->end()) {
    checkpoint.origin.unread.push_back(refuse_lone_piece(
        input, text("{} starts at {} of a larger tensor", quote(inner->first), shape_text(inner->second))));
  } else if (parse_piece_name(os::utf8_of(os::path_from_utf8(input.label).filename()))) {
    checkpoint.origin.unread.push_back(refuse_lone_piece(input, "its tensors may go on in the files of other ranks"));
  } else {
    checkpoint.metadata = std::move(rest);
  }
}

}  // namespace tensorctl::safetensors
