// The public functions for rank sets: they find the folder's store, and pass the catalog in.
#include "tensorctl/rank_set.h"

#include "catalog/open.h"
#include "formats/tckpt/other_writer.h"
#include "formats/tckpt/set_reader.h"
#include "formats/tckpt/set_writer.h"

namespace tensorctl::rank_set {

RankFile identify(const std::filesystem::path& folder, const std::string& name) {
  return identify(name, *(locate(folder) / name).open());
}

std::filesystem::path base_of_rank(const std::filesystem::path& base, std::uint32_t rank) {
  const Location given = locate(base);
  const Location folder = given.name() == index_name ? given.folder() : given;
  if (!(folder / index_name).is_file()) return base;
  const SetIndex index = read_index(folder, {});
  const RankFile* file = find_file_of_rank(index, rank);
  return file != nullptr ? folder.inside(file->name).label() : "";
}

void commit(const std::filesystem::path& folder, const SetIndex& index, bool sync) {
  commit(locate(folder), index, sync, catalog_opener);
}

void sync_folder(const std::filesystem::path& folder) {
  const Location place = locate(folder);
  place.store()->sync_folder(place.key());
}

bool has_torch_checkpoint(const std::filesystem::path& folder) { return !find_torch_indexes(locate(folder)).empty(); }

SetIndex read_index(const std::filesystem::path& folder, const LoadOptions& options) {
  return read_index(locate(folder), options);
}

Checkpoint open_rank_file(const std::filesystem::path& folder, const RankFile& file, const LoadOptions& options) {
  return open_rank_file(locate(folder), file, options, catalog_opener);
}

}  // namespace tensorctl::rank_set
