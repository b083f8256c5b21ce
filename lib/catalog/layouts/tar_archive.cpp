// Opens the members as a folder, and accounts for those that the checkpoint does not take.
#include "catalog/layouts/tar_archive.h"

#include <algorithm>
#include <set>

#include "catalog/layouts/archive_store.h"
#include "catalog/open.h"
#include "catalog/weights_names.h"
#include "containers/packed/unpacked.h"
#include "containers/tar/tar_reader.h"
#include "containers/unread_bytes.h"
#include "core/fail.h"
#include "core/storages.h"
#include "io/origin_places.h"

namespace tensorctl {
namespace {

bool probe_tar(const Input& input) {
  constexpr std::size_t header_bytes = 512;
  const std::optional<Packing> packing = find_packing(input.head);
  if (!packing || tar::starts_as_tar(input.head)) return tar::starts_as_tar(input.head);
  // zstd gives nothing before the end of its first block, of up to 128 KiB.
  constexpr std::uint64_t first_block_bytes = 132 << 10;
  const std::string start = read_string(*input.file, 0, std::min(first_block_bytes, input.file->size()));
  return tar::starts_as_tar(unpack_head(start, *packing, header_bytes));
}

/// As when it is unpacked, the last member of a name counts.
ArchiveStore::Members members_of(const tar::Archive& archive, const Limits& limits, UnreadGroup& replaced) {
  ArchiveStore::Members members;
  const auto add = [&](const std::string& name, const StoragePtr& content) {
    check_limit(name.size(), limits.max_name_bytes, "the length of a member's name", "max_name_bytes");
    check_limit(static_cast<std::uint64_t>(std::count(name.begin(), name.end(), '/')), limits.max_nesting,
                "the depth of folders", "max_nesting");
    const std::string key = ArchiveStore::plain_key(name);
    const StoragePtr earlier = key.empty() ? content : std::exchange(members[key], StoragePtr(content));
    if (earlier && earlier->size() != 0) replaced.add(name, earlier->size());
  };
  for (const std::string& name : archive.empty_files) add(name, storage_of({}));
  for (const tar::Member& member : archive.members) add(member.name, member.content);
  for (const tar::Link& link : archive.links) {
    const Key target = link.is_symbolic ? Key(link.name).parent_path() / link.target : Key(link.target);
    if (const auto found = members.find(ArchiveStore::plain_key(target)); found != members.end())
      add(link.name, found->second);
  }
  return members;
}

/// Goes down while a folder holds nothing but one other, or keeps its weights in one as NeMo does.
Location find_model_in(Location place) {
  while (true) {
    Folder folder = list_folder(place);
    std::erase_if(folder.names, [](const std::string& name) { return name.starts_with("._"); });
    if (folder.has_file("model_weights.ckpt")) return place / "model_weights.ckpt";
    if (folder.has("mp_rank_00") || folder.has("tp_rank_00_pp_rank_000")) {
      fail(ErrorCode::unsupported,
           "it holds a model in pieces for tensor or pipeline parallelism, and only the model's own code knows how to "
           "join those");
    }
    const std::string inner = folder.names.size() == 1 ? folder.names.front() : "model_weights";
    if (!(place / inner).is_folder()) return folder.names.size() == 1 ? place / inner : place;
    place = place / inner;
  }
}

void account_for_members(const ArchiveStore& store, const Input& archive, Origin& origin) {
  constexpr std::uint64_t largest_companion = 64 << 20;
  std::set<const Storage*> taken;
  std::set<std::string> taken_sets;
  for (const SourceFile& file : origin.files) {
    const std::string key = ArchiveStore::plain_key(location_of(file).key());
    if (const auto member = store.members().find(key); member != store.members().end())
      taken.insert(member->second.get());
    taken_sets.insert(whole_name(key));
  }
  UnreadGroup others;
  std::vector<std::string> companions;
  for (const auto& [key, content] : store.members()) {
    const std::string name = Key(key).filename().string();
    if (taken.contains(content.get()) || content->size() == 0 || name.starts_with("._")) continue;
    if (is_index_name(name) && taken_sets.contains(whole_name(key))) continue;
    const bool may_be_weights = is_weights_name(name) || name == "_METADATA" || content->size() > largest_companion;
    may_be_weights ? others.add(key, content->size()) : companions.push_back(key);
  }
  others.report(archive.label, "member", "of the archive that may hold other weights; unpack it to reach them",
                origin.unread);
  if (!companions.empty()) origin.notes.push_back("the archive's other members are not read: " + name_list(companions));
}

Checkpoint open_tar(const Input& input, OpenPart /*open_part*/) {
  if (dynamic_cast<const ArchiveStore*>(input.place.store().get()) != nullptr)
    fail(ErrorCode::unsupported, "this is an archive inside an archive; unpack the outer one first");
  const Limits& limits = input.options.limits;
  const std::optional<Packing> packing = tar::starts_as_tar(input.head) ? std::nullopt : find_packing(input.head);
  const StoragePtr plain = packing ? unpack_for_seeking(*input.file, *packing, limits, input.label) : input.file;
  const tar::Archive archive = tar::read_archive(plain, limits);
  // Zeros end it, so this shows a cut between two members.
  if (archive.end >= plain->size() && !input.options.salvage)
    fail(ErrorCode::corrupt, "the tar archive is cut off after a member (incomplete download?)");
  UnreadGroup replaced;
  const auto store = std::make_shared<const ArchiveStore>(input.label, members_of(archive, limits, replaced));

  Checkpoint checkpoint = load(find_model_in({store, {}}), input.options);
  Origin& origin = checkpoint.origin;
  account_for_members(*store, input, origin);
  replaced.report(input.label, "member", "that a later one of the same name replaces", origin.unread);
  if (auto rest = find_trailing_data(*plain, archive.end, input.label, "the tar archive"))
    origin.unread.push_back(std::move(*rest));

  // From here on it is one file.
  const auto is_checked = [](const SourceFile& file) { return file.has_checksums; };
  SourceFile whole =
      input.source_file(packing == Packing::zlib || std::all_of(origin.files.begin(), origin.files.end(), is_checked));
  whole.check_remainder = [inner = std::move(origin.files)] {
    for (const SourceFile& file : inner) {
      if (file.check_remainder) in_file(file.path, file.check_remainder);
    }
  };
  origin.files = {std::move(whole)};
  origin.folder.clear();
  origin.model_folder = nullptr;
  origin.obsolete_companions.clear();
  return checkpoint;
}

}  // namespace

const Layout tar_archive_layout{.probe = probe_tar, .open = open_tar};

}  // namespace tensorctl
