// The values lie in the header, in one run, or in chunks. What was never written reads as the fill value.
#include "formats/hdf5/dataset.h"

#include <bit>

#include "core/storages.h"
#include "formats/hdf5/chunk_index.h"
#include "formats/hdf5/filters.h"
#include "formats/kit/arrays/chunk_grid.h"
#include "formats/kit/arrays/named_dtypes.h"
#include "storage/views.h"

namespace tensorctl::hdf5 {
namespace {

enum LayoutClass : std::uint8_t { compact_layout, contiguous_layout, chunked_layout, virtual_layout };

/// Empty for zeros.
std::string read_fill(const ObjectHeader& header, std::uint64_t element_bytes) {
  constexpr std::uint8_t has_value_flag = 32;
  const std::optional<std::string> message = header.find(MessageType::fill);
  const std::optional<std::string> old_message = message ? std::nullopt : header.find(MessageType::old_fill);
  if (!message && !old_message) return {};
  Fields fields(message ? *message : *old_message);
  if (message && (fields.byte() < 3 ? fields.skip(2).byte() == 0 : (fields.byte() & has_value_flag) == 0)) return {};
  std::string fill(fields.take(fields.number(4)));
  if (!fill.empty() && fill.size() != element_bytes) fail_damaged("fill value");
  return fill;
}

/// A fixed string of any other width than a number's is taken as one more axis, of bytes.
StoragePtr grid_storage(ChunkGrid grid) {
  constexpr std::uint64_t widest_number = 16;
  if (!std::has_single_bit(grid.element_bytes) || grid.element_bytes > widest_number) {
    if (grid.fill.find_first_not_of('\0') != std::string::npos)
      fail(ErrorCode::unsupported, "a fill value of strings is not read");
    for (Shape* shape : {&grid.shape, &grid.chunk_shape})
      shape->push_back(static_cast<std::int64_t>(grid.element_bytes));
    grid.element_bytes = 1;
  }
  return chunked_storage(std::move(grid));
}

StoragePtr read_chunked(File& file, const ObjectHeader& header, ChunkIndex found, ChunkGrid grid) {
  const auto index = std::make_shared<const ChunkIndex>(std::move(found));
  grid.chunk_shape = index->chunk_shape;
  grid.find_stored = [index, bytes = file.bytes()](std::uint64_t number) {
    const auto chunk = index->chunks.find(number);
    return chunk != index->chunks.end() ? slice_storage(bytes, chunk->second.address, chunk->second.byte_size)
                                        : nullptr;
  };
  if (const std::optional<std::string> filters = header.find(MessageType::filters)) {
    ChunkUnfilter unfilter{read_filters(*filters),
                           grid.element_bytes,
                           checked_mul(element_count(grid.chunk_shape), grid.element_bytes),
                           file.input().options.verify,
                           file.limits().max_index_bytes,
                           file.input().label};
    grid.is_compressed = true;
    grid.decode = [index, unfilter = std::move(unfilter)](std::uint64_t number, const StoragePtr& stored) {
      return unfilter.undo(stored, index->chunks.at(number).skipped_filters);
    };
  }
  return grid_storage(std::move(grid));
}

StoragePtr read_elements(File& file, const ObjectHeader& header, const Dataspace& space, std::uint64_t element_bytes) {
  if (header.has(MessageType::external_data))
    fail(ErrorCode::unsupported, "its values lie in external files, an HDF5 layout that is not read");
  const std::string message = header.at(MessageType::layout);
  Fields layout(message);
  const std::uint8_t version = layout.byte();
  if (version < 3 || version > 5) fail(ErrorCode::unsupported, "version {} of HDF5's layouts is not read", version);
  const std::uint8_t layout_class = layout.byte();
  if (layout_class == virtual_layout)
    fail(ErrorCode::unsupported, "it is a virtual dataset, an HDF5 layout that is not read");

  const std::uint64_t byte_size = checked_mul(element_count(space.shape), element_bytes);
  ChunkGrid grid{.shape = space.shape,
                 .chunk_shape = space.shape,
                 .element_bytes = element_bytes,
                 .fill = read_fill(header, element_bytes),
                 .find_stored = [](std::uint64_t /*number*/) { return StoragePtr(); }};
  if (layout_class == chunked_layout)
    return read_chunked(file, header, read_chunk_index(file, version, layout, space, element_bytes), std::move(grid));
  if (layout_class == compact_layout && layout.number(2) == byte_size)
    return storage_of(std::string(layout.take(byte_size)));
  if (layout_class != contiguous_layout) fail_damaged("layout");
  const Address address = layout.address();
  if (address == no_address) return grid_storage(std::move(grid));
  if (layout.number(8) != byte_size) fail_damaged("layout");
  return file.range(address, byte_size);
}

}  // namespace

void read_dataset(File& file, GlobalHeaps& heaps, const ObjectHeader& header, const Dataspace& space,
                  std::string_view stated_dtype, Tensor& tensor) {
  Datatype type = read_datatype(header.at(MessageType::datatype));
  if (type.kind == Datatype::Kind::opaque) {
    const std::optional<DType> stated = find_named_dtype(stated_dtype);
    if (!stated || !info(*stated).is_addressable() || info(*stated).block_bytes != type.element_bytes)
      fail(ErrorCode::unsupported, "its opaque HDF5 type does not say what its {} bytes are", type.element_bytes);
    type.dtype = *stated;
  }
  tensor.dtype = type.dtype;
  if (tensor.element_count() == 0) return;
  const StoragePtr elements = read_elements(file, header, space, type.element_bytes);
  if (type.dtype != DType::string) {
    tensor.storage = type.is_big_endian ? byte_swapped(elements, type.dtype) : elements;
    return;
  }
  file.charge(checked_add(elements->size(), checked_mul(tensor.element_count(), sizeof(std::string))));
  const std::vector<std::string> strings =
      read_string_elements(read_string(*elements, 0, elements->size()), type, heaps);
  elements->confirm_reads();
  tensor.storage = make_string_tensor({}, tensor.shape, strings).storage;
}

}  // namespace tensorctl::hdf5
