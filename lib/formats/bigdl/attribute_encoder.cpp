// Turns values back into BigDL's attribute messages.
#include "containers/protobuf/wire_builder.h"
#include "core/checked.h"
#include "core/values/typed_values.h"
#include "formats/bigdl/attribute_values.h"

namespace tensorctl::bigdl {
namespace {

[[noreturn]] void fail_value(const Value& value, const std::string& attribute) {
  fail(ErrorCode::unsupported, "BigDL cannot hold {} in the attribute {}", printable(to_string(value), 40),
       quote(attribute));
}

/// A value without the Object that may be around it.
struct Unwrapped {
  Unwrapped(const Value& outer, std::string_view exact_type) : value(&outer) {
    const auto* object = outer.get_if<Object>();
    if (outer.exact_type != exact_type || object == nullptr || !object->state || object->arguments.size() != 1) return;
    value = object->state.get();
    fields = find_bytes(object->arguments.front());
  }

  const Value* value;
  /// Null where they are the usual ones.
  const std::string* fields = nullptr;
};

/// By its exact type, or by its content where a program has set it.
const KindInfo& kind_of(const Value& value, const std::string& attribute) {
  if (const KindInfo* stated = find_row(kinds, &KindInfo::name, value.exact_type)) return *stated;
  std::optional<Kind> kind;
  if (const auto* integer = value.get_if<std::int64_t>())
    kind = *integer == static_cast<std::int32_t>(*integer) ? Kind::i32 : Kind::i64;
  if (value.get_if<double>() != nullptr) kind = Kind::f64;
  if (value.get_if<bool>() != nullptr) kind = Kind::boolean;
  if (value.get_if<std::string>() != nullptr) kind = Kind::string;
  if (value.get_if<TensorRef>() != nullptr) kind = Kind::tensor;
  if (value.get_if<List>() != nullptr || value.exact_type == annotated_array) kind = Kind::array;
  if (!kind) fail_value(value, attribute);
  return *find_row(kinds, &KindInfo::kind, *kind);
}

std::string encode_array(const AttributeEncoder& encoder, const Value& wrapped, const std::string& attribute);

std::string encode_attributes(const AttributeEncoder& encoder, const Value& value, const std::string& attribute) {
  const std::vector<Value>* parts = value.find_items();
  if (parts == nullptr || parts->size() != 2 || find_bytes(parts->front()) == nullptr ||
      parts->back().get_if<Map>() == nullptr) {
    fail_value(value, attribute);
  }
  WireBuilder message;
  message.bytes_unless_empty(name_attr_list::name, *find_bytes(parts->front()));
  for (const auto& [key, child] : parts->back().get_if<Map>()->entries) {
    if (find_bytes(key) == nullptr) fail_value(key, attribute);
    message.bytes(name_attr_list::attr, encoder.encode_entry(*find_bytes(key), child));
  }
  return message.take();
}

/// The bytes of a message or a string, or those of a number without a tag.
std::string encode_item(const AttributeEncoder& encoder, const Value& value, const KindInfo& kind,
                        const std::string& attribute) {
  if (kind.kind == Kind::tensor) return encoder.tensor(value);
  if (kind.kind == Kind::module) return encoder.module(value);
  if (kind.kind == Kind::attributes) return encode_attributes(encoder, value, attribute);
  if (kind.kind == Kind::array) return encode_array(encoder, value, attribute);
  std::string bytes;
  const auto* real = value.get_if<double>();
  const auto* integer = value.get_if<std::int64_t>();
  if (kind.wire_type == WireType::bytes && find_bytes(value) != nullptr) {
    bytes = *find_bytes(value);
  } else if (kind.kind == Kind::f32 && real != nullptr) {
    append_little_endian(bytes, f32_of(*real));
  } else if (kind.kind == Kind::f64 && real != nullptr) {
    append_little_endian(bytes, *real);
  } else if (kind.kind == Kind::boolean && value.get_if<bool>() != nullptr) {
    append_varint(bytes, *value.get_if<bool>() ? 1 : 0);
  } else if (kind.wire_type == WireType::varint && integer != nullptr &&
             (kind.kind == Kind::i64 || *integer == static_cast<std::int32_t>(*integer))) {
    append_varint(bytes, static_cast<std::uint64_t>(*integer));
  } else {
    fail_value(value, attribute);
  }
  return bytes;
}

std::string encode_array(const AttributeEncoder& encoder, const Value& wrapped, const std::string& attribute) {
  const Unwrapped array(wrapped, annotated_array);
  const std::vector<Value>* items = array.value->find_items();
  if (items == nullptr) fail_value(wrapped, attribute);
  std::string_view stated = array.value->exact_type;
  if (stated.ends_with(array_suffix)) stated.remove_suffix(array_suffix.size());
  const KindInfo* kind = find_row(kinds, &KindInfo::name, stated);
  if (kind == nullptr) kind = items->empty() ? kinds.data() : &kind_of(items->front(), attribute);
  if (kind->array_field == 0 && !items->empty()) fail_value(wrapped, attribute);

  WireBuilder message(array.fields != nullptr ? *array.fields : "");
  if (array.fields == nullptr) {
    message.integer_unless_zero(array_value::size, std::ssize(*items))
        .integer_unless_zero(array_value::datatype, static_cast<std::int64_t>(kind->kind));
  }
  std::string packed;
  for (const Value& item : *items) {
    const std::string bytes = encode_item(encoder, item, *kind, attribute);
    if (kind->wire_type == WireType::bytes) {
      message.bytes(kind->array_field, bytes);
    } else {
      packed += bytes;
    }
  }
  return message.bytes_unless_empty(kind->array_field, packed).take();
}

}  // namespace

std::string AttributeEncoder::encode_entry(const std::string& name, const Value& value) const {
  const Unwrapped plain(value, annotated_value);
  const KindInfo& kind = kind_of(*plain.value, name);
  std::string message =
      plain.fields != nullptr
          ? *plain.fields
          : WireBuilder().integer_unless_zero(attr_value::data_type, static_cast<std::int64_t>(kind.kind)).take();
  if (!plain.value->is_null()) {
    const std::string bytes = encode_item(*this, *plain.value, kind, name);
    append_varint(message, kind.field << 3 | static_cast<std::uint32_t>(kind.wire_type));
    if (kind.wire_type == WireType::bytes) append_varint(message, bytes.size());
    message += bytes;
  }
  return WireBuilder().bytes(map_entry::key, name).bytes(map_entry::value, message).take();
}

}  // namespace tensorctl::bigdl
