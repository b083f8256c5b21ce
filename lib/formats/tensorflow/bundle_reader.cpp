// Decodes the entries of an index, and joins partitioned variables.
#include "formats/tensorflow/bundle_reader.h"

#include <algorithm>

#include "codec/crc32c.h"
#include "containers/protobuf/wire_builder.h"
#include "core/checked.h"
#include "core/storages.h"
#include "core/values/typed_values.h"
#include "formats/kit/side_files.h"
#include "formats/tensorflow/bundle_strings.h"
#include "formats/tensorflow/narrow_types.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/tensorflow_schema.h"
#include "io/read_hints.h"
#include "storage/checked_record.h"
#include "storage/views.h"

namespace tensorctl::tensorflow {
namespace {

constexpr std::int64_t whole_dimension = -1;
// Opaque entries are held in memory.
constexpr std::uint64_t most_opaque_bytes = 64 << 20;

struct Slice {
  Shape start;
  Shape length;
};

struct Entry {
  std::int64_t type = 0;
  Shape shape;
  std::int64_t shard = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint32_t crc = unmasked(0);
  std::vector<Slice> slices;
  /// The fields that do not say where the bytes are.
  std::string description;
};

Slice read_slice(WireFile& file, ByteRange message) {
  Slice slice;
  while (const auto field = file.next(message)) {
    if (field->number != tensor_slice_proto::extent) continue;
    const std::optional<WireField> length = file.find(field->message(), extent::length);
    slice.start.push_back(file.find_int64(field->message(), extent::start));
    slice.length.push_back(length ? length->int64() : whole_dimension);
  }
  return slice;
}

Entry read_entry(std::string_view message) {
  WireFile file(message);
  Entry entry;
  for (ByteRange rest = file.whole(); const auto field = file.next(rest);) {
    switch (field->number) {
      case bundle_entry_proto::shard_id: entry.shard = field->int64(); continue;
      case bundle_entry_proto::offset: entry.offset = static_cast<std::uint64_t>(field->int64()); continue;
      case bundle_entry_proto::size: entry.size = static_cast<std::uint64_t>(field->int64()); continue;
      case bundle_entry_proto::slices: entry.slices.push_back(read_slice(file, field->message())); continue;
      case bundle_entry_proto::dtype: entry.type = field->int64(); break;
      case bundle_entry_proto::shape: entry.shape = read_shape(file, field->message()); break;
      case bundle_entry_proto::crc32c: entry.crc = unmasked(static_cast<std::uint32_t>(field->bits)); break;
      default: break;
    }
    entry.description += file.verbatim(*field);
  }
  return entry;
}

/// The least number of bytes that gives the value 7 bits in each, with that many leading bits inverted.
void append_ordered_signed(std::string& key, std::int64_t value) {
  const auto magnitude = static_cast<std::uint64_t>(value < 0 ? ~value : value);
  const auto width = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  for (int index = 0; index < width; ++index) {
    const int inverted_bits = std::clamp(width - 8 * index, 0, 8);
    key += static_cast<char>((value >> std::min(8 * (width - 1 - index), 63)) ^ (0xff00 >> inverted_bits));
  }
}

/// In TensorFlow's OrderedCode: a zero, the escaped name, the rank, and the start and length on each axis.
std::string slice_key(const std::string& name, const Slice& slice) {
  std::string key(1, '\0');
  for (const char character : name) {
    key += character;
    if (character == '\0' || character == '\xff') key += static_cast<char>(~character);
  }
  key += {'\0', '\1'};
  key += slice.start.empty() ? std::string(1, '\0') : std::string{'\1', static_cast<char>(slice.start.size())};
  for (std::size_t axis = 0; axis < slice.start.size(); ++axis) {
    append_ordered_signed(key, slice.start[axis]);
    append_ordered_signed(key, slice.length[axis]);
  }
  return key;
}

class BundleReader {
 public:
  BundleReader(const Input& index, Checkpoint& checkpoint)
      : index_(index),
        checkpoint_(checkpoint),
        table_(read_table(*index.file, index.options.limits)),
        prefix_(index.place.key().string()),
        data_files_("data file", index, true) {
    if (prefix_.ends_with(index_extension)) prefix_.resize(prefix_.size() - index_extension.size());
  }

  void read() {
    read_header();
    checkpoint_.reserve(table_.size());
    for (const auto& row : table_) {
      const std::string& name = row.first;
      // The empty key is the header, and those that start with a zero are slices.
      if (!name.empty() && name.front() != '\0') in_tensor(name, [&] { add(name, read_entry(row.second)); });
    }
    if (!opaque_.entries.empty()) checkpoint_.metadata = std::move(opaque_);
    checkpoint_.origin.files.push_back(index_.source_file(true));
    find_unused_data_files();
    data_files_.describe(checkpoint_.origin);
  }

 private:
  void read_header() {
    const auto header = table_.find("");
    if (header == table_.end())
      fail(ErrorCode::unsupported, "this is a LevelDB table, but not the index of a TensorFlow checkpoint");
    WireFile file(header->second);
    const std::optional<WireField> shards = file.find(file.whole(), bundle_header_proto::num_shards);
    if (shards && shards->type == WireType::bytes) {
      fail(ErrorCode::unsupported,
           "this is a TensorFlow V1 checkpoint, from before version 0.12, an unsupported format");
    }
    shard_count_ = shards ? shards->int64() : 0;
    is_big_endian_ = file.find_int64(file.whole(), bundle_header_proto::endianness) != 0;
    const std::optional<WireField> version = file.find(file.whole(), bundle_header_proto::version);
    if (const std::int64_t needed = version ? file.find_int64(version->message(), version_def::min_consumer) : 0;
        needed > bundle_version) {
      fail(ErrorCode::unsupported, "it needs a reader of bundle version {}, newer than the {} of this build", needed,
           bundle_version);
    }
  }

  void add(const std::string& name, const Entry& entry) {
    const DataType* type = find_data_type(entry.type);
    if (type == nullptr) return add_opaque(name, entry);
    Tensor tensor{.name = name, .dtype = stored_dtype(type->dtype), .shape = entry.shape};
    check_limit(entry.shape.size(), index_.options.limits.max_rank, "the rank", "max_rank");
    tensor.storage = entry.slices.empty() ? values(entry, tensor.dtype) : joined_slices(tensor, entry);
    tensor.dtype = type->dtype;
    tensor.storage = packed(std::move(tensor.storage), tensor.dtype);
    checkpoint_.add(std::move(tensor), index_.options.limits);
  }

  [[nodiscard]] Location data_path(const Entry& entry) const {
    if (entry.shard < 0 || entry.shard >= shard_count_) {
      fail(ErrorCode::corrupt, "it lies in shard {}, but there are only {}", entry.shard, shard_count_);
    }
    return index_.place.at(data_file_name(prefix_, entry.shard, shard_count_));
  }

  void claim(const Entry& entry) {
    if (entry.size != 0)
      data_files_.claim(index_.place.at(data_file_name(prefix_, entry.shard, shard_count_)), entry.offset, entry.size);
  }

  /// A data file that no entry lies in is empty, unless the index is not the one that was written with it.
  void find_unused_data_files() {
    for (std::int64_t shard = 0; shard < shard_count_; ++shard) {
      const Location file = index_.place.at(data_file_name(prefix_, shard, shard_count_));
      const FileStatus status = file.stat();
      if (status.kind != FileKind::file) return;
      if (status.byte_size != 0) data_files_.claim(file, 0, 0);
    }
  }

  StoragePtr values(const Entry& entry, DType dtype) {
    const std::uint64_t count = element_count(entry.shape);
    if (count == 0) {
      // Even no strings have the CRC of their lengths.
      claim(entry);
      return nullptr;
    }
    const Location file = data_path(entry);
    const std::string path = file.label();
    StoragePtr stored = data_files_.range(file, entry.offset, entry.size);
    if (dtype == DType::string) {
      // TensorFlow takes the CRC of the lengths in the writer's byte order.
      const bool checks = index_.options.verify && !is_big_endian_;
      return decoded_strings({stored, count, checks ? std::optional(entry.crc) : std::nullopt, path},
                             index_.options.limits);
    }
    if (entry.size != byte_size(dtype, entry.shape)) {
      fail(ErrorCode::corrupt, "{} {} needs {} bytes, but its entry has {}", to_string(dtype), shape_text(entry.shape),
           byte_size(dtype, entry.shape), entry.size);
    }
    static constexpr CrcAlgorithm algorithm{crc32c, combine_crc32c};
    if (index_.options.verify) stored = checked_record(stored, algorithm, entry.crc, path, "its data");
    return is_big_endian_ ? byte_swapped(stored, dtype) : stored;
  }

  StoragePtr joined_slices(const Tensor& whole, const Entry& entry) {
    std::vector<Box> boxes;
    for (const Slice& slice : entry.slices) {
      const auto found =
          slice.start.size() == whole.shape.size() ? table_.find(slice_key(whole.name, slice)) : table_.end();
      if (found == table_.end()) fail(ErrorCode::corrupt, "the index lacks its slice at {}", shape_text(slice.start));
      const Entry part = read_entry(found->second);
      if (part.type != entry.type)
        fail(ErrorCode::corrupt, "its slice at {} has another dtype", shape_text(slice.start));
      boxes.push_back({values(part, whole.dtype), slice.start, part.shape});
    }
    return whole.dtype == DType::string ? joined_strings(whole, std::move(boxes))
                                        : assembled(whole.dtype, whole.shape, std::move(boxes));
  }

  /// Strings have no fixed size, so their slices can only be put end to end, which is right for whole rows.
  static StoragePtr joined_strings(const Tensor& whole, std::vector<Box> boxes) {
    std::sort(boxes.begin(), boxes.end(), [](const Box& left, const Box& right) { return left.start < right.start; });
    std::vector<StoragePart> parts;
    std::uint64_t size = 0;
    Shape next(whole.shape.size());
    for (Box& box : boxes) {
      if (!box.content) continue;
      if (whole.shape.empty() || box.start != next || box.shape.size() != whole.shape.size() ||
          !std::equal(box.shape.begin() + 1, box.shape.end(), whole.shape.begin() + 1) ||
          box.shape[0] > whole.shape[0] - next[0]) {
        fail(ErrorCode::unsupported, "a string tensor can only be read from slices of whole rows");
      }
      next[0] += box.shape[0];
      parts.push_back({std::exchange(size, checked_add(size, box.content->size())), box.content, whole.name});
    }
    if (whole.element_count() != 0 && (next.empty() || next[0] != whole.shape[0])) {
      fail(ErrorCode::corrupt, "there is a gap after its last slice (an incomplete save?)");
    }
    return join_storages(std::move(parts), size);
  }

  void add_opaque(const std::string& name, const Entry& entry) {
    const std::string what =
        text("{} is a {} entry, not a tensor that we can read, ", quote(name), data_type_name(entry.type));
    const auto report = [&](const std::string& fate) {
      checkpoint_.origin.unread.push_back(index_.unread(what + fate, entry.size));
    };
    claim(entry);
    if (!entry.slices.empty() || entry.size > most_opaque_bytes - opaque_bytes_) return report("and is left out");
    try {
      const std::string data =
          read_string(*data_files_.range(data_path(entry), entry.offset, entry.size), 0, entry.size);
      opaque_bytes_ += entry.size;
      WireBuilder message;
      message.bytes(opaque_description_field, entry.description).bytes(opaque_data_field, data);
      opaque_.entries.push_back({text_or_blob(name), typed(Blob{message.take()}, opaque_entry_type)});
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
      return report("and is left out: " + error.detail());
    }
    // Any other type is one of numbers, and no verdict on the tensors would cover them.
    if (entry.type != resource_type && entry.type != variant_type)
      return report("and is only kept as bytes in the metadata");
    checkpoint_.origin.notes.push_back(what + "and is kept as bytes in the metadata");
  }

  const Input& index_;
  Checkpoint& checkpoint_;
  Table table_;
  std::string prefix_;
  SideFiles data_files_;
  std::int64_t shard_count_ = 0;
  bool is_big_endian_ = false;
  Map opaque_;
  std::uint64_t opaque_bytes_ = 0;
};

}  // namespace

void read_bundle(const Input& index, Checkpoint& checkpoint) {
  in_file(index.label, [&] { BundleReader(index, checkpoint).read(); });
}

}  // namespace tensorctl::tensorflow
