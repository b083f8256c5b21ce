// Reads the old B-tree, and the five kinds of index that replaced it.
#include "formats/hdf5/chunk_index.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "formats/hdf5/btrees.h"
#include "formats/kit/arrays/chunk_grid.h"

namespace tensorctl::hdf5 {
namespace {

enum IndexKind : std::uint8_t { single_chunk = 1, implicit_index, fixed_array, extensible_array, btree_index };

/// A mark, a version, a client and the address of the array's header.
constexpr std::uint64_t array_block_prefix_bytes = 14;

bool is_bit_set(std::string_view bitmap, std::uint64_t index) {
  return (Fields(bitmap).skip(index / 8).byte() & 0x80U >> index % 8) != 0;
}

std::uint64_t power_of_two(std::uint64_t exponent) {
  if (exponent > 40) fail_damaged("chunk index");
  return std::uint64_t{1} << exponent;
}

class IndexReader {
 public:
  IndexReader(File& file, const Dataspace& space) : file_(file), space_(space), rank_(space.shape.size()) {}

  ChunkIndex read_version_3(Fields layout, std::uint64_t element_bytes) && {
    const std::uint8_t dimensions = layout.byte();
    const Address root = layout.address();
    read_chunk_shape(layout, dimensions, 4, element_bytes);
    if (root == no_address) return std::move(index_);
    // A key is the size, the skipped filters, and the first element's index along each dimension.
    walk_old_btree(file_, root, 8 + 8 * std::uint64_t{dimensions}, [&](Fields key, Address child) {
      const StoredChunk chunk{child, key.number(4), static_cast<std::uint32_t>(key.number(4))};
      std::vector<std::uint64_t> place;
      for (const std::int64_t size : index_.chunk_shape) {
        const std::uint64_t first = key.number(8);
        if (first % static_cast<std::uint64_t>(size) != 0) fail_damaged("chunk index");
        place.push_back(first / static_cast<std::uint64_t>(size));
      }
      add(place, chunk);
    });
    return std::move(index_);
  }

  ChunkIndex read_version_4(Fields layout, std::uint64_t element_bytes) && {
    enum LayoutFlag : std::uint8_t { unfiltered_edges = 1, filtered_single_chunk = 2 };
    const std::uint8_t flags = layout.byte();
    has_unfiltered_edges_ = (flags & unfiltered_edges) != 0;
    const std::uint8_t dimensions = layout.byte();
    const std::uint8_t width = layout.byte();
    read_chunk_shape(layout, dimensions, width, element_bytes);
    const std::uint8_t kind = layout.byte();
    if (kind < single_chunk || kind > btree_index)
      fail(ErrorCode::unsupported, "its HDF5 chunk index of type {} is unknown to this reader", kind);

    constexpr std::array<std::uint64_t, 5> parameter_bytes = {0, 0, 1, 5, 6};
    StoredChunk single{.byte_size = chunk_bytes_};
    if (kind == single_chunk && (flags & filtered_single_chunk) != 0)
      single = {no_address, layout.number(8), static_cast<std::uint32_t>(layout.number(4))};
    single.address = layout.skip(parameter_bytes.at(kind - single_chunk)).address();
    if (single.address == no_address) return std::move(index_);
    switch (kind) {
      case single_chunk: add(std::vector<std::uint64_t>(rank_), single); break;
      case implicit_index: read_implicit(single.address); break;
      case fixed_array: read_fixed_array(single.address); break;
      case extensible_array: read_extensible_array(single.address); break;
      default: read_btree(single.address);
    }
    return std::move(index_);
  }

 private:
  /// It has one more dimension than the dataset: the bytes of an element.
  void read_chunk_shape(Fields& layout, std::uint8_t dimensions, std::uint64_t width, std::uint64_t element_bytes) {
    if (dimensions != rank_ + 1 || rank_ == 0) fail_damaged("layout");
    while (index_.chunk_shape.size() < rank_)
      index_.chunk_shape.push_back(static_cast<std::int64_t>(layout.number(width)));
    if (layout.number(width) != element_bytes) fail_damaged("layout");
    counts_ = chunks_per_axis(space_.shape, index_.chunk_shape);
    chunk_bytes_ = checked_mul(element_count(index_.chunk_shape), element_bytes);

    // Arrays list the chunks of the largest shape, with an axis that has no end as the slowest.
    Shape largest = space_.largest;
    for (std::size_t axis = 0; axis < rank_; ++axis) largest[axis] = std::max(largest[axis], space_.shape[axis]);
    largest_counts_ = chunks_per_axis(largest, index_.chunk_shape);
    axis_order_.resize(rank_);
    std::iota(axis_order_.begin(), axis_order_.end(), 0);
    std::stable_partition(axis_order_.begin(), axis_order_.end(),
                          [&](std::size_t axis) { return space_.largest[axis] < 0; });
  }

  /// One that lies outside the dataset, since that has shrunk, holds nothing.
  void add(std::span<const std::uint64_t> place, StoredChunk chunk) {
    constexpr std::uint64_t bytes_for_an_entry = 64;
    if (chunk.address == no_address) return;
    std::uint64_t number = 0;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      const auto count = static_cast<std::uint64_t>(counts_[axis]);
      if (place[axis] >= count) return;
      number = number * count + place[axis];
      if (has_unfiltered_edges_ && place[axis] + 1 == count && space_.shape[axis] % index_.chunk_shape[axis] != 0)
        chunk.skipped_filters = UINT32_MAX;
    }
    if (!fits_within(chunk.address, chunk.byte_size, file_.bytes()->size()))
      static_cast<void>(file_.range(chunk.address, chunk.byte_size));
    file_.charge(bytes_for_an_entry);
    if (!index_.chunks.emplace(number, chunk).second) fail_damaged("chunk index");
  }

  void add_listed(std::uint64_t position, const StoredChunk& chunk) {
    std::vector<std::uint64_t> place(rank_);
    for (std::size_t order = rank_ - 1; order > 0; --order) {
      const auto count = static_cast<std::uint64_t>(largest_counts_[axis_order_[order]]);
      place[axis_order_[order]] = position % count;
      position /= count;
    }
    place[axis_order_.front()] = position;
    add(place, chunk);
  }

  /// An address and, where there are filters, a size of whatever width is left and the skipped filters.
  [[nodiscard]] StoredChunk chunk_in(Fields entry) const {
    StoredChunk chunk{entry.address(), chunk_bytes_};
    if (entry.rest().empty()) return chunk;
    chunk.byte_size = entry.number(entry.rest().size() - 4);
    chunk.skipped_filters = static_cast<std::uint32_t>(entry.number(4));
    return chunk;
  }

  void add_entries(std::string_view entries, std::uint64_t first) {
    for (Fields all(entries); !all.rest().empty();) add_listed(first++, chunk_in(Fields(all.take(entry_bytes_))));
  }

  /// Each page has a checksum of its own, and `is_written` says which exist.
  template <class IsWritten>
  void add_pages(Address address, std::uint64_t first, std::uint64_t count, const IsWritten& is_written) {
    for (std::uint64_t page = 0; page * page_entries_ < count; ++page) {
      const std::uint64_t byte_size = std::min(page_entries_, count - page * page_entries_) * entry_bytes_;
      if (is_written(page)) add_entries(file_.read_checked(address, byte_size, ""), first + page * page_entries_);
      address = checked_add(address, byte_size + checksum_bytes);
    }
  }

  void read_implicit(Address first) {
    const std::uint64_t count = element_count(largest_counts_);
    static_cast<void>(file_.range(first, checked_mul(count, chunk_bytes_)));
    file_.charge(count);
    for (std::uint64_t position = 0; position < count; ++position)
      add_listed(position, {first + position * chunk_bytes_, chunk_bytes_});
  }

  void read_fixed_array(Address header) {
    const std::string block = file_.read_checked(header, 24, "FAHD");
    Fields fields = Fields(block).skip(6);
    entry_bytes_ = fields.byte();
    page_entries_ = power_of_two(fields.byte());
    const std::uint64_t count = fields.number(8);
    const Address data = fields.address();
    if (data == no_address) return;
    if (entry_bytes_ < address_bytes || count != element_count(largest_counts_)) fail_damaged("chunk index");
    const bool is_paged = count > page_entries_;
    const std::uint64_t content_bytes =
        is_paged ? divide_rounding_up(divide_rounding_up(count, page_entries_), 8) : count * entry_bytes_;
    const std::string data_block = file_.read_checked(data, array_block_prefix_bytes + content_bytes, "FADB");
    const std::string_view content = Fields(data_block).skip(array_block_prefix_bytes).rest();
    if (!is_paged) return add_entries(content, 0);
    add_pages(data + data_block.size() + checksum_bytes, 0, count,
              [&](std::uint64_t page) { return is_bit_set(content, page); });
  }

  /// After the index block's own entries come levels. Level k has 2^floor(k/2) blocks of least * 2^ceil(k/2) entries.
  void read_extensible_array(Address header) {
    const std::string block = file_.read_checked(header, 68, "EAHD");
    Fields fields = Fields(block).skip(6);
    entry_bytes_ = fields.byte();
    const std::uint64_t index_bits = fields.byte();
    const std::uint64_t own_entries = fields.byte();
    const std::uint64_t least_entries = fields.byte();
    const std::uint64_t least_pointers = fields.byte();
    page_entries_ = power_of_two(fields.byte());
    const Address root = Fields(block).skip(60).address();
    if (root == no_address) return;
    if (entry_bytes_ < address_bytes || !std::has_single_bit(least_entries) || !std::has_single_bit(least_pointers) ||
        power_of_two(index_bits) < least_entries * least_pointers * least_pointers) {
      fail_damaged("chunk index");
    }
    const std::uint64_t levels = 1 + index_bits - static_cast<std::uint64_t>(std::countr_zero(least_entries));
    const std::uint64_t direct_levels = 2 * static_cast<std::uint64_t>(std::countr_zero(least_pointers));
    const std::uint64_t pointers = 2 * (least_pointers - 1) + levels - direct_levels;
    const std::string index_block = file_.read_checked(
        root, array_block_prefix_bytes + own_entries * entry_bytes_ + pointers * address_bytes, "EAIB");
    Fields content = Fields(index_block).skip(array_block_prefix_bytes);
    add_entries(content.take(own_entries * entry_bytes_), 0);

    block_content_at_ = array_block_prefix_bytes + divide_rounding_up(index_bits, 8);
    for (std::uint64_t level = 0, first = own_entries; level < levels; ++level) {
      const std::uint64_t blocks = power_of_two(level / 2);
      const std::uint64_t entries = least_entries * power_of_two((level + 1) / 2);
      if (level < direct_levels) {
        add_data_blocks(Fields(content.take(blocks * address_bytes)), first, entries, {});
      } else if (const Address address = content.address(); address != no_address) {
        const std::uint64_t bitmap_bytes =
            entries > page_entries_ ? blocks * divide_rounding_up(entries / page_entries_, 8) : 0;
        const std::string list =
            file_.read_checked(address, block_content_at_ + bitmap_bytes + blocks * address_bytes, "EASB");
        Fields addresses = Fields(list).skip(block_content_at_);
        const std::string_view bitmap = addresses.take(bitmap_bytes);
        add_data_blocks(addresses, first, entries, bitmap);
      }
      first += blocks * entries;
    }
  }

  void add_data_blocks(Fields addresses, std::uint64_t first, std::uint64_t entries, std::string_view written_pages) {
    const bool is_paged = entries > page_entries_;
    for (std::uint64_t number = 0; !addresses.rest().empty(); ++number, first += entries) {
      const Address address = addresses.address();
      if (address == no_address) continue;
      const std::string block =
          file_.read_checked(address, block_content_at_ + (is_paged ? 0 : entries * entry_bytes_), "EADB");
      add_entries(Fields(block).skip(block_content_at_).rest(), first);
      if (!is_paged) continue;
      file_.charge(entries / page_entries_);
      add_pages(address + block.size() + checksum_bytes, first, entries, [&](std::uint64_t page) {
        return is_bit_set(written_pages, number * (entries / page_entries_) + page);
      });
    }
  }

  /// A record is an entry, and then the chunk's place in the grid.
  void read_btree(Address header) {
    walk_btree(file_, header, [&](Fields record) {
      const StoredChunk chunk = chunk_in(Fields(record.take(record.rest().size() - 8 * rank_)));
      std::vector<std::uint64_t> place;
      while (place.size() < rank_) place.push_back(record.number(8));
      add(place, chunk);
    });
  }

  File& file_;
  const Dataspace& space_;
  std::size_t rank_;
  ChunkIndex index_;
  Shape counts_;
  Shape largest_counts_;
  std::vector<std::size_t> axis_order_;
  std::uint64_t chunk_bytes_ = 0;
  bool has_unfiltered_edges_ = false;
  /// Of a fixed or an extensible array.
  std::uint64_t entry_bytes_ = 0;
  std::uint64_t page_entries_ = 0;
  std::uint64_t block_content_at_ = 0;
};

}  // namespace

ChunkIndex read_chunk_index(File& file, std::uint8_t version, Fields layout, const Dataspace& space,
                            std::uint64_t element_bytes) {
  IndexReader reader(file, space);
  return version == 3 ? std::move(reader).read_version_3(layout, element_bytes)
                      : std::move(reader).read_version_4(layout, element_bytes);
}

}  // namespace tensorctl::hdf5
