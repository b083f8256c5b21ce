// Peeks at manifests for their bases, and follows each chain.
#include "native/write/dependents.h"

#include <array>

#include "core/checked.h"
#include "core/storages.h"
#include "io/folder_search.h"
#include "io/origin_places.h"
#include "io/read_hints.h"
#include "native/framing.h"
#include "native/manifest_fields.h"
#include "native/read/manifest_decoder.h"

namespace tensorctl::native {
namespace {

// A save with a base writes a native file under any name, and training loops keep the names that they had.
constexpr auto usual_endings =
    std::to_array<std::string_view>({".tckpt", ".ckpt", ".pt", ".pth", ".bin", ".safetensors"});
// Keys in the manifest. Protobuf writers put required_features first, and ours puts the base right after it.
constexpr char key_of_bytes(int field) { return static_cast<char>(field << 3 | 2); }
constexpr char features_key = key_of_bytes(ManifestField::required_features);
constexpr char base_key = key_of_bytes(ManifestField::base);
constexpr std::size_t manifest_head_bytes = 256;

/// The base, if it is the second field of the manifest and has a length of one byte.
std::optional<std::string> find_base_in_head(std::string_view head) {
  const std::string expected =
      std::string{features_key, static_cast<char>(base_feature.size())}.append(base_feature).append(1, base_key);
  if (!head.starts_with(expected) || head.size() == expected.size()) return std::nullopt;
  const auto length = static_cast<unsigned char>(head[expected.size()]);
  if (length > INT8_MAX) return std::nullopt;
  return std::string(head.substr(expected.size() + 1, length));
}

/// Nothing for what is not a native file, and an empty path for one that stands alone. No checksum is checked.
std::optional<Key> peek_at_base(const Location& place) {
  std::optional<Key> base;
  try {
    if (const FileStatus status = place.stat();
        status.kind != FileKind::file || status.byte_size < header_size + trailer_size) {
      return std::nullopt;
    }
    const StoragePtr file = place.open();
    const std::string trailer = read_string(*file, file->size() - trailer_size, trailer_size);
    if (!trailer.ends_with(magic)) return std::nullopt;
    base.emplace();
    ByteReader reader(as_bytes(trailer).subspan(2), "the trailer");
    const auto offset = reader.read<std::uint64_t>();
    const auto size = reader.read<std::uint64_t>();
    const std::string head = read_string(*file, offset, std::min<std::uint64_t>(size, manifest_head_bytes));
    if (!head.starts_with(features_key) || size > Limits().max_index_bytes) return base;
    if (const std::optional<std::string> named = find_base_in_head(head)) return *named;
    const std::string manifest = read_string(*file, offset, size);
    return split_manifest(manifest, {}).base;
  } catch (const Error& error) {
    if (is_out_of_descriptors(error) || is_network_error(error)) throw;
    return base;
  }
}

/// Nothing unless `file` names a base that readers would find.
std::optional<Dependent> find_link_from(const Location& file) {
  const std::optional<Key> relative = peek_at_base(file);
  if (!relative || !is_within_reach(*relative)) return std::nullopt;
  const Location anchor = anchor_of(file, *relative);
  Dependent link{anchor, place_beside(anchor, *relative)};
  return is_file_or_folder(link.base) ? std::optional(std::move(link)) : std::nullopt;
}

}  // namespace

void Dependents::follow(const Origin& origin) {
  // The chain as it was opened comes first, since it may have gone through a moved base.
  Location file = origin.files.empty() ? Location() : location_of(origin.files.front());
  for (const BaseLink& link : origin.bases) {
    const std::optional<Dependent> recorded = find_link_from(file);
    if (!link.format.empty() && (!recorded || !is_same_file(recorded->base, location_of(link))) && peek_at_base(file)) {
      for (const Location& part : add({file, location_of(link), true})) follow(part);
    }
    file = location_in(link.store, link.files.empty() ? link.path : link.files.front());
  }
  for (const SourceFile& source : origin.files) follow(location_of(source));
}

void Dependents::follow_files_near(const Location& folder) {
  visit_files_near(folder, usual_endings, [&](const Location& file) { follow(file); });
  // That search looks at only some files of each neighbour, and a set may have thousands of ranks.
  std::map<std::string, Location> sets;
  for (const Dependent& dependent : found_) {
    if (dependent.file.name().starts_with("rank-"))
      sets.emplace(dependent.file.folder().label(), dependent.file.folder());
  }
  for (const auto& [label, set] : sets) {
    for (const std::string& name : set.list()) {
      if (name.starts_with("rank-") && !seen_.contains({set.find_id(), name})) follow(set / name);
    }
  }
}

void Dependents::follow(const Location& start) {
  for (std::vector<Location> pending = {start}; !pending.empty();) {
    std::optional<Dependent> link = find_link_from(pending.back());
    pending.pop_back();
    if (!link) continue;
    for (Location& part : add(std::move(*link))) pending.push_back(std::move(part));
  }
}

std::vector<Location> Dependents::add(Dependent dependent) {
  if (!seen_.emplace(dependent.file.folder().find_id(), dependent.file.name()).second) return {};
  const Location& base = found_.emplace_back(std::move(dependent)).base;
  const auto [entry, is_new] = files_of_base_.try_emplace(base.label(), std::vector{base});
  if (!is_new) return {};
  if (peek_at_base(base)) return entry->second;
  try {
    const Checkpoint opened = opener_.open(base, {});
    for (const SourceFile& file : opened.origin.files) entry->second.push_back(location_of(file));
  } catch (const Error& error) {
    if (is_network_error(error)) throw;
    // Nothing can be read through a base that does not open, so its parts do not matter.
  }
  return entry->second;
}

std::vector<Location> find_unneeded(const Location& folder, std::vector<Location> files, const Opener& opener) {
  Dependents dependents(opener);
  dependents.follow_files_near(folder);
  std::vector<Dependent> links(dependents.all().begin(), dependents.all().end());
  std::vector<Location> unneeded;
  for (;;) {
    FileSet bases;
    for (const Dependent& link : links) {
      for (const Location& part : dependents.files_of(link.base)) bases.add_with_links(part);
    }
    const auto free =
        std::partition(files.begin(), files.end(), [&](const Location& file) { return bases.contains(file); });
    if (free == files.end()) return unneeded;
    FileSet gone;
    for (auto file = free; file != files.end(); ++file) gone.add(unneeded.emplace_back(*file));
    files.erase(free, files.end());
    // By its folder too, since another hard link to a file stays.
    std::erase_if(links, [&](const Dependent& link) {
      return gone.contains(link.file) && is_same_file(link.file.folder(), folder);
    });
  }
}

bool has_endless_chain(Location file) {
  for (std::uint64_t links = 0; links <= Limits().max_bases; ++links) {
    const std::optional<Dependent> link = find_link_from(file);
    if (!link) return false;
    file = link->base;
  }
  return true;
}

}  // namespace tensorctl::native
