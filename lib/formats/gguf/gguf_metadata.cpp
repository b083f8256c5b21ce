// Chooses a GGUF type for each value, and encodes it.
#include "formats/gguf/gguf_metadata.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_set>

#include "core/checked.h"
#include "core/values/typed_text.h"
#include "core/values/typed_values.h"
#include "formats/gguf/gguf_keys.h"
#include "numeric/numbers.h"

namespace tensorctl::gguf {
namespace {

std::optional<std::uint64_t> parse_unsigned(std::string_view digits) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return number;
}

std::optional<WideInteger> find_integer(const Value& value) {
  if (const auto* small = value.get_if<std::int64_t>()) return *small;
  const auto* big = value.get_if<BigInteger>();
  if (const auto number = big != nullptr ? parse_unsigned(big->decimal) : std::nullopt) return *number;
  return std::nullopt;
}

std::optional<ValueType> find_value_type(std::string_view name) {
  const auto* found = std::find_if(value_types.begin(), value_types.end(),
                                   [&](const ValueTypeInfo& type) { return type.name == name; });
  if (found == value_types.end()) return std::nullopt;
  return static_cast<ValueType>(found - value_types.begin());
}

std::optional<ValueType> stated_element_type(const Value& list) {
  const std::string_view name = list.exact_type;
  return name.ends_with(array_suffix) ? find_value_type(name.substr(0, name.size() - array_suffix.size()))
                                      : std::nullopt;
}

std::optional<ValueType> element_type_of(const Value& list);

bool fits(const Value& value, ValueType type) {
  if (const ValueTypeInfo& info = info_of(type); info.is_integer) {
    const std::optional<WideInteger> number = find_integer(value);
    const WideInteger limit = WideInteger{1} << (8 * info.width - (info.is_signed ? 1 : 0));
    return number && *number < limit && *number >= (info.is_signed ? -limit : 0);
  }
  if (type == ValueType::boolean) return value.get_if<bool>() != nullptr;
  if (type == ValueType::string) return find_bytes(value) != nullptr;
  if (type == ValueType::array) return value.find_items() != nullptr && element_type_of(value);
  const auto* number = value.get_if<double>();
  return number != nullptr && (type == ValueType::f64 || !std::isfinite(*number) || std::isfinite(f32_of(*number)));
}

/// For values from other formats: the types that llama.cpp expects, where they hold every value exactly.
/// Arrays are never nested here, since ggml refuses that.
std::optional<ValueType> infer_type(std::span<const Value> values) {
  const auto is_exact_f32 = [](const Value& value) {
    return f32_value(f32_of(*value.get_if<double>())) == Value(*value.get_if<double>());
  };
  for (const ValueType type : {ValueType::u32, ValueType::i32, ValueType::i64, ValueType::u64, ValueType::f64,
                               ValueType::boolean, ValueType::string}) {
    if (!std::all_of(values.begin(), values.end(), [&](const Value& value) { return fits(value, type); })) continue;
    return type == ValueType::f64 && std::all_of(values.begin(), values.end(), is_exact_f32) ? ValueType::f32 : type;
  }
  return std::nullopt;
}

std::optional<ValueType> element_type_of(const Value& list) {
  const std::vector<Value>& items = *list.find_items();
  const std::optional<ValueType> stated = stated_element_type(list);
  if (!stated) return infer_type(items);
  return std::all_of(items.begin(), items.end(), [&](const Value& item) { return fits(item, *stated); }) ? stated
                                                                                                         : std::nullopt;
}

void append_value(std::string& to, ValueType type, const Value& value) {
  if (type == ValueType::string) return append_string(to, *find_bytes(value));
  if (type == ValueType::boolean) return append_little_endian(to, *value.get_if<bool>());
  if (type == ValueType::f32) return append_little_endian(to, f32_of(*value.get_if<double>()));
  if (type == ValueType::f64) return append_little_endian(to, *value.get_if<double>());
  if (type != ValueType::array) {
    const auto bits = static_cast<std::uint64_t>(find_integer(value).value_or(0));
    to.append(reinterpret_cast<const char*>(&bits), info_of(type).width);
    return;
  }
  const ValueType element = element_type_of(value).value_or(ValueType::u32);
  append_little_endian(to, static_cast<std::uint32_t>(element));
  append_little_endian<std::uint64_t>(to, value.find_items()->size());
  for (const Value& item : *value.find_items()) append_value(to, element, item);
}

class MetadataEncoder {
 public:
  EncodedMetadata encode(const Value& tree) {
    architecture_ = architecture_of(tree);
    if (const auto* map = tree.get_if<Map>()) {
      for (const auto& [key, value] : map->entries) {
        if (value.get_if<Map>() != nullptr) flattened_.push_back(name_of(key));
        add(name_of(key), value);
      }
    } else if (!tree.is_null()) {
      dropped_.push_back(printable(to_string(tree), 40));
    }
    std::string detail = "GGUF metadata is a flat map of numbers, text and arrays of one type";
    if (!flattened_.empty()) detail += "; turned into dotted keys: " + name_list(flattened_);
    if (!dropped_.empty()) detail += "; dropped: " + name_list(dropped_);
    if (!flattened_.empty() || !dropped_.empty()) result_.loss = Loss{LossKind::metadata, detail};
    return std::move(result_);
  }

 private:
  static std::string name_of(const Value& key) { return find_bytes(key) != nullptr ? *find_bytes(key) : key_text(key); }

  void add(const std::string& name, const Value& value) {
    if (const auto* map = value.get_if<Map>()) {
      for (const auto& [key, child] : map->entries) add(name + "." + name_of(key), child);
      return;
    }
    if (name.empty() || !names_.insert(name).second) return dropped_.push_back(name);
    if (name == alignment_key) return add_alignment(value);
    const std::optional<Value> retyped = in_defined_type(name, value);
    add_typed(name, retyped ? *retyped : value);
  }

  /// For text or a number that came without a type, under a key that GGUF defines.
  [[nodiscard]] std::optional<Value> in_defined_type(const std::string& name, const Value& value) const {
    const bool is_text = value.get_if<std::string>() != nullptr;
    if (!value.exact_type.empty() || !(is_text || find_integer(value) || value.get_if<double>() != nullptr))
      return std::nullopt;
    const std::string_view type = defined_type(name, architecture_);
    if (type.empty()) return std::nullopt;
    std::optional<Value> parsed = parse_typed_text(key_text(value), type);
    if (!parsed && is_text) {
      fail(ErrorCode::unsupported, "the metadata {} is {}, but GGUF defines that key as {}", quote(name),
           printable(to_string(value), 40), type);
    }
    return parsed;
  }

  void add_typed(const std::string& name, const Value& value) {
    const bool is_list = value.find_items() != nullptr;
    const std::optional<ValueType> stated = is_list ? stated_element_type(value) : find_value_type(value.exact_type);
    const std::optional<ValueType> type = is_list ? ValueType::array : stated ? stated : infer_type({&value, 1});
    if (type && fits(value, *type)) return result_.keys.push_back(encode_key(name, *type, value));
    if (stated) {
      fail(ErrorCode::unsupported, "the metadata {} is {}, which does not fit its type {}", quote(name),
           printable(to_string(value), 40), value.exact_type);
    }
    dropped_.push_back(name);
  }

  /// It must be a u32, and may have become text on its way through another format.
  void add_alignment(const Value& value) {
    const std::uint64_t alignment = parse_unsigned(key_text(value)).value_or(0);
    if (alignment == 0 || alignment > UINT32_MAX) {
      fail(ErrorCode::unsupported, "{} is {}, not a number of bytes", alignment_key, printable(to_string(value), 40));
    }
    result_.alignment = alignment;
    result_.keys.push_back(encode_key(alignment_key, ValueType::u32, alignment));
  }

  EncodedMetadata result_;
  std::string architecture_;
  std::unordered_set<std::string> names_;
  std::vector<std::string> flattened_;
  std::vector<std::string> dropped_;
};

}  // namespace

void append_string(std::string& to, std::string_view string) {
  append_little_endian<std::uint64_t>(to, string.size());
  to += string;
}

EncodedKey encode_key(std::string_view name, ValueType type, const Value& value) {
  EncodedKey key{std::string(name), {}};
  append_string(key.bytes, name);
  append_little_endian(key.bytes, static_cast<std::uint32_t>(type));
  append_value(key.bytes, type, value);
  return key;
}

EncodedMetadata encode_metadata(const Value& metadata) { return MetadataEncoder().encode(without_tensors(metadata)); }

}  // namespace tensorctl::gguf
