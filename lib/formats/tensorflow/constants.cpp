// Decodes a TensorProto, whose last value may stand for all the rest.
#include "formats/tensorflow/constants.h"

#include "containers/protobuf/wire_values.h"
#include "core/checked.h"
#include "core/storages.h"
#include "formats/tensorflow/narrow_types.h"
#include "formats/tensorflow/tensorflow_schema.h"
#include "tensorctl/content.h"

namespace tensorctl::tensorflow {
namespace {

/// The lengths as varints, then the bytes.
std::vector<std::string> raw_strings(WireFile& file, ByteRange content, std::uint64_t count) {
  const std::string bytes = file.copy(content);
  std::string_view rest = bytes;
  std::vector<std::uint64_t> lengths;
  while (lengths.size() < count) {
    file.count_value();
    const std::optional<std::uint64_t> length = take_varint(rest);
    if (!length) fail(ErrorCode::corrupt, "the lengths of its strings are cut off");
    lengths.push_back(*length);
  }
  ByteReader reader(as_bytes(rest), "the string data");
  std::vector<std::string> strings;
  strings.reserve(lengths.size());
  for (const std::uint64_t length : lengths) strings.emplace_back(as_text(reader.take(length)));
  return strings;
}

std::vector<std::string> typed_strings(WireFile& file, ByteRange message, std::uint64_t count) {
  std::vector<std::string> strings = repeated_strings(file, message, tensor_proto::string_val);
  const std::string last = strings.empty() ? "" : strings.back();
  for (std::uint64_t index = strings.size(); index < count; ++index) {
    file.count_value();
    file.count_bytes(last.size());
  }
  strings.resize(count, last);
  return strings;
}

/// For the types whose elements are not one number each. The last element repeats, and none at all means zeros.
StoragePtr filled_up(const StoragePtr& given, const Tensor& tensor) {
  const std::uint64_t width = info(tensor.dtype).block_bytes;
  const std::uint64_t size = tensor.byte_size();
  const std::uint64_t given_size = std::min(given->size() / width * width, size);
  if (given_size == 0) return join_storages({}, size);
  const StoragePtr start = slice_storage(given, 0, given_size);
  if (given_size == size) return slice_storage(start, 0, size);
  const StoragePtr rest = content_of({.dtype = tensor.dtype,
                                      .shape = {static_cast<std::int64_t>((size - given_size) / width)},
                                      .storage = start,
                                      .byte_offset = given_size - width,
                                      .strides = {0}});
  return join_storages({{0, start, tensor.name}, {given_size, rest, tensor.name}}, size);
}

StoragePtr typed_values(WireFile& file, ByteRange message, const Tensor& tensor, const DataType& type) {
  if (type.wire_type == WireType::bytes) {
    const std::optional<WireField> field = file.find(message, type.typed_field);
    const ByteRange bytes = field ? field->message() : ByteRange();
    return filled_up(slice_storage(file.storage(), bytes.begin, bytes.size()), tensor);
  }
  const DTypeInfo& dtype = info(tensor.dtype);
  NumberField numbers{message, type.typed_field, type.wire_type, dtype.block_bytes, tensor.dtype == DType::boolean};
  if (dtype.kind != DTypeKind::complex)
    return decoded_numbers(file, numbers, tensor.element_count(), MissingNumbers::repeat_last);
  numbers.width /= 2;
  return filled_up(decoded_numbers(file, numbers, count_numbers(file, numbers)), tensor);
}

}  // namespace

std::optional<Tensor> read_constant(WireFile& file, ByteRange message) {
  std::int64_t type_number = 0;
  Tensor tensor;
  ByteRange content;
  for (ByteRange rest = message; const auto field = file.next(rest);) {
    if (field->number == tensor_proto::dtype) type_number = field->int64();
    if (field->number == tensor_proto::tensor_shape) tensor.shape = read_shape(file, field->message());
    if (field->number == tensor_proto::tensor_content) content = field->message();
  }
  const DataType* type = find_data_type(type_number);
  if (type == nullptr) return std::nullopt;
  tensor.dtype = type->dtype;
  const std::uint64_t count = tensor.element_count();
  if (count == 0) return tensor;

  tensor.dtype = stored_dtype(type->dtype);
  if (tensor.dtype == DType::string) {
    tensor.storage =
        string_storage(content.size() != 0 ? raw_strings(file, content, count) : typed_strings(file, message, count));
  } else if (content.size() == 0) {
    tensor.storage = typed_values(file, message, tensor, *type);
  } else if (content.size() == tensor.byte_size()) {
    tensor.storage = slice_storage(file.storage(), content.begin, content.size());
  } else {
    fail(ErrorCode::corrupt, "{} {} needs {} bytes, but its content has {}", to_string(type->dtype),
         shape_text(tensor.shape), tensor.byte_size(), content.size());
  }
  tensor.dtype = type->dtype;
  tensor.storage = packed(std::move(tensor.storage), tensor.dtype);
  return tensor;
}

}  // namespace tensorctl::tensorflow
