// BigDL's AttrValue as a Value whose exact type tells its kind, and back.
#pragma once

#include <functional>
#include <string>

#include "formats/bigdl/bigdl_schema.h"
#include "tensorctl/value.h"

namespace tensorctl::bigdl {

/// Tensors and modules are kept elsewhere, and a value only refers to them. `name` is the path to the value.
struct AttributeDecoder {
  WireFile& file;
  std::function<Value(ByteRange message, const std::string& name)> tensor;
  std::function<Value(ByteRange message, std::uint64_t depth)> module;

  [[nodiscard]] Value decode(ByteRange message, const std::string& name, std::uint64_t depth) const;
};

/// The functions give the message that a value refers to.
struct AttributeEncoder {
  std::function<std::string(const Value&)> tensor;
  std::function<std::string(const Value&)> module;

  /// An entry of a map of attributes. Throws Error (unsupported) for a value that BigDL has no kind for.
  [[nodiscard]] std::string encode_entry(const std::string& name, const Value& value) const;
};

/// True if the AttrValue is a module or an array of them.
[[nodiscard]] bool holds_modules(WireFile& file, ByteRange message);

}  // namespace tensorctl::bigdl
