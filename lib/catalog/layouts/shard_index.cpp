// Opens the shards that an index names, and notices those that it leaves out.
#include "catalog/layouts/shard_index.h"

#include <map>
#include <mutex>

#include "catalog/weights_names.h"
#include "core/fail.h"
#include "formats/kit/shard_set.h"
#include "io/read_hints.h"

namespace tensorctl {
namespace {

using ShardNames = ShardSet::TensorsOfShard;

/// A file that is numbered as one of the set, and of which the index says nothing, belongs to no other checkpoint.
void report_unlisted_shards(const ShardNames& shards, const Input& index, OpenPart open_shard, Origin& origin) {
  const std::string& listed = shards.begin()->first;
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
    if (!name.ends_with(listed.substr(count_at)) || whole_name(name) != whole || shards.contains(name)) continue;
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
std::map<std::string, Checkpoint> open_far_shards(const ShardNames& shards, const Input& index, OpenPart open_shard) {
  std::map<std::string, Checkpoint> opened;
  if (!is_remote(index.place)) return opened;
  std::vector<std::string> names;
  for (const auto& [name, tensors] : shards) names.push_back(name);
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

Checkpoint open_shards(const Input& index, OpenPart open_shard) {
  ShardSet set(index);
  std::map<std::string, Checkpoint> opened = open_far_shards(set.shards(), index, open_shard);
  if (!index.options.salvage) set.require_all_shards();
  for (const auto& [name, tensors] : set.shards()) {
    const Location place = index.place.folder().inside(name);
    Checkpoint shard;
    try {
      auto ready = opened.extract(name);
      shard = ready ? std::move(ready.mapped()) : open_shard(index.open_other(place));
    } catch (const Error& error) {
      if (!index.options.salvage || error.code() == ErrorCode::limit || is_network_error(error)) throw;
      set.add_lost(name, error.what());
      continue;
    }
    set.add(name, std::move(shard));
  }
  Checkpoint whole = set.take_whole();
  report_unlisted_shards(set.shards(), index, open_shard, whole.origin);
  return whole;
}

}  // namespace

const Layout shard_index_layout{.probe = looks_like_shard_index, .open = open_shards};

}  // namespace tensorctl
