// Streams the data file, and then writes its index.
#include "formats/tensorflow/tensorflow_writer.h"

#include <algorithm>

#include "codec/crc32c.h"
#include "containers/protobuf/wire_builder.h"
#include "core/checked.h"
#include "core/values/typed_values.h"
#include "formats/kit/file_names.h"
#include "formats/kit/flat_output.h"
#include "formats/tensorflow/bundle_strings.h"
#include "formats/tensorflow/entry_files.h"
#include "formats/tensorflow/narrow_types.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/tensorflow_schema.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"

namespace tensorctl::tensorflow {
namespace {

std::int64_t type_number(const Tensor& tensor) {
  for (const DataType& type : data_types) {
    if (type.dtype == tensor.dtype) return type.number;
  }
  fail_dtype(tensor, "TensorFlow");
}

std::uint64_t stored_size(const Tensor& tensor) { return byte_size(stored_dtype(tensor.dtype), tensor.shape); }

bool is_key(const std::string& name) { return !name.empty() && name.front() != '\0'; }

bool is_opaque_entry(const MapEntry& entry, const Checkpoint& checkpoint) {
  const std::string* name = find_bytes(entry.key);
  return entry.value.exact_type == opaque_entry_type && entry.value.get_if<Blob>() != nullptr && name != nullptr &&
         is_key(*name) && checkpoint.find(*name) == nullptr;
}

std::vector<Loss> check(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    type_number(tensor);
    if (!is_key(tensor.name)) {
      in_tensor(tensor.name, [] { fail(ErrorCode::unsupported, Remedy::rename, "TensorFlow cannot hold this name"); });
    }
  }
  std::vector<Loss> losses;
  check_flat_tensors(checkpoint, "TensorFlow", losses);
  Value settings = without_tensors(checkpoint.metadata);
  if (auto* map = std::get_if<Map>(&settings.data)) {
    std::erase_if(map->entries, [&](const MapEntry& entry) { return is_opaque_entry(entry, checkpoint); });
  }
  if (!settings.is_null() && settings != Value(Map{})) {
    losses.push_back({LossKind::metadata,
                      "a TensorFlow checkpoint has no metadata; dropped: " + printable(to_string(settings), 80)});
  }
  return losses;
}

/// Writes the data file, and gathers the index.
class BundleWriter {
 public:
  explicit BundleWriter(Sink& data) : data_(data) {
    WireBuilder header;
    header.integer(bundle_header_proto::num_shards, 1);
    table_[""] =
        header.bytes(bundle_header_proto::version, WireBuilder().integer(version_def::producer, bundle_version).take())
            .take();
  }

  void add_numbers(const std::vector<const Tensor*>& tensors, unsigned threads) {
    std::vector<ScanItem> items;
    std::uint64_t total = 0;
    for (const Tensor* tensor : tensors) {
      items.push_back({tensor->name, {unpacked(content_of(*tensor), tensor->dtype, tensor->element_count())}});
      total = checked_add(total, stored_size(*tensor));
    }
    data_.reserve(total);
    std::uint32_t crc = 0;
    scan(
        items, {.threads = threads}, [](const Piece& piece) { return crc32c(piece.first); },
        [&](const Piece& piece, std::uint32_t crc_of_piece) {
          data_.write(piece.first);
          crc = piece.index == 0 ? crc_of_piece : combine_crc32c(crc, crc_of_piece, piece.first.size());
          const Tensor& tensor = *tensors[piece.item];
          if (piece.is_last) add_entry(tensor.name, description(tensor, crc), stored_size(tensor));
        });
  }

  void add_strings(const Tensor& tensor) {
    const EncodedStrings encoded = in_tensor(tensor.name, [&] { return encode_strings(read_strings(tensor)); });
    data_.write(as_bytes(encoded.bytes));
    add_entry(tensor.name, description(tensor, encoded.crc), encoded.bytes.size());
  }

  void add_opaque(const std::string& name, const Blob& carried) {
    WireFile file(carried.bytes);
    const std::string data = file.find_string(file.whole(), opaque_data_field);
    data_.write(as_bytes(data));
    add_entry(name, file.find_string(file.whole(), opaque_description_field), data.size());
  }

  [[nodiscard]] std::string index() const { return encode_table(table_); }

 private:
  static std::string description(const Tensor& tensor, std::uint32_t crc) {
    WireBuilder shape;
    for (const std::int64_t size : tensor.shape)
      shape.bytes(tensor_shape_proto::dim, WireBuilder().integer_unless_zero(dim::size, size).take());
    WireBuilder fields;
    fields.integer(bundle_entry_proto::dtype, type_number(tensor)).message(bundle_entry_proto::shape, std::move(shape));
    return fields.fixed32(bundle_entry_proto::crc32c, masked(crc)).take();
  }

  /// For the bytes that were written last.
  void add_entry(const std::string& name, const std::string& description, std::uint64_t byte_size) {
    WireBuilder entry(description);
    entry.integer_unless_zero(bundle_entry_proto::offset, static_cast<std::int64_t>(offset_));
    table_[name] = entry.integer_unless_zero(bundle_entry_proto::size, static_cast<std::int64_t>(byte_size)).take();
    offset_ += byte_size;
  }

  Sink& data_;
  Table table_;
  std::uint64_t offset_ = 0;
};

/// The checkpoint that is replaced may have had another number of data files.
void remove_old_data_files(const Key& prefix, Transaction& transaction) {
  if (!transaction.at(Key(prefix).concat(index_extension)).exists()) return;
  const Key folder = prefix.parent_path();
  for (const std::string& name : transaction.at(folder).list()) {
    if (find_bundle_prefix(name) == prefix.filename().string()) transaction.remove_on_commit(folder / name);
  }
}

SaveReport write(const Checkpoint& checkpoint, const Output& output) {
  require_named_output(output, "a TensorFlow checkpoint is an index and a data file");
  std::filesystem::path prefix = output.path;
  if (prefix.extension() == index_extension) prefix.replace_extension();
  if (output.options.overwrite) remove_old_data_files(prefix, output.transaction);
  if (output.is_model_folder) {
    // This is how TensorFlow finds the checkpoint in a folder. The name is a conventional one, and needs no escapes.
    const std::string state = text("model_checkpoint_path: \"{}\"\n", prefix.filename().string());
    output.transaction.create(prefix.parent_path() / state_file_name).write(as_bytes(state));
  }

  BundleWriter bundle(output.transaction.create(data_file_name(prefix.string(), 0, 1)));
  std::vector<const Tensor*> numbers;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.dtype != DType::string) numbers.push_back(&tensor);
  }
  bundle.add_numbers(numbers, output.options.threads);
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.dtype == DType::string) bundle.add_strings(tensor);
  }
  if (const auto* map = checkpoint.metadata.get_if<Map>()) {
    for (const MapEntry& entry : map->entries) {
      if (is_opaque_entry(entry, checkpoint)) bundle.add_opaque(*find_bytes(entry.key), *entry.value.get_if<Blob>());
    }
  }
  output.transaction.create(prefix.string().append(index_extension)).write(as_bytes(bundle.index()));
  return {};
}

constexpr std::array<std::string_view, 1> extensions = {index_extension};

}  // namespace

const OutputFormat output_format{.name = format_name, .extensions = extensions, .check = check, .write = write};

}  // namespace tensorctl::tensorflow
