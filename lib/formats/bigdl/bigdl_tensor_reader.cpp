// Decodes tensor and storage messages, and matches them by id.
#include "formats/bigdl/bigdl_tensor_reader.h"

#include <algorithm>

#include "containers/protobuf/wire_builder.h"
#include "containers/protobuf/wire_values.h"
#include "core/checked.h"
#include "core/storages.h"
#include "io/read_hints.h"

namespace tensorctl::bigdl {
namespace {

const ElementType& element_type_in(WireFile& file, ByteRange tensor) {
  if (file.find_int64(tensor, big_dl_tensor::tensor_type) != 0) return quantized_type;
  const std::int64_t number = file.find_int64(tensor, big_dl_tensor::datatype);
  const ElementType* type = find_row(element_types, &ElementType::data_type, number);
  if (type == nullptr) fail(ErrorCode::unsupported, "its data type {} is not one that BigDL gives to tensors", number);
  return *type;
}

/// A string tensor of ours covers its whole storage, so a view is copied out.
StoragePtr viewed_strings(const Tensor& view, const std::vector<std::string>& all, WireFile& file) {
  std::vector<std::string> strings;
  for (std::uint64_t element = 0; element < view.element_count(); ++element) {
    std::uint64_t position = view.byte_offset;
    std::uint64_t rest = element;
    for (std::size_t axis = view.shape.size(); axis-- > 0; rest /= static_cast<std::uint64_t>(view.shape[axis])) {
      position += rest % static_cast<std::uint64_t>(view.shape[axis]) * static_cast<std::uint64_t>(view.strides[axis]);
    }
    if (position >= all.size())
      fail(ErrorCode::corrupt, "the view lies outside its storage of {}", count_text(all.size(), "string"));
    file.count_value();
    file.count_bytes(all[position].size());
    strings.push_back(all[position]);
  }
  return string_storage(strings);
}

}  // namespace

Value TensorReader::describe(ByteRange message, const std::string& name) {
  file_.count_value();
  const std::optional<WireField> storage = file_.find(message, big_dl_tensor::storage);
  if (!storage) return Blob{file_.copy(message)};
  const auto id = static_cast<std::int32_t>(file_.find_int64(message, big_dl_tensor::id));
  const auto [position, is_new] = positions_by_id_.try_emplace(id, descriptors_.size());
  if (is_new) {
    file_.count_bytes(name.size());
    Descriptor& added =
        descriptors_.emplace_back(in_tensor(name, [&] { return descriptor(message, storage->message()); }));
    added.id = id;
    added.tensor.name =
        repeats_.next_free(name, [&](const std::string& candidate) { return names_.contains(candidate); });
    if (added.tensor.name != name) added.tensor.original_name = name;
    names_.insert(added.tensor.name);
  } else if (descriptors_[position->second].storage_id !=
             static_cast<std::int32_t>(file_.find_int64(storage->message(), tensor_storage::id))) {
    fail(ErrorCode::corrupt, "the tensor id {} stands for two tensors, {} and {}", id,
         quote(descriptors_[position->second].tensor.name), quote(name));
  } else if (id == 0) {
    fail(ErrorCode::unsupported, "its tensors have no ids (saved by BigDL before version 0.3?)");
  }
  return TensorRef{descriptors_[position->second].tensor.name};
}

TensorReader::Descriptor TensorReader::descriptor(ByteRange message, ByteRange storage) {
  Descriptor result{.type = &element_type_in(file_, message),
                    .storage_id = static_cast<std::int32_t>(file_.find_int64(storage, tensor_storage::id))};
  add_storage(storage, *result.type, false);
  Tensor& tensor = result.tensor;
  tensor.dtype = result.type->dtype;
  std::int64_t offset = 0;
  bool is_scalar = false;
  std::string view_fields;
  while (const auto field = file_.next(message)) {
    switch (field->number) {
      case big_dl_tensor::datatype:
      case big_dl_tensor::storage:
      case big_dl_tensor::id: continue;
      case big_dl_tensor::size: file_.append_int64s(*field, tensor.shape); break;
      case big_dl_tensor::stride: file_.append_int64s(*field, tensor.strides); break;
      case big_dl_tensor::offset: offset = field->int32(); break;
      case big_dl_tensor::is_scalar: is_scalar = field->int64() != 0; break;
      case big_dl_tensor::dimension:
      case big_dl_tensor::n_elements: break;
      default: result.kept += file_.verbatim(*field); continue;
    }
    view_fields += file_.verbatim(*field);
  }

  if (tensor.shape.empty() && (!is_scalar || result.storage_id == no_storage)) tensor.shape = {0};
  if (tensor.element_count() == 0 || result.type == &quantized_type) {
    tensor.strides.clear();
    result.kept += view_fields;
    return result;
  }
  if (offset < 1 || tensor.strides.size() != tensor.shape.size()) {
    fail(ErrorCode::corrupt, "the offset {} and the strides {} make no view of {}", offset, shape_text(tensor.strides),
         shape_text(tensor.shape));
  }
  tensor.byte_offset =
      static_cast<std::uint64_t>(offset - 1) * std::max<std::uint64_t>(info(tensor.dtype).block_bytes, 1);
  return result;
}

void TensorReader::add_global_storage(ByteRange message) {
  has_global_storage_ = true;
  const auto part_of = [&](ByteRange outer, std::uint32_t number) {
    const std::optional<WireField> field = file_.find(outer, number);
    return field ? field->message() : ByteRange();
  };
  for (ByteRange rest = part_of(message, attr_value::name_attr_list_value); const auto entry = file_.next(rest);) {
    if (entry->number != name_attr_list::attr) continue;
    file_.count_value();
    const ByteRange tensor = part_of(part_of(entry->message(), map_entry::value), attr_value::tensor_value);
    add_storage(part_of(tensor, big_dl_tensor::storage), element_type_in(file_, tensor), true);
  }
}

void TensorReader::add_storage(ByteRange message, const ElementType& type, bool must_have_values) {
  const std::optional<WireField> last_values = file_.find(message, type.field);
  if (!last_values && !must_have_values) return;
  const auto [entry, is_new] = storages_.try_emplace(
      static_cast<std::int32_t>(file_.find_int64(message, tensor_storage::id)), StoredValues{&type});
  if (!is_new) return;
  StoredValues& values = entry->second;
  if (type.dtype == DType::string) {
    values.strings = repeated_strings(file_, message, type.field);
  } else if (&type == &quantized_type) {
    const ByteRange bytes = last_values ? last_values->message() : ByteRange();
    values.numbers = slice_storage(file_.storage(), bytes.begin, bytes.size());
    while (const auto field = file_.next(message)) {
      if (field->number == tensor_storage::float_data || field->number == tensor_storage::int_data)
        values.kept += file_.verbatim(*field);
    }
  } else {
    const NumberField numbers{message, type.field, type.wire_type, info(type.dtype).block_bytes,
                              type.dtype == DType::boolean};
    values.numbers = decoded_numbers(file_, numbers, count_numbers(file_, numbers));
  }
}

void TensorReader::load_weight_file(Origin& origin) {
  try {
    storages_.merge(read_weight_file(find_weight_file(input_), input_.options, origin));
  } catch (Error& error) {
    if (is_network_error(error)) throw;
    // The model alone says enough to list the tensors.
    origin.notes.emplace_back(error.what());
    error.add_file(input_.label);
    for (const Descriptor& descriptor : descriptors_) {
      const Tensor& tensor = descriptor.tensor;
      const std::uint64_t end =
          tensor.dtype == DType::string ? checked_mul(tensor.element_count(), 8) : tensor.viewed_range().end;
      StoredValues& values = storages_.try_emplace(descriptor.storage_id, StoredValues{descriptor.type}).first->second;
      if (!values.numbers || values.numbers->size() < end) values.numbers = unreadable_storage(end, error);
    }
  }
}

void TensorReader::attach_storage(Descriptor& descriptor) {
  Tensor& tensor = descriptor.tensor;
  WireBuilder residue;
  residue.integer(tensor_residue::tensor_id, descriptor.id).integer(tensor_residue::storage_id, descriptor.storage_id);
  residue.integer(tensor_residue::data_type, descriptor.type->data_type)
      .bytes_unless_empty(tensor_residue::kept, descriptor.kept);
  if (tensor.element_count() != 0) {
    const auto found = storages_.find(descriptor.storage_id);
    if (found == storages_.end()) {
      fail(ErrorCode::corrupt, "its storage {} is missing from the {}", descriptor.storage_id,
           has_global_storage_ ? "model's global storage" : "weight file (that of another model?)");
    }
    const StoredValues& values = found->second;
    if (values.type->dtype != tensor.dtype) {
      fail(ErrorCode::corrupt, "it is {}, but its storage is {}", to_string(tensor.dtype),
           to_string(values.type->dtype));
    }
    tensor.storage = values.numbers ? values.numbers : viewed_strings(tensor, values.strings, file_);
    if (tensor.dtype == DType::string) tensor.byte_offset = 0;
    if (tensor.dtype == DType::string || tensor.is_contiguous()) tensor.strides.clear();
    if (descriptor.type == &quantized_type && tensor.byte_size() != tensor.storage->size()) {
      tensor.shape = {static_cast<std::int64_t>(tensor.storage->size())};
    }
    residue.bytes_unless_empty(tensor_residue::kept_storage, values.kept);
  }
  tensor.residue = {std::string(format_name), residue.bytes(tensor_residue::loaded_name, tensor.name).take()};
}

void TensorReader::add_tensors(Checkpoint& checkpoint) {
  const auto lacks_values = [&](const Descriptor& descriptor) {
    return descriptor.tensor.element_count() != 0 && !storages_.contains(descriptor.storage_id);
  };
  if (!has_global_storage_ && std::any_of(descriptors_.begin(), descriptors_.end(), lacks_values)) {
    load_weight_file(checkpoint.origin);
  }
  checkpoint.reserve(descriptors_.size());
  for (Descriptor& descriptor : descriptors_) {
    in_tensor(descriptor.tensor.name, [&] { attach_storage(descriptor); });
    checkpoint.add(std::move(descriptor.tensor), file_.limits());
  }

  // The descriptors of what is left are inside a custom attribute, or were cut off. The values must not be lost.
  for (const Descriptor& descriptor : descriptors_) storages_.erase(descriptor.storage_id);
  for (const auto& [id, values] : storages_) {
    const StoragePtr storage = values.numbers ? values.numbers : string_storage(values.strings);
    const std::uint64_t count =
        values.numbers ? storage->size() / info(values.type->dtype).block_bytes : values.strings.size();
    if (count == 0) continue;
    checkpoint.add_with_unique_name(
        make_tensor(text("storage {}", id), values.type->dtype, {static_cast<std::int64_t>(count)}, storage),
        file_.limits());
  }
}

}  // namespace tensorctl::bigdl
