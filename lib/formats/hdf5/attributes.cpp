// An attribute's message has its name, its type, its shape and its values.
#include "formats/hdf5/attributes.h"

#include <algorithm>

#include "core/values/typed_values.h"
#include "formats/hdf5/datatype.h"
#include "formats/hdf5/links.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl::hdf5 {
namespace {

std::vector<Value> numbers_in(std::string_view bytes, const Datatype& type) {
  const DTypeInfo& number_type = info(type.dtype);
  const bool is_complex = number_type.kind == DTypeKind::complex;
  const DType part = !is_complex ? type.dtype : type.dtype == DType::c64 ? DType::f32 : DType::f64;
  const std::uint64_t width = info(part).block_bytes;
  const StoragePtr stored = borrow_storage(as_bytes(bytes));
  const Tensor parts = make_tensor({}, part, {static_cast<std::int64_t>(bytes.size() / width)},
                                   type.is_big_endian ? byte_swapped(stored, part) : stored);
  std::vector<Value> numbers;
  if (info(part).kind == DTypeKind::floating) {
    const std::vector<double> reals = read_values<double>(cast(parts, DType::f64));
    for (std::size_t index = 0; index < reals.size(); index += is_complex ? 2 : 1)
      numbers.push_back(is_complex ? Value(Tuple{{reals[index], reals[index + 1]}}) : Value(reals[index]));
    return numbers;
  }
  std::string little(bytes.size(), '\0');
  read_into(parts, std::as_writable_bytes(std::span(little)));
  const std::uint64_t unused_bits = 64 - 8 * width;
  for (Fields fields(little); !fields.rest().empty();) {
    const std::uint64_t bits = fields.number(width);
    numbers.push_back(number_type.kind == DTypeKind::boolean ? Value(bits != 0)
                      : number_type.kind == DTypeKind::unsigned_integer
                          ? Value(bits)
                          : Value(static_cast<std::int64_t>(bits << unused_bits) >> unused_bits));
  }
  return numbers;
}

Value nested(std::span<Value> elements, std::span<const std::int64_t> shape) {
  if (shape.empty()) return std::move(elements.front());
  List rows;
  for (const std::size_t row_size = element_count(shape.subspan(1)); !elements.empty();
       elements = elements.subspan(row_size))
    rows.items.push_back(nested(elements.first(row_size), shape.subspan(1)));
  return rows;
}

Value value_of(File& file, GlobalHeaps& heaps, const Datatype& type, const Dataspace& space, Fields data) {
  if (space.is_null) return {};
  const std::uint64_t count = element_count(space.shape);
  if (count == 0) return List{};
  const std::string_view bytes = data.take(checked_mul(count, type.element_bytes));
  file.charge(count * sizeof(Value) * std::max<std::size_t>(space.shape.size(), 1));
  if (type.kind == Datatype::Kind::opaque) return Blob{std::string(bytes)};
  std::vector<Value> elements;
  if (type.kind == Datatype::Kind::number) {
    elements = numbers_in(bytes, type);
  } else {
    for (std::string& each : read_string_elements(bytes, type, heaps))
      elements.push_back(text_or_blob(std::move(each)));
  }
  return nested(elements, space.shape);
}

}  // namespace

Map read_attributes(File& file, GlobalHeaps& heaps, const ObjectHeader& object, const std::string& path,
                    UnreadGroup& unread) {
  enum AttributeFlag : std::uint8_t { shared_type = 1, shared_space = 2 };
  std::map<std::string, Value> by_name;
  for (const std::string& message : read_attribute_messages(file, object)) {
    Fields fields(message);
    const std::uint8_t version = fields.byte();
    const std::uint8_t flags = fields.byte();
    const std::array<std::uint64_t, 3> sizes = {fields.number(2), fields.number(2), fields.number(2)};
    const auto take_part = [&](std::uint64_t size) {
      const std::string_view part = fields.take(size);
      fields.skip(version == 1 ? gap_to_multiple(size, 8) : 0);
      return std::string(part);
    };
    fields.skip(version == 3 ? 1 : 0);
    std::string name = take_part(sizes[0]);
    name.resize(std::min(name.size(), name.find('\0')));
    std::string type = take_part(sizes[1]);
    std::string space = take_part(sizes[2]);
    try {
      if (version != 1 && (flags & shared_type) != 0) type = read_shared_message(file, MessageType::datatype, type);
      if (version != 1 && (flags & shared_space) != 0) space = read_shared_message(file, MessageType::dataspace, space);
      by_name.emplace(name, value_of(file, heaps, read_datatype(type), read_dataspace(space, file.limits()), fields));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      file.charge(path.size());
      unread.add(text("{}/{}", path, name), fields.rest().size());
    }
  }
  Map attributes;
  for (auto& [name, value] : by_name) attributes.entries.push_back({text_or_blob(name), std::move(value)});
  return attributes;
}

}  // namespace tensorctl::hdf5
