// Parses the header of each version, in either byte order.
#include "formats/gguf/gguf_header.h"

#include <algorithm>
#include <unordered_set>

#include "core/checked.h"
#include "core/values/typed_values.h"
#include "formats/gguf/gguf_keys.h"
#include "formats/gguf/gguf_types.h"
#include "pipeline/cursor.h"

namespace tensorctl::gguf {
namespace {

class HeaderParser {
 public:
  explicit HeaderParser(const Input& input) : reader_(*input.file, "the header"), limits_(input.options.limits) {}

  Header parse() {
    reader_.skip(magic.size());
    auto version = static_cast<std::uint32_t>(reader_.number(4));
    // Nothing else tells the byte order.
    const bool is_big_endian = (version & 0xffff) == 0;
    if (is_big_endian) version = __builtin_bswap32(version);
    reader_.set_big_endian(is_big_endian);
    if (version < 2 || version > newest_version) {
      fail(ErrorCode::unsupported, "its GGUF version {} is {}; this build reads versions 2 and 3", version,
           version < 2 ? "too old" : "newer than we know");
    }
    const std::uint64_t tensor_count = count(24);
    const std::uint64_t key_count = count(13);
    check_limit(tensor_count, limits_.max_tensors, "the number of tensors", "max_tensors");
    count_values(key_count);

    Map metadata;
    std::unordered_set<std::string> keys;
    for (std::uint64_t index = 0; index < key_count; ++index) {
      std::string key = string();
      if (!keys.insert(key).second) fail(ErrorCode::corrupt, "duplicate metadata key {}", quote(key));
      const ValueType type = value_type();
      Value entry = value(type, 0);
      if (type != ValueType::array && type != ValueType::string && type != ValueType::boolean)
        entry.exact_type = info_of(type).name;
      metadata.entries.push_back({text_or_blob(std::move(key)), std::move(entry)});
    }
    std::vector<TensorInfo> tensors;
    for (std::uint64_t index = 0; index < tensor_count; ++index) tensors.push_back(tensor_info());
    return {is_big_endian, std::move(metadata), std::move(tensors), reader_.position()};
  }

 private:
  /// The number of things that follow, each of at least `least_bytes`.
  std::uint64_t count(std::uint64_t least_bytes) {
    const std::uint64_t found = reader_.number(8);
    reader_.require(checked_mul(found, least_bytes));
    check_limit(reader_.position() + found * least_bytes, limits_.max_index_bytes, "the size of the header",
                "max_index_bytes");
    return found;
  }

  void count_values(std::uint64_t more) {
    check_limit(values_ += more, limits_.max_values, "the number of metadata values", "max_values");
  }

  std::string string() { return reader_.string(count(1)); }

  ValueType value_type() {
    const std::uint64_t number = reader_.number(4);
    if (number >= value_types.size()) {
      fail(ErrorCode::corrupt, "unknown type {} of a metadata value, before byte {}", number, reader_.position());
    }
    return static_cast<ValueType>(number);
  }

  Value value(ValueType type, std::uint64_t depth) {
    if (type == ValueType::string) return text_or_blob(string());
    if (type == ValueType::array) return array(depth + 1);
    const ValueTypeInfo& info = info_of(type);
    const std::uint64_t bits = reader_.number(info.width);
    if (type == ValueType::boolean) return bits != 0;
    if (type == ValueType::f32) return f32_value(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    if (type == ValueType::f64) return std::bit_cast<double>(bits);
    const std::size_t unused_bits = 64 - 8 * info.width;
    return info.is_signed ? Value(static_cast<std::int64_t>(bits << unused_bits) >> unused_bits) : Value(bits);
  }

  Value array(std::uint64_t depth) {
    check_limit(depth, limits_.max_nesting, "the nesting of the metadata", "max_nesting");
    const ValueType type = value_type();
    const std::uint64_t size = count(info_of(type).width);
    count_values(size);
    List list;
    list.items.reserve(size);
    for (std::uint64_t index = 0; index < size; ++index) list.items.push_back(value(type, depth));
    return typed(std::move(list), std::string(info_of(type).name).append(array_suffix));
  }

  TensorInfo tensor_info() {
    TensorInfo info{.tensor = {.name = string()}};
    in_tensor(info.tensor.name, [&] {
      const std::uint64_t rank = reader_.number(4);
      check_limit(rank, limits_.max_rank, "the rank", "max_rank");
      Shape& shape = info.tensor.shape;
      while (shape.size() < rank) shape.push_back(static_cast<std::int64_t>(reader_.number(8)));
      std::reverse(shape.begin(), shape.end());
      const std::uint64_t number = reader_.number(4);
      const auto* type = std::find_if(tensor_types.begin(), tensor_types.end(),
                                      [&](const auto& each) { return each.second == number; });
      if (type == tensor_types.end()) {
        fail(ErrorCode::unsupported, "its type {} is unknown (from a newer version of ggml, or a fork of it?)", number);
      }
      info.tensor.dtype = type->first;
      info.offset = reader_.number(8);
    });
    return info;
  }

  Cursor reader_;
  const Limits& limits_;
  std::uint64_t values_ = 0;
};

}  // namespace

Header read_header(const Input& input) {
  Header header = HeaderParser(input).parse();
  // Text under a key that is defined otherwise is marked as text, so that a copy of the file keeps it so.
  const std::string architecture = architecture_of(header.metadata);
  for (auto& [key, value] : std::get<Map>(header.metadata.data).entries) {
    if (value.get_if<std::string>() != nullptr && !defined_type(key_text(key), architecture).empty())
      value.exact_type = info_of(ValueType::string).name;
  }
  return header;
}

}  // namespace tensorctl::gguf
