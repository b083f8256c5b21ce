// Helpers for the messages and names that bundles and graphs share.
#include "formats/tensorflow/tensorflow_schema.h"

#include "core/format.h"

namespace tensorctl::tensorflow {

const DataType* find_data_type(std::int64_t number) {
  for (const DataType& type : data_types) {
    if (type.number == number || type.number + 100 == number) return &type;
  }
  return nullptr;
}

std::string data_type_name(std::int64_t number) {
  if (const DataType* type = find_data_type(number)) return std::string(to_string(type->dtype));
  if (number == resource_type) return "resource";
  return number == variant_type ? "variant" : text("type {}", number);
}

Shape read_shape(WireFile& file, ByteRange message) {
  Shape shape;
  while (const auto field = file.next(message)) {
    if (field->number != tensor_shape_proto::dim) continue;
    file.count_value();
    shape.push_back(file.find_int64(field->message(), dim::size));
  }
  return shape;
}

std::string data_file_name(const std::string& prefix, std::int64_t shard, std::int64_t shard_count) {
  return text("{}.data-{:05}-of-{:05}", prefix, shard, shard_count);
}

}  // namespace tensorctl::tensorflow
