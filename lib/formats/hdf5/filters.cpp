// Undoes the filters from the last to the first. A chunk that is only deflated streams, and any other is held whole.
#include "formats/hdf5/filters.h"

#include <array>

#include "containers/packed/unpacked.h"
#include "core/storages.h"
#include "formats/hdf5/hdf5_checksums.h"

namespace tensorctl::hdf5 {
namespace {

std::string filter_name(std::uint64_t id, std::string_view stated) {
  constexpr auto known = std::to_array<std::pair<std::uint64_t, std::string_view>>({{4, "szip"},
                                                                                    {5, "nbit"},
                                                                                    {6, "scaleoffset"},
                                                                                    {307, "bzip2"},
                                                                                    {32000, "lzf"},
                                                                                    {32001, "Blosc"},
                                                                                    {32004, "LZ4"},
                                                                                    {32015, "zstd"}});
  for (const auto& [number, name] : known) {
    if (number == id) return std::string(name);
  }
  return text("{} ({})", id, printable(stated.substr(0, stated.find('\0')), 40));
}

/// Shuffling puts the first bytes of all elements first, then the second bytes, and so on.
std::string unshuffled(const std::string& shuffled, std::uint64_t element_bytes) {
  const std::size_t count = shuffled.size() / element_bytes;
  std::string bytes = shuffled;
  for (std::size_t plane = 0; plane < element_bytes && count != 0; ++plane) {
    for (std::size_t element = 0; element < count; ++element)
      bytes[element * element_bytes + plane] = shuffled[plane * count + element];
  }
  return bytes;
}

}  // namespace

std::vector<Filter> read_filters(std::string_view message) {
  constexpr std::uint64_t first_named_id = 256;
  constexpr std::size_t most_filters = 32;
  Fields fields(message);
  const bool is_version_1 = fields.byte() == 1;
  std::vector<Filter> filters(fields.byte());
  if (filters.size() > most_filters) fail_damaged("list of filters");
  fields.skip(is_version_1 ? 6 : 0);
  for (Filter& filter : filters) {
    const std::uint64_t id = fields.number(2);
    const std::uint64_t name_bytes = is_version_1 || id >= first_named_id ? fields.number(2) : 0;
    const std::uint64_t values = fields.skip(2).number(2);
    const std::string_view name = fields.take(name_bytes);
    fields.skip(4 * (values + (is_version_1 ? values % 2 : 0)));
    if (id == 0 || id > static_cast<std::uint64_t>(Filter::fletcher32)) {
      fail(ErrorCode::unsupported,
           "it went through the HDF5 filter {}, which is not read; h5repack -f NONE takes it off",
           filter_name(id, name));
    }
    filter = static_cast<Filter>(id);
  }
  return filters;
}

StoragePtr ChunkUnfilter::undo(const StoragePtr& stored, std::uint32_t skipped_filters) const {
  std::vector<Filter> applied;
  for (std::size_t index = filters.size(); index-- > 0;) {
    if ((skipped_filters >> index & 1) == 0) applied.push_back(filters[index]);
  }
  if (applied.empty()) return stored;
  if (applied == std::vector{Filter::deflate}) return unpacked(stored, Packing::zlib, chunk_bytes, label);
  return in_file(label, [&] {
    check_limit(std::max(chunk_bytes, stored->size()), most_bytes, "the size of a filtered chunk", "max_index_bytes");
    std::string bytes = read_string(*stored, 0, stored->size());
    stored->confirm_reads();
    for (const Filter filter : applied) {
      if (filter == Filter::shuffle) {
        bytes = unshuffled(bytes, element_bytes);
      } else if (filter == Filter::deflate) {
        // A checksum may have been added before it.
        auto inflated = unpack_whole(*borrow_storage(as_bytes(bytes)), Packing::zlib,
                                     chunk_bytes + checksum_bytes * applied.size());
        if (!inflated) fail(ErrorCode::corrupt, "a compressed chunk has more than its {} bytes", chunk_bytes);
        bytes = std::move(*inflated);
      } else {
        const std::uint64_t sum = Fields(bytes).skip(bytes.size() - checksum_bytes).number(checksum_bytes);
        bytes.resize(bytes.size() - checksum_bytes);
        if (verifies && !has_fletcher32(as_bytes(bytes), static_cast<std::uint32_t>(sum)))
          fail(ErrorCode::corrupt, "Fletcher-32 checksum mismatch in a chunk (damaged on disk or in transfer?)");
      }
    }
    return storage_of(std::move(bytes));
  });
}

}  // namespace tensorctl::hdf5
