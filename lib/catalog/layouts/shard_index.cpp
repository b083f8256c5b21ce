// Reads the weight map of an index, and merges the shards that it names.
#include "catalog/layouts/shard_index.h"

#include <map>
#include <mutex>
#include <set>
#include <unordered_map>

#include "catalog/weights_names.h"
#include "containers/json/json_events.h"
#include "core/ascii.h"
#include "core/fail.h"
#include "core/storages.h"
#include "io/read_hints.h"

namespace tensorctl {
namespace {

using Kind = JsonEvent::Kind;

class WeightMap final : public JsonHandler {
 public:
  void handle(const JsonEvent& event) override {
    if (event.depth == 1) is_inside_ = event.key == "weight_map" && event.kind == Kind::object;
    is_present = is_present || is_inside_;
    if (!is_inside_) note_if_custom(event);
    if (!is_inside_ || event.depth != 2) return;
    if (event.kind != Kind::string) fail(ErrorCode::corrupt, "the index gives no file name for {}", quote(event.key));
    auto& [shard, tensors] = *tensors_of_shard.try_emplace(std::string(event.string)).first;
    if (!shard_of_tensor.emplace(event.key, &shard).second)
      fail(ErrorCode::corrupt, "the index lists {} twice", quote(event.key));
    tensors.emplace_back(event.key);
  }

  bool is_present = false;
  std::map<std::string, std::vector<std::string>> tensors_of_shard;
  std::unordered_map<std::string, const std::string*> shard_of_tensor;
  std::vector<std::string> custom_keys;

 private:
  void note_if_custom(const JsonEvent& event) {
    if (event.depth == 1) is_in_metadata_ = event.key == "metadata";
    if (event.kind == Kind::end || event.depth != (is_in_metadata_ ? 2 : 1) || event.key.empty()) return;
    // These two follow from the tensors.
    if (event.key != "total_size" && event.key != "total_parameters") custom_keys.emplace_back(event.key);
  }

  bool is_inside_ = false;
  bool is_in_metadata_ = false;
};

void require_all_shards(const WeightMap& map, const Location& folder) {
  std::vector<const std::string*> missing;
  for (const auto& [shard, tensors] : map.tensors_of_shard) {
    if (folder.inside(shard).is_missing()) missing.push_back(&shard);
  }
  if (missing.empty()) return;
  in_tensor(map.tensors_of_shard.at(*missing.front()).front(), [&] {
    fail(ErrorCode::not_found, "its shard {} is missing{} (incomplete download?)", quote(*missing.front()),
         missing.size() > 1 ? text(", with {} more of the {}", missing.size() - 1, map.tensors_of_shard.size()) : "");
  });
}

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

void merge_shard(Checkpoint shard, const std::string& name, const WeightMap& map, const LoadOptions& options,
                 std::set<std::string>& globals, Checkpoint& whole) {
  const Limits& limits = options.limits;
  std::unordered_map<std::string_view, std::string_view> reasons;
  for (const LostTensor& lost : shard.origin.lost) reasons.emplace(lost.name, lost.reason);
  for (const std::string& tensor : map.tensors_of_shard.at(name)) {
    if (shard.find(tensor) != nullptr) continue;
    if (options.salvage) {
      const auto reason = reasons.find(tensor);
      whole.origin.lost.push_back({tensor, reason != reasons.end() ? std::string(reason->second)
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
    const auto listed = map.shard_of_tensor.find(tensor.name);
    if (listed == map.shard_of_tensor.end()) {
      whole.origin.notes.push_back(text("{} is in {}, but not in the index", quote(tensor.name), quote(name)));
      whole.add_with_unique_name(std::move(tensor), limits);
    } else if (*listed->second == name) {
      whole.add(std::move(tensor), limits);
    } else {
      whole.origin.unread.push_back(
          {shard.origin.files.front().path,
           text("a second copy of {}, which the index puts in {}", quote(tensor.name), quote(*listed->second)),
           tensor.byte_size()});
    }
  }
  merge_metadata(shard.metadata, name, whole);
  Origin& origin = whole.origin;
  origin.files.insert(origin.files.end(), shard.origin.files.begin(), shard.origin.files.end());
  origin.notes.insert(origin.notes.end(), shard.origin.notes.begin(), shard.origin.notes.end());
  origin.unread.insert(origin.unread.end(), shard.origin.unread.begin(), shard.origin.unread.end());
  for (const std::string& global : shard.origin.globals) {
    if (globals.insert(global).second) origin.globals.push_back(global);
  }
  if (origin.files.size() == shard.origin.files.size()) {
    origin.format = shard.origin.format;
    whole.residue = shard.residue;
  }
}

/// A file that is numbered as one of the set, and of which the index says nothing, belongs to no other checkpoint.
void report_unlisted_shards(const WeightMap& map, const Input& index, OpenPart open_shard, Origin& origin) {
  const std::string& listed = map.tensors_of_shard.begin()->first;
  const std::string whole = whole_name(listed);
  const std::size_t count_at = listed.rfind("-of-");
  if (whole == listed || count_at == std::string::npos) return;
  std::vector<std::string> names;
  try {
    names = index.place.folder().list();
  } catch (const Error& error) {
    if (is_network_error(error)) throw;
    // A folder may let its files be opened and still not be listed.
    return;
  }
  for (const std::string& name : names) {
    if (!name.ends_with(listed.substr(count_at)) || whole_name(name) != whole || map.tensors_of_shard.contains(name))
      continue;
    Unread unread{index.place.beside(name).label(), "a shard of the set that the index does not list"};
    try {
      const Input shard = index.open_other(index.place.folder().inside(name));
      unread.byte_size = shard.file->size();
      if (open_shard(shard).tensors().empty()) continue;
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
      unread.detail += text(", and that does not open: {}", error.detail());
    }
    origin.unread.push_back(std::move(unread));
  }
}

/// Opens the shards on a server all at once. One that fails is left out, and fails again in its turn.
std::map<std::string, Checkpoint> open_far_shards(const WeightMap& map, const Input& index, OpenPart open_shard) {
  std::map<std::string, Checkpoint> opened;
  if (!is_remote(index.place)) return opened;
  std::vector<std::string> names;
  for (const auto& [name, tensors] : map.tensors_of_shard) names.push_back(name);
  std::mutex mutex;
  for_each_at_once(index.place, names.size(), [&](std::size_t number) {
    try {
      Checkpoint shard = open_shard(index.open_other(index.place.folder().inside(names[number])));
      const std::lock_guard lock(mutex);
      opened.emplace(names[number], std::move(shard));
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
    }
  });
  return opened;
}

bool looks_like_shard_index(const Input& input) {
  const std::string head = text_file_as_utf8(input.head);
  return without_leading_space(head).starts_with('{') &&
         (lower_case(input.label).ends_with(".json") || head.find("\"weight_map\"") != std::string::npos);
}

Checkpoint open_shards(const Input& index, OpenPart open_shard) {
  check_limit(index.file->size(), index.options.limits.max_index_bytes, "the size of the index", "max_index_bytes");
  WeightMap map;
  parse_json(without_python_constants(text_file_as_utf8(read_string(*index.file, 0, index.file->size()))), "the index",
             map);
  if (!map.is_present)
    fail(ErrorCode::unsupported, "this JSON file is not a checkpoint or a shard index: it has no \"weight_map\"");
  if (map.tensors_of_shard.empty()) fail(ErrorCode::corrupt, "the index lists no tensors");
  if (index.place.is_nowhere())
    fail(ErrorCode::invalid_argument, "a shard index must be opened by its path, beside its shards");

  const Location folder = index.place.folder();
  std::map<std::string, Checkpoint> opened = open_far_shards(map, index, open_shard);
  if (!index.options.salvage) require_all_shards(map, folder);
  Checkpoint whole;
  std::set<std::string> globals;
  whole.reserve(map.shard_of_tensor.size());
  for (const auto& [name, tensors] : map.tensors_of_shard) {
    const Location place = folder.inside(name);
    Checkpoint shard;
    try {
      auto ready = opened.extract(name);
      shard = ready ? std::move(ready.mapped()) : open_shard(index.open_other(place));
    } catch (const Error& error) {
      if (!index.options.salvage || error.code() == ErrorCode::limit || is_network_error(error)) throw;
      for (const std::string& tensor : tensors) whole.origin.lost.push_back({tensor, error.what()});
      continue;
    }
    merge_shard(std::move(shard), name, map, index.options, globals, whole);
  }
  if (!map.custom_keys.empty())
    whole.origin.notes.push_back("these entries of the index are not read: " + name_list(map.custom_keys));
  whole.origin.folder = folder.label();
  report_unlisted_shards(map, index, open_shard, whole.origin);
  return whole;
}

}  // namespace

const Layout shard_index_layout{.probe = looks_like_shard_index, .open = open_shards};

}  // namespace tensorctl
