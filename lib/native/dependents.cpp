#include "native/dependents.h"

#include <array>

#include "core/checked.h"
#include "io/folder_search.h"
#include "native/framing.h"
#include "native/manifest_decoder.h"

namespace tensorctl::native {
namespace {

namespace fs = std::filesystem;

// A save with a base writes a native file under any name, and training loops keep the names that they had.
constexpr auto usual_endings =
    std::to_array<std::string_view>({".tckpt", ".ckpt", ".pt", ".pth", ".bin", ".safetensors"});
// Keys in the manifest. Protobuf writers put required_features first, and ours puts the base right after it.
constexpr char features_key = 1 << 3 | 2;
constexpr char base_key = 8 << 3 | 2;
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
std::optional<fs::path> peek_at_base(const fs::path& path) {
  const FilePeek file(path);
  if (file.size() < header_size + trailer_size) return std::nullopt;
  const std::string trailer = file.read(file.size() - trailer_size, trailer_size);
  if (trailer.size() != trailer_size || !trailer.ends_with(magic)) return std::nullopt;
  ByteReader reader(as_bytes(trailer).subspan(2), "the trailer");
  const auto offset = reader.read<std::uint64_t>();
  const auto size = reader.read<std::uint64_t>();
  const std::string head = file.read(offset, std::min<std::uint64_t>(size, manifest_head_bytes));
  if (!head.starts_with(features_key) || size > Limits().max_index_bytes) return fs::path();
  if (const std::optional<std::string> base = find_base_in_head(head)) return *base;
  try {
    const std::string manifest = file.read(offset, size);
    return split_manifest(manifest, {}).base;
  } catch (const Error&) {
    return fs::path();
  }
}

/// Nothing unless `file` names a base that readers would find.
std::optional<Dependent> find_link_from(const fs::path& file) {
  const std::optional<fs::path> relative = peek_at_base(file);
  if (!relative || !is_within_reach(*relative)) return std::nullopt;
  const fs::path anchor = anchor_of(file, *relative);
  Dependent link{anchor, place_beside(anchor, *relative)};
  return is_file_or_folder(link.base) ? std::optional(std::move(link)) : std::nullopt;
}

}  // namespace

void Dependents::follow(const Origin& origin) {
  // The chain as it was opened comes first, since it may have gone through a moved base.
  fs::path file = origin.files.empty() ? "" : origin.files.front().path;
  for (const BaseLink& link : origin.bases) {
    const std::optional<Dependent> recorded = find_link_from(file);
    if (!link.format.empty() && (!recorded || find_id(recorded->base) != find_id(link.path)) && peek_at_base(file)) {
      for (const fs::path& part : add({file, link.path, true})) follow(part);
    }
    file = link.files.empty() ? link.path : link.files.front();
  }
  for (const SourceFile& source : origin.files) {
    if (is_file_or_folder(source.path)) follow(fs::path(source.path));
  }
}

void Dependents::follow_files_near(const fs::path& folder) {
  visit_files_near(folder, usual_endings, [&](const fs::path& file) { follow(file); });
}

void Dependents::follow(const fs::path& start) {
  for (std::vector<fs::path> pending = {start}; !pending.empty();) {
    std::optional<Dependent> link = find_link_from(pending.back());
    pending.pop_back();
    if (!link) continue;
    for (fs::path& part : add(std::move(*link))) pending.push_back(std::move(part));
  }
}

std::vector<fs::path> Dependents::add(Dependent dependent) {
  if (!seen_.emplace(find_id(folder_of(dependent.file)), dependent.file.filename()).second) return {};
  const fs::path& base = found_.emplace_back(std::move(dependent)).base;
  const auto [entry, is_new] = files_of_base_.try_emplace(base, std::vector{base});
  if (!is_new) return {};
  if (peek_at_base(base)) return entry->second;
  try {
    const Checkpoint opened = open_(base, {});
    for (const SourceFile& file : opened.origin.files) entry->second.emplace_back(file.path);
  } catch (const Error&) {
    // Nothing can be read through a base that does not open, so its parts do not matter.
  }
  return entry->second;
}

bool has_endless_chain(fs::path file) {
  for (std::uint64_t links = 0; links <= Limits().max_bases; ++links) {
    const std::optional<Dependent> link = find_link_from(file);
    if (!link) return false;
    file = link->base;
  }
  return true;
}

}  // namespace tensorctl::native
