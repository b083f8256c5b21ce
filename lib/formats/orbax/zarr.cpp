// Reads the two kinds of description into one, finds the chunks, and decodes each when it is read.
#include "formats/orbax/zarr.h"

#include <algorithm>
#include <charconv>

#include "codec/crc32c.h"
#include "containers/json_tree/json_tree.h"
#include "containers/npy/numpy_array.h"
#include "containers/packed/unpacked.h"
#include "core/checked.h"
#include "core/storages.h"
#include "formats/kit/arrays/chunk_grid.h"
#include "formats/kit/arrays/named_dtypes.h"
#include "formats/kit/tree_field.h"
#include "storage/views.h"

namespace tensorctl::orbax {
namespace {

/// How the bytes of a chunk become its elements.
struct Codecs {
  std::optional<Packing> packing{};
  bool is_big_endian = false;
  /// Under "sharding_indexed" a chunk is a grid of inner chunks, and an index of where those lie.
  std::optional<Shape> inner_shape{};
  bool has_index_first = false;
  bool has_index_crc = false;
};

struct ZarrArray {
  DType dtype = DType::u8;
  Shape shape{};
  Shape chunk_shape{};
  Codecs codecs{};
  /// A chunk's key is this, and then its coordinates.
  std::string key_start{};
  char separator = '.';
  /// Without one, every chunk is stored.
  bool has_fill_value = false;
  bool is_filled_with_zeros = false;
};

[[noreturn]] void fail_unread(std::string_view what, std::string_view name) {
  fail(ErrorCode::unsupported, "its zarr {} {} is not read", what, quote(name));
}

Packing packing_named(std::string_view name) {
  if (name != "zstd" && name != "zlib" && name != "gzip") fail_unread("codec", name);
  return name == "zstd" ? Packing::zstd : Packing::zlib;
}

bool is_zero(const Value& fill) {
  if (const std::vector<Value>* parts = fill.find_items()) return std::all_of(parts->begin(), parts->end(), is_zero);
  return fill == Value(0) || fill == Value(0.0) || fill == Value(false);
}

void read_fill_value(const TreeField& fill, ZarrArray& array) {
  array.has_fill_value = fill.is_set();
  array.is_filled_with_zeros = fill.is_set() && is_zero(fill.as_value());
}

void read_version_2(const TreeField& description, const Limits& limits, ZarrArray& array) {
  if (description["dtype"].get_if<List>() != nullptr) fail_unread("dtype", "of several fields");
  const std::string& descr = description["dtype"].as_text();
  const std::optional<NumpyType> type = find_numpy_type(descr);
  const std::optional<DType> dtype = type ? std::optional(type->dtype) : find_named_dtype(descr);
  if (!dtype || dtype == DType::string) fail_unread("dtype", descr);
  array.shape = description["shape"].as_shape(limits);
  array.dtype = *dtype;
  array.chunk_shape = description["chunks"].as_shape(limits);
  array.codecs.is_big_endian = type && type->is_big_endian;
  if (description["order"].as_text() != "C") fail_unread("order", description["order"].as_text());
  for (const Value& filter : description["filters"].as_items())
    fail_unread("filter", description.child(filter)["id"].text_or_empty());
  if (description["compressor"].is_set())
    array.codecs.packing = packing_named(description["compressor"]["id"].as_text());
  array.separator = description["dimension_separator"].text_or_empty() == "/" ? '/' : '.';
  read_fill_value(description["fill_value"], array);
}

void read_codecs(const TreeField& list, const Limits& limits, Codecs& codecs) {
  for (const Value& item : list.as_items()) {
    const std::string& name = list.child(item)["name"].as_text();
    const TreeField settings = list.child(item)["configuration"];
    if (name == "bytes") {
      codecs.is_big_endian = settings["endian"].text_or_empty() == "big";
    } else if (name == "sharding_indexed" && !codecs.inner_shape && list.as_items().size() == 1) {
      codecs.inner_shape = settings["chunk_shape"].as_shape(limits);
      codecs.has_index_first = settings["index_location"].text_or_empty() == "start";
      for (const Value& index_item : settings["index_codecs"].as_items()) {
        const TreeField codec = list.child(index_item);
        codecs.has_index_crc = codec["name"].as_text() == "crc32c";
        const bool is_plain =
            codec["name"].as_text() == "bytes" && codec["configuration"]["endian"].text_or_empty() != "big";
        if (!codecs.has_index_crc && !is_plain) fail_unread("index codec", codec["name"].as_text());
      }
      read_codecs(settings["codecs"], limits, codecs);
    } else if (std::exchange(codecs.packing, packing_named(name))) {
      fail_unread("second compression", name);
    }
  }
}

void read_version_3(const TreeField& description, const Limits& limits, ZarrArray& array) {
  const std::optional<DType> dtype = find_named_dtype(description["data_type"].text_or_empty());
  if (!dtype) fail_unread("dtype", key_text(description["data_type"].as_value()));
  array.shape = description["shape"].as_shape(limits);
  array.dtype = *dtype;
  const TreeField grid = description["chunk_grid"];
  if (grid["name"].as_text() != "regular") fail_unread("chunk grid", grid["name"].as_text());
  array.chunk_shape = grid["configuration"]["chunk_shape"].as_shape(limits);
  if (!description["storage_transformers"].as_items().empty()) fail_unread("setting", "storage_transformers");
  read_codecs(description["codecs"], limits, array.codecs);

  const TreeField encoding = description["chunk_key_encoding"];
  const std::string_view separator = encoding["configuration"]["separator"].text_or_empty();
  const bool is_as_in_version_2 = encoding["name"].text_or_empty() == "v2";
  array.separator = !separator.empty() ? separator.front() : is_as_in_version_2 ? '.' : '/';
  if (!is_as_in_version_2) array.key_start = array.shape.empty() ? "c" : text("c{}", array.separator);
  read_fill_value(description["fill_value"], array);
}

/// `key` is what follows the array's name. Nothing unless it is that of a chunk in the grid.
std::optional<std::uint64_t> find_chunk_number(std::string_view key, const ZarrArray& array, const Shape& counts) {
  if (counts.empty()) return key == (array.key_start.empty() ? "0" : "c") ? std::optional(0) : std::nullopt;
  if (!key.starts_with(array.key_start)) return std::nullopt;
  key.remove_prefix(array.key_start.size());
  std::uint64_t number = 0;
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    const std::string_view digits = key.substr(0, key.find(array.separator));
    std::uint64_t index = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), index);
    const bool is_last = axis + 1 == counts.size();
    if (digits != std::to_string(index) || index >= static_cast<std::uint64_t>(counts[axis]) ||
        is_last != (digits.size() == key.size())) {
      return std::nullopt;
    }
    number = number * static_cast<std::uint64_t>(counts[axis]) + index;
    key.remove_prefix(is_last ? 0 : digits.size() + 1);
  }
  return number;
}

/// Makes the storage of an array. It is copied into that, and so holds no references.
struct ChunkDecoder {
  Shape chunk_shape;
  std::uint64_t element_bytes;
  Codecs codecs;
  bool allows_absent_chunks;
  bool verifies;
  std::uint64_t max_index_bytes;

  [[nodiscard]] StoragePtr plain(const StoragePtr& stored, const Shape& shape, const std::string& file) const {
    if (!codecs.packing) return stored;
    return unpacked(stored, *codecs.packing, checked_mul(element_count(shape), element_bytes), file);
  }

  /// The index has an offset and a length for each inner chunk.
  [[nodiscard]] StoragePtr sharded(const StoragePtr& stored, const Shape& inner_shape, const std::string& file) const {
    constexpr std::uint64_t entry_bytes = 16;
    constexpr std::uint64_t crc_bytes = 4;
    const std::uint64_t table_bytes =
        checked_mul(element_count(chunks_per_axis(chunk_shape, inner_shape)), entry_bytes);
    const std::uint64_t index_bytes = table_bytes + (codecs.has_index_crc ? crc_bytes : 0);
    if (index_bytes > stored->size()) fail_cut_off("the index of a chunk", index_bytes, stored->size());
    check_limit(index_bytes, max_index_bytes, "the size of a chunk's index", "max_index_bytes");
    const std::string index =
        read_string(*stored, codecs.has_index_first ? 0 : stored->size() - index_bytes, index_bytes);
    if (codecs.has_index_crc && verifies &&
        tensorflow::crc32c(as_bytes(index).first(table_bytes)) !=
            load_unaligned<std::uint32_t>(&as_bytes(index)[table_bytes])) {
      fail(ErrorCode::corrupt, "CRC checksum mismatch in the index of a chunk (cut off, or damaged on disk?)");
    }
    auto inner = std::make_shared<std::vector<StoragePtr>>();
    for (ByteReader entries(as_bytes(index).first(table_bytes), "the index of a chunk"); entries.remaining() != 0;) {
      const auto offset = entries.read<std::uint64_t>();
      const auto length = entries.read<std::uint64_t>();
      const bool is_absent = offset == UINT64_MAX && length == UINT64_MAX;
      if (is_absent && !allows_absent_chunks) fail(ErrorCode::not_found, "a part of a chunk is missing");
      if (!is_absent && !fits_within(offset, length, stored->size()))
        fail(ErrorCode::corrupt, "the index of a chunk leads outside it");
      inner->push_back(is_absent ? nullptr : slice_storage(stored, offset, length));
    }
    return chunked_storage(
        {.shape = chunk_shape,
         .chunk_shape = inner_shape,
         .element_bytes = element_bytes,
         .is_compressed = codecs.packing.has_value(),
         .find_stored = [inner](std::uint64_t number) { return inner->at(number); },
         .decode = [decoder = *this, inner_shape, file](
                       std::uint64_t, const StoragePtr& bytes) { return decoder.plain(bytes, inner_shape, file); }});
  }

  [[nodiscard]] StoragePtr decode(const StoredValue& value) const {
    return in_file(*value.file, [&] {
      return codecs.inner_shape ? sharded(value.bytes, *codecs.inner_shape, *value.file)
                                : plain(value.bytes, chunk_shape, *value.file);
    });
  }
};

std::string chunk_coordinates(std::uint64_t number, const Shape& counts) {
  Shape coordinates(counts.size());
  for (std::size_t axis = counts.size(); axis-- > 0;) {
    coordinates[axis] = static_cast<std::int64_t>(number % static_cast<std::uint64_t>(counts[axis]));
    number /= static_cast<std::uint64_t>(counts[axis]);
  }
  return shape_text(coordinates);
}

StoragePtr elements_of(const ZarrSource& source, const std::string& prefix, const ZarrArray& array) {
  if (element_count(array.shape) == 0) return storage_of({});
  const Shape counts = chunks_per_axis(array.shape, array.chunk_shape);
  auto chunks = std::make_shared<std::map<std::uint64_t, StoredValue>>();
  for (auto entry = source.values.lower_bound(prefix); entry != source.values.end() && entry->first.starts_with(prefix);
       ++entry) {
    const auto number = find_chunk_number(std::string_view(entry->first).substr(prefix.size()), array, counts);
    if (!number) continue;
    entry->second.is_used = true;
    chunks->emplace(*number, entry->second);
  }
  for (const auto& [number, chunk] : *chunks) {
    if (chunk.is_lost) static_cast<void>(read_string(*chunk.bytes, 0, 1));
  }
  const bool allows_absent_chunks = !source.stores_every_chunk && array.is_filled_with_zeros;
  if (chunks->size() != element_count(counts) && !allows_absent_chunks) {
    if (!source.stores_every_chunk && array.has_fill_value)
      fail(ErrorCode::unsupported, "it has chunks that stand for a fill value other than zero");
    std::uint64_t first = 0;
    while (chunks->contains(first)) ++first;
    fail(ErrorCode::not_found, "its chunk {} is missing (incomplete copy?)", chunk_coordinates(first, counts));
  }
  const ChunkDecoder decoder{array.chunk_shape,     stored_element_bytes(array.dtype),
                             array.codecs,          allows_absent_chunks,
                             source.options.verify, source.options.limits.max_index_bytes};
  return chunked_storage(
      {.shape = array.shape,
       .chunk_shape = array.chunk_shape,
       .element_bytes = decoder.element_bytes,
       .is_compressed = array.codecs.packing.has_value(),
       .find_stored =
           [chunks](std::uint64_t number) {
             const auto found = chunks->find(number);
             return found != chunks->end() ? found->second.bytes : nullptr;
           },
       .decode = [chunks, decoder](std::uint64_t number,
                                   const StoragePtr&) { return decoder.decode(chunks->at(number)); }});
}

}  // namespace

Tensor read_zarr_array(const ZarrSource& source, const std::string& key, std::string tensor_name) {
  const std::string prefix = key + "/";
  ZarrArray array{.shape = {1}};
  try {
    auto found = source.values.find(prefix + "zarr.json");
    const bool is_version_3 = found != source.values.end();
    if (!is_version_3) found = source.values.find(prefix + ".zarray");
    if (found == source.values.end())
      fail(ErrorCode::not_found, "its zarr description is missing (a copy that skipped hidden files?)");
    found->second.is_used = true;
    const Value tree = read_json_tree(*found->second.bytes, source.options.limits);
    found->second.bytes->release_caches();
    (is_version_3 ? read_version_3 : read_version_2)(TreeField(tree, "the zarr description"), source.options.limits,
                                                     array);

    StoragePtr elements = elements_of(source, prefix, array);
    if (array.codecs.is_big_endian) elements = byte_swapped(elements, array.dtype);
    Tensor tensor = named_dtype_tensor(array.dtype, array.shape, elements);
    tensor.name = std::move(tensor_name);
    return tensor;
  } catch (const Error& error) {
    // Its chunks are accounted for by its row.
    for (auto entry = source.values.lower_bound(prefix);
         entry != source.values.end() && entry->first.starts_with(prefix); ++entry) {
      entry->second.is_used = true;
    }
    return source.blocked.block({.name = std::move(tensor_name), .dtype = array.dtype, .shape = array.shape}, error);
  }
}

}  // namespace tensorctl::orbax
