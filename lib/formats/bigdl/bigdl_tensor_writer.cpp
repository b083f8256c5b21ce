// Encodes tensor and storage messages.
#include "formats/bigdl/bigdl_tensor_writer.h"

#include <algorithm>

#include "core/checked.h"
#include "formats/kit/flat_output.h"
#include "numeric/numbers.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"

namespace tensorctl::bigdl {
namespace {

std::string_view residue_of(const Tensor& tensor) {
  return tensor.residue.format == format_name ? std::string_view(tensor.residue.bytes) : std::string_view();
}

std::int64_t as_count(std::uint64_t number) {
  if (number > INT32_MAX) fail(ErrorCode::unsupported, "BigDL counts in 32 bits, and cannot hold {} elements", number);
  return static_cast<std::int64_t>(number);
}

std::string packed_counts(const Shape& counts) {
  std::string packed;
  for (const std::int64_t count : counts)
    append_varint(packed, static_cast<std::uint64_t>(as_count(static_cast<std::uint64_t>(count))));
  return packed;
}

/// True if BigDL can describe the tensor as a view of its storage as it is.
bool is_plain_view(const Tensor& tensor) {
  return !tensor.sparse && !tensor.negate && tensor.dtype != DType::string && tensor.dtype != DType::qint8 &&
         tensor.byte_offset % info(tensor.dtype).block_bytes == 0 &&
         std::all_of(tensor.strides.begin(), tensor.strides.end(), [](std::int64_t stride) { return stride >= 0; });
}

/// Their length must be known before they are written, so they are held in memory.
std::string packed_varints(const StoredValues& values) {
  const DTypeInfo& type = info(values.type->dtype);
  const ScanItem item{values.tensor_name, {values.numbers}};
  std::string packed;
  scan({&item, 1}, {.threads = 1}, [&](const Piece& piece) {
    for (std::size_t index = 0; index < piece.first.size() / type.block_bytes; ++index) {
      append_varint(packed, static_cast<std::uint64_t>(integer_at(type, piece.first.data(), index)));
    }
  });
  return packed;
}

WireBuilder storage_message(std::int32_t id, const StoredValues& values) {
  const ElementType& type = *values.type;
  WireBuilder message(values.kept);
  message.integer_unless_zero(tensor_storage::datatype, type.data_type);
  for (const std::string& string : values.strings) message.bytes(type.field, string);
  if (type.wire_type == WireType::varint) {
    message.bytes(type.field, packed_varints(values));
  } else if (values.numbers) {
    message.storage(type.field, values.numbers, values.tensor_name);
  }
  message.integer(tensor_storage::id, id);
  return message;
}

/// An entry of a map of attributes, whose AttrValue has only this one field.
WireBuilder entry_with(std::string_view key, std::uint32_t field, WireBuilder content) {
  WireBuilder value;
  value.message(field, std::move(content));
  WireBuilder entry;
  entry.bytes(map_entry::key, key).message(map_entry::value, std::move(value));
  return entry;
}

}  // namespace

bool was_renamed(const Tensor& tensor) {
  WireFile residue(residue_of(tensor));
  const std::optional<WireField> name = residue.find(residue.whole(), tensor_residue::loaded_name);
  return name && residue.string(*name) != tensor.name;
}

const ElementType& element_type_of(const Tensor& tensor) {
  WireFile residue(residue_of(tensor));
  if (tensor.dtype == quantized_type.dtype && residue.find(residue.whole(), tensor_residue::kept))
    return quantized_type;
  // Text and bytes are both strings to us.
  const ElementType* type =
      find_row(element_types, &ElementType::data_type, residue.find_int64(residue.whole(), tensor_residue::data_type));
  if (type == nullptr || type->dtype != tensor.dtype) type = find_row(element_types, &ElementType::dtype, tensor.dtype);
  if (type == nullptr) fail_dtype(tensor, "BigDL");
  return *type;
}

TensorWriter::TensorWriter(const Checkpoint& checkpoint, std::unordered_set<std::int32_t> module_ids)
    : checkpoint_(checkpoint), taken_ids_(std::move(module_ids)) {
  taken_ids_.insert({0, no_storage});
  for (const Tensor& tensor : checkpoint.tensors()) {
    described_[tensor.name] = in_tensor(tensor.name, [&] { return describe(tensor); });
  }
}

std::int32_t TensorWriter::claim(std::int64_t wanted) {
  auto id = static_cast<std::int32_t>(wanted);
  while (!taken_ids_.insert(id).second) id = next_id_++;
  return id;
}

TensorWriter::Described TensorWriter::describe(const Tensor& tensor) {
  const ElementType& type = element_type_of(tensor);
  WireFile residue(residue_of(tensor));
  Described result{.id = claim(residue.find_int64(residue.whole(), tensor_residue::tensor_id)),
                   .data_type = type.data_type};
  WireBuilder fields(residue.find_string(residue.whole(), tensor_residue::kept));
  fields.integer_unless_zero(big_dl_tensor::datatype, type.data_type);

  if (tensor.element_count() != 0) {
    const bool is_view = is_plain_view(tensor);
    const StoragePtr storage = is_view ? tensor.storage : content_of(tensor);
    const std::uint64_t width = info(tensor.dtype).block_bytes;
    const auto known = storage_ids_.find({storage.get(), tensor.dtype});
    if (is_view && known != storage_ids_.end()) {
      result.storage_id = known->second;
    } else {
      result.storage_id = claim(residue.find_int64(residue.whole(), tensor_residue::storage_id));
      if (is_view) storage_ids_[{storage.get(), tensor.dtype}] = result.storage_id;
      StoredValues& values = storages_[result.storage_id];
      values = {.type = &type,
                .kept = residue.find_string(residue.whole(), tensor_residue::kept_storage),
                .tensor_name = tensor.name};
      if (tensor.dtype == DType::string) {
        values.strings = read_strings(tensor);
      } else {
        values.numbers =
            slice_storage(storage, 0, static_cast<std::uint64_t>(as_count(storage->size() / width)) * width);
      }
    }
    if (&type != &quantized_type) {
      const Shape strides = is_view && !tensor.strides.empty() ? tensor.strides : row_major_strides(tensor.shape);
      fields.bytes_unless_empty(big_dl_tensor::size, packed_counts(tensor.shape));
      fields.bytes_unless_empty(big_dl_tensor::stride, packed_counts(strides));
      fields.integer(big_dl_tensor::offset, as_count(is_view ? tensor.byte_offset / width + 1 : 1));
      fields.integer_unless_zero(big_dl_tensor::dimension, std::ssize(tensor.shape));
      fields.integer(big_dl_tensor::n_elements, as_count(tensor.element_count()));
      fields.integer_unless_zero(big_dl_tensor::is_scalar, tensor.shape.empty() ? 1 : 0);
    }
  }
  result.fields = fields.integer(big_dl_tensor::id, result.id).take();
  return result;
}

std::string TensorWriter::descriptor(const std::string& name) {
  Described& described = described_.at(checkpoint_.at(name).name);
  described.is_used = true;
  WireBuilder storage;
  storage.integer_unless_zero(tensor_storage::datatype, described.data_type)
      .integer(tensor_storage::id, described.storage_id);
  return WireBuilder(described.fields).message(big_dl_tensor::storage, std::move(storage)).take();
}

std::vector<std::string> TensorWriter::unused_tensors() const {
  std::vector<std::string> unused;
  for (const Tensor& tensor : checkpoint_.tensors()) {
    if (!described_.at(tensor.name).is_used) unused.push_back(tensor.name);
  }
  return unused;
}

WireBuilder TensorWriter::global_storage() const {
  WireBuilder list;
  list.bytes(name_attr_list::name, global_storage_name);
  for (const auto& [id, values] : storages_) {
    // An entry is any one tensor on the storage, under that tensor's id, with the whole storage filled in.
    const Described& described = described_.at(values.tensor_name);
    WireBuilder tensor(described.fields);
    tensor.message(big_dl_tensor::storage, storage_message(id, values));
    list.message(name_attr_list::attr,
                 entry_with(std::to_string(described.id), attr_value::tensor_value, std::move(tensor)));
  }
  return entry_with(global_storage_name, attr_value::name_attr_list_value, std::move(list));
}

}  // namespace tensorctl::bigdl
