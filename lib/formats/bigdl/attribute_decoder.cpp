// Turns BigDL's attribute messages into values.
#include "containers/protobuf/wire_builder.h"
#include "core/format.h"
#include "core/values/typed_values.h"
#include "formats/bigdl/attribute_values.h"

namespace tensorctl::bigdl {
namespace {

Value annotated_unless_usual(Value value, std::string fields, const std::string& usual, std::string_view exact_type) {
  if (fields == usual) return value;
  return typed(
      Object{std::string(exact_type), {Blob{std::move(fields)}}, std::make_shared<const Value>(std::move(value))},
      exact_type);
}

const KindInfo* find_kind(std::int64_t data_type) {
  return data_type < 0 || data_type > UINT8_MAX ? nullptr
                                                : find_row(kinds, &KindInfo::kind, static_cast<Kind>(data_type));
}

Value decode_array(const AttributeDecoder& decoder, ByteRange message, const std::string& name, std::uint64_t depth);

/// Its name, and a map of its attributes.
Value decode_attributes(const AttributeDecoder& decoder, ByteRange message, const std::string& name,
                        std::uint64_t depth) {
  WireFile& file = decoder.file;
  Value list_name = text_or_blob(file.find_string(message, name_attr_list::name));
  Map entries;
  while (const auto entry = file.next(message)) {
    if (entry->number != name_attr_list::attr) continue;
    const std::string key = file.find_string(entry->message(), map_entry::key);
    const std::optional<WireField> value = file.find(entry->message(), map_entry::value);
    file.count_bytes(name.size());
    entries.entries.push_back({text_or_blob(key), decoder.decode(value ? value->message() : ByteRange(),
                                                                 text("{}.{}", name, key), depth + 2)});
  }
  return Tuple{{std::move(list_name), std::move(entries)}};
}

Value decode_item(const AttributeDecoder& decoder, const WireField& field, Kind kind, const std::string& name,
                  std::uint64_t depth) {
  switch (kind) {
    case Kind::i32:
    case Kind::variable_format:
    case Kind::data_format: return field.int32();
    case Kind::i64: return field.int64();
    case Kind::f32: return f32_value(field.float32());
    case Kind::f64: return field.float64();
    case Kind::boolean: return field.int64() != 0;
    case Kind::string: return text_or_blob(decoder.file.string(field));
    case Kind::tensor: return decoder.tensor(field.message(), name);
    case Kind::module: return decoder.module(field.message(), depth + 1);
    case Kind::attributes: return decode_attributes(decoder, field.message(), name, depth);
    case Kind::array: return decode_array(decoder, field.message(), name, depth + 2);
    default: return Blob{decoder.file.string(field)};
  }
}

Value decode_array(const AttributeDecoder& decoder, ByteRange message, const std::string& name, std::uint64_t depth) {
  WireFile& file = decoder.file;
  const KindInfo* declared = find_kind(file.find_int64(message, array_value::datatype));
  const KindInfo* kind = nullptr;
  List list;
  std::string kept;
  while (const auto field = file.next(message)) {
    if (kind == nullptr) kind = find_row(kinds, &KindInfo::array_field, field->number);
    if (kind == nullptr || field->number != kind->array_field) {
      kept += file.verbatim(*field);
      continue;
    }
    file.each_number(*field, kind->wire_type, [&](const WireField& item) {
      const std::string item_name = kind->wire_type == WireType::bytes ? text("{}.{}", name, list.items.size()) : "";
      list.items.push_back(decode_item(decoder, item, kind->kind, item_name, depth));
    });
  }
  if (kind == nullptr) kind = declared != nullptr ? declared : kinds.data();
  WireBuilder usual;
  usual.integer_unless_zero(array_value::size, std::ssize(list.items))
      .integer_unless_zero(array_value::datatype, static_cast<std::int64_t>(kind->kind));
  return annotated_unless_usual(typed(std::move(list), std::string(kind->name).append(array_suffix)), std::move(kept),
                                usual.take(), annotated_array);
}

}  // namespace

Value AttributeDecoder::decode(ByteRange message, const std::string& name, std::uint64_t depth) const {
  file.check_depth(depth);
  file.count_value();
  // The field that is present counts for more than the declared type, which writers sometimes leave out.
  const KindInfo* kind = find_kind(file.find_int64(message, attr_value::data_type));
  Value value;
  std::string kept;
  while (const auto field = file.next(message)) {
    if (const KindInfo* present = find_row(kinds, &KindInfo::field, field->number)) {
      kind = present;
      value = decode_item(*this, *field, kind->kind, name, depth);
    } else {
      kept += file.verbatim(*field);
    }
  }
  if (kind == nullptr) kind = kinds.data();
  if (value.exact_type.empty()) value.exact_type = kind->name;
  const std::string usual =
      WireBuilder().integer_unless_zero(attr_value::data_type, static_cast<std::int64_t>(kind->kind)).take();
  return annotated_unless_usual(std::move(value), std::move(kept), usual, annotated_value);
}

bool holds_modules(WireFile& file, ByteRange message) {
  const std::optional<WireField> array = file.find(message, attr_value::array_value);
  return array ? file.find(array->message(), array_value::modules).has_value()
               : file.find(message, attr_value::module_value).has_value();
}

}  // namespace tensorctl::bigdl
