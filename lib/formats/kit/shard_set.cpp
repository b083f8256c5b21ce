// Reads the weight map of an index, and merges the shards that it names.
#include "formats/kit/shard_set.h"

#include "containers/json/json_events.h"
#include "core/ascii.h"
#include "core/fail.h"
#include "core/storages.h"

namespace tensorctl {
namespace {

/// Every shard usually repeats the same few entries.
void merge_metadata(const Value& shard_metadata, const std::string& shard_name, Checkpoint& whole) {
  const Value settings = without_tensors(shard_metadata);
  const auto* map = settings.get_if<Map>();
  if (map == nullptr) return;
  for (const MapEntry& entry : map->entries) {
    const std::string key = key_text(entry.key);
    const Value* known = whole.metadata.find(key);
    if (known == nullptr) {
      whole.metadata.set(key, entry.value);
    } else if (*known != entry.value) {
      whole.metadata.set(text("{}:{}", shard_name, key), entry.value);
    }
  }
}

}  // namespace

class ShardSet::Parser final : public JsonHandler {
 public:
  explicit Parser(ShardSet& set) : set_(set) {}

  void handle(const JsonEvent& event) override {
    if (event.depth == 1) is_inside_ = event.key == "weight_map" && event.kind == JsonEvent::Kind::object;
    is_present = is_present || is_inside_;
    if (!is_inside_) note_if_custom(event);
    if (!is_inside_ || event.depth != 2) return;
    if (event.kind != JsonEvent::Kind::string)
      fail(ErrorCode::corrupt, "the index gives no file name for {}", quote(event.key));
    auto& [shard, tensors] = *set_.tensors_of_shard_.try_emplace(std::string(event.string)).first;
    if (!set_.shard_of_tensor_.emplace(event.key, &shard).second)
      fail(ErrorCode::corrupt, "the index lists {} twice", quote(event.key));
    tensors.emplace_back(event.key);
  }

  bool is_present = false;

 private:
  void note_if_custom(const JsonEvent& event) {
    if (event.depth == 1) is_in_metadata_ = event.key == "metadata";
    if (event.kind == JsonEvent::Kind::end || event.depth != (is_in_metadata_ ? 2 : 1) || event.key.empty()) return;
    // These two follow from the tensors.
    if (event.key != "total_size" && event.key != "total_parameters") set_.custom_keys_.emplace_back(event.key);
  }

  ShardSet& set_;
  bool is_inside_ = false;
  bool is_in_metadata_ = false;
};

bool looks_like_shard_index(const Input& input) {
  const std::string head = text_file_as_utf8(input.head);
  return without_leading_space(head).starts_with('{') &&
         (lower_case(input.label).ends_with(".json") || head.find("\"weight_map\"") != std::string::npos);
}

ShardSet::ShardSet(const Input& index)
    : folder_(index.place.folder()), limits_(index.options.limits), salvages_(index.options.salvage) {
  check_limit(index.file->size(), limits_.max_index_bytes, "the size of the index", "max_index_bytes");
  Parser parser(*this);
  parse_json(without_python_constants(text_file_as_utf8(read_string(*index.file, 0, index.file->size()))), "the index",
             parser);
  if (!parser.is_present)
    fail(ErrorCode::unsupported, "this JSON file is not a checkpoint or a shard index: it has no \"weight_map\"");
  if (tensors_of_shard_.empty()) fail(ErrorCode::corrupt, "the index lists no tensors");
  if (index.place.is_nowhere())
    fail(ErrorCode::invalid_argument, "a shard index must be opened by its path, beside its shards");
  whole_.reserve(shard_of_tensor_.size());
}

void ShardSet::require_all_shards() const {
  std::vector<const std::string*> missing;
  for (const auto& [shard, tensors] : tensors_of_shard_) {
    if (folder_.inside(shard).is_missing()) missing.push_back(&shard);
  }
  if (missing.empty()) return;
  in_tensor(tensors_of_shard_.at(*missing.front()).front(), [&] {
    fail(ErrorCode::not_found, "its shard {} is missing{} (incomplete download?)", quote(*missing.front()),
         missing.size() > 1 ? text(", with {} more of the {}", missing.size() - 1, tensors_of_shard_.size()) : "");
  });
}

void ShardSet::add(const std::string& name, Checkpoint shard) {
  std::unordered_map<std::string_view, std::string_view> reasons;
  for (const LostTensor& lost : shard.origin.lost) reasons.emplace(lost.name, lost.reason);
  for (const std::string& tensor : tensors_of_shard_.at(name)) {
    if (shard.find(tensor) != nullptr) continue;
    if (salvages_) {
      const auto reason = reasons.find(tensor);
      whole_.origin.lost.push_back({tensor, reason != reasons.end() ? std::string(reason->second)
                                                                    : text("{} does not contain it", quote(name))});
      continue;
    }
    in_tensor(tensor, [&] {
      fail(ErrorCode::corrupt, "the index puts it in {}, which does not contain it (files from different saves?)",
           quote(name));
    });
  }
  for (Tensor& tensor : shard.take_tensors()) {
    // A tensor that the index forgot is kept. Of one that several shards hold, the index says which counts.
    const auto listed = shard_of_tensor_.find(tensor.name);
    if (listed == shard_of_tensor_.end()) {
      whole_.origin.notes.push_back(text("{} is in {}, but not in the index", quote(tensor.name), quote(name)));
      whole_.add_with_unique_name(std::move(tensor), limits_);
    } else if (*listed->second == name) {
      whole_.add(std::move(tensor), limits_);
    } else {
      whole_.origin.unread.push_back(
          {shard.origin.files.front().path,
           text("a second copy of {}, which the index puts in {}", quote(tensor.name), quote(*listed->second)),
           tensor.byte_size()});
    }
  }
  merge_metadata(shard.metadata, name, whole_);
  Origin& origin = whole_.origin;
  origin.files.insert(origin.files.end(), shard.origin.files.begin(), shard.origin.files.end());
  origin.notes.insert(origin.notes.end(), shard.origin.notes.begin(), shard.origin.notes.end());
  origin.unread.insert(origin.unread.end(), shard.origin.unread.begin(), shard.origin.unread.end());
  for (const std::string& global : shard.origin.globals) {
    if (globals_.insert(global).second) origin.globals.push_back(global);
  }
  if (origin.files.size() == shard.origin.files.size()) {
    origin.format = shard.origin.format;
    whole_.residue = shard.residue;
  }
}

void ShardSet::add_lost(const std::string& name, const std::string& reason) {
  for (const std::string& tensor : tensors_of_shard_.at(name)) whole_.origin.lost.push_back({tensor, reason});
}

Checkpoint ShardSet::take_whole() {
  if (!custom_keys_.empty())
    whole_.origin.notes.push_back("these entries of the index are not read: " + name_list(custom_keys_));
  whole_.origin.folder = folder_.label();
  return std::move(whole_);
}

}  // namespace tensorctl
