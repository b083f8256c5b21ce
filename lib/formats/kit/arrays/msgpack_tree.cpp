// Walks the tokens, and makes a slice of the file of each array's payload.
#include "formats/kit/arrays/msgpack_tree.h"

#include <algorithm>

#include "containers/msgpack/msgpack_tokens.h"
#include "containers/npy/numpy_array.h"
#include "containers/unread_bytes.h"
#include "core/checked.h"
#include "core/values/typed_values.h"
#include "formats/kit/arrays/flat_vector.h"
#include "formats/kit/arrays/named_dtypes.h"
#include "formats/kit/blocked_tensors.h"

namespace tensorctl {
namespace {

using msgpack::Token;

enum FlaxExtension : std::uint8_t { flax_array = 1, flax_complex = 2, flax_scalar = 3, orbax_tuple = 4 };

/// The first key of a map that stands for an array of over 1 GiB.
constexpr std::string_view chunked_mark = "__msgpack_chunked_array__";

struct PackedArray {
  Shape shape;
  std::string dtype;
  StoragePtr bytes;
};

class MsgpackWalker {
 public:
  MsgpackWalker(const Input& input, std::string path, Checkpoint& into)
      : input_(input),
        limits_(input.options.limits),
        into_(into),
        cursor_(*input.file, "a msgpack value"),
        path_(std::move(path)),
        blocked_(input.label) {
    cursor_.set_big_endian(true);
  }

  Value walk() {
    Value tree = read_value(0);
    blocked_.describe(into_.origin);
    unknown_.report(input_.label, "value", "of a msgpack extension that Flax does not write", into_.origin.unread);
    if (auto rest = find_trailing_data(*input_.file, cursor_.position(), input_.label, "the saved tree"))
      into_.origin.unread.push_back(std::move(*rest));
    return tree;
  }

 private:
  [[noreturn]] void fail_damaged(std::string_view what) const {
    fail(ErrorCode::corrupt, "{} before byte {} is damaged", what, cursor_.position());
  }

  Token next() {
    check_limit(++values_, limits_.max_values, "the number of values", "max_values");
    return msgpack::read_token(cursor_);
  }

  /// The size of a token that must be of this kind.
  std::uint64_t expect(Token::Kind kind) {
    const Token token = next();
    if (token.kind != kind) fail_damaged("an array");
    return token.size;
  }

  std::string take_text(std::uint64_t byte_size) {
    cursor_.require(byte_size);
    text_bytes_ += byte_size;
    check_limit(text_bytes_, limits_.max_index_bytes, "the size of its text", "max_index_bytes");
    return cursor_.string(byte_size);
  }

  std::int64_t read_size() {
    const Token token = next();
    const auto* size = token.scalar.get_if<std::int64_t>();
    if (size == nullptr || *size < 0) fail_damaged("the shape of an array");
    return *size;
  }

  Value read_below(std::string_view step, std::uint64_t depth) {
    const std::size_t length = path_.size();
    path_.append(length == 0 && depth == 0 ? "" : ".").append(step);
    Value value = read_value(depth + 1);
    path_.resize(length);
    return value;
  }

  std::vector<Value> read_items(std::uint64_t count, std::uint64_t depth) {
    std::vector<Value> items;
    while (items.size() < count) items.push_back(read_below(std::to_string(items.size()), depth));
    return items;
  }

  Value read_value(std::uint64_t depth) {
    check_limit(depth, limits_.max_nesting, "the depth of nesting", "max_nesting");
    Token token = next();
    switch (token.kind) {
      case Token::Kind::scalar: return std::move(token.scalar);
      case Token::Kind::text: return text_or_blob(take_text(token.size));
      case Token::Kind::bytes: return Blob{take_text(token.size)};
      case Token::Kind::array: return List{read_items(token.size, depth)};
      case Token::Kind::map: return read_map(token.size, depth);
      default: return read_extension(token, depth);
    }
  }

  Value read_map(std::uint64_t count, std::uint64_t depth) {
    Map map;
    while (map.entries.size() < count) {
      Token token = next();
      if (token.kind != Token::Kind::text && token.kind != Token::Kind::scalar) fail_damaged("a key");
      Value key = token.kind == Token::Kind::text ? text_or_blob(take_text(token.size)) : std::move(token.scalar);
      const std::string step = key_text(key);
      if (map.entries.empty() && count == 3 && step == chunked_mark) return add(read_chunked_array());
      map.entries.push_back({std::move(key), read_below(step, depth)});
    }
    return map;
  }

  Value read_extension(const Token& token, std::uint64_t depth) {
    if (token.extension_type == flax_array || token.extension_type == flax_scalar) return add(read_array(token));
    cursor_.require(token.size);
    const std::uint64_t end = cursor_.position() + token.size;
    if (token.extension_type != flax_complex && token.extension_type != orbax_tuple) {
      unknown_.add(path_, token.size);
      cursor_.seek(end);
      return {};
    }
    Tuple parts{read_items(expect(Token::Kind::array), depth)};
    if (cursor_.position() != end) fail_damaged("a tuple");
    return typed(std::move(parts), token.extension_type == flax_complex ? "builtins.complex" : "");
  }

  /// Its payload is the list of the shape, the dtype's name and the bytes.
  PackedArray read_array(const Token& token) {
    const std::uint64_t end = cursor_.position() + token.size;
    if (end > input_.file->size())
      in_tensor(path_, [&] { fail_cut_off("it is cut off: it", end, input_.file->size()); });
    if (token.kind != Token::Kind::extension || expect(Token::Kind::array) != 3) fail_damaged("an array");
    const std::uint64_t rank = expect(Token::Kind::array);
    check_limit(rank, limits_.max_rank, "the rank", "max_rank");
    PackedArray array;
    while (array.shape.size() < rank) array.shape.push_back(read_size());
    array.dtype = take_text(expect(Token::Kind::text));
    const std::uint64_t byte_size = expect(Token::Kind::bytes);
    if (cursor_.position() + byte_size != end) fail_damaged("an array");
    array.bytes = slice_storage(input_.file, cursor_.position(), byte_size);
    cursor_.seek(end);
    return array;
  }

  /// Flax stores a list as a map with the keys "0", "1" and so on.
  template <class Read>
  void read_numbered(const Read& read) {
    for (std::uint64_t index = 0, count = expect(Token::Kind::map); index < count; ++index) {
      if (take_text(expect(Token::Kind::text)) != std::to_string(index)) fail_damaged("a chunked array");
      read();
    }
  }

  PackedArray read_chunked_array() {
    expect(Token::Kind::scalar);
    PackedArray whole;
    FlatVector bytes;
    for (int entry = 0; entry < 2; ++entry) {
      const bool is_shape = take_text(expect(Token::Kind::text)) == "shape";
      read_numbered([&] {
        if (is_shape) return whole.shape.push_back(read_size());
        const PackedArray chunk = read_array(next());
        if (!whole.dtype.empty() && chunk.dtype != whole.dtype) fail_damaged("a chunked array");
        whole.dtype = chunk.dtype;
        bytes.append(chunk.bytes);
      });
    }
    whole.bytes = bytes.size() != 0 ? std::move(bytes).joined(path_) : storage_of({});
    return whole;
  }

  Value add(PackedArray array) {
    const std::string name = path_.empty() ? std::string(lone_tensor_name) : path_;
    text_bytes_ += name.size();
    check_limit(text_bytes_, limits_.max_index_bytes, "the size of its names", "max_index_bytes");
    const std::optional<DType> dtype = find_named_dtype(array.dtype);
    Tensor tensor =
        dtype ? in_tensor(name, [&] { return named_dtype_tensor(*dtype, std::move(array.shape), array.bytes); })
              : blocked_.block_bytes(name, array.bytes->size(),
                                     {ErrorCode::unsupported, text("no tensor dtype matches {}", quote(array.dtype))});
    tensor.name = name;
    return TensorRef{into_.add_with_unique_name(std::move(tensor), limits_).name};
  }

  const Input& input_;
  const Limits& limits_;
  Checkpoint& into_;
  Cursor cursor_;
  std::string path_;
  BlockedTensors blocked_;
  UnreadGroup unknown_;
  std::uint64_t values_ = 0;
  std::uint64_t text_bytes_ = 0;
};

}  // namespace

Value read_msgpack_tree(const Input& input, const std::string& path, Checkpoint& into) {
  return MsgpackWalker(input, path, into).walk();
}

}  // namespace tensorctl
