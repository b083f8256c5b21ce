// The table of known Python types, and their conversions.
#include "formats/pytorch/python_values.h"

#include <algorithm>

#include "core/checked.h"
#include "core/storages.h"
#include "formats/pytorch/pickled_arrays.h"
#include "formats/pytorch/torch_names.h"
#include "tensorctl/content.h"

namespace tensorctl::pytorch {
namespace {

Value number_of(const Tensor& scalar) {
  const DTypeInfo& type = info(scalar.dtype);
  if (type.kind == DTypeKind::floating) return read_values<double>(cast(scalar, DType::f64)).front();
  if (type.kind == DTypeKind::string) return read_strings(scalar).front();
  if (type.kind == DTypeKind::complex) {
    const std::complex<double> number = scalar.dtype == DType::c64 ? read_values<std::complex<float>>(scalar).front()
                                                                   : read_values<std::complex<double>>(scalar).front();
    return Tuple{{number.real(), number.imag()}};
  }
  std::uint64_t bits = 0;
  read_into(scalar, std::as_writable_bytes(std::span(&bits, 1)).first(type.block_bytes));
  if (type.kind == DTypeKind::boolean) return bits != 0;
  if (type.kind == DTypeKind::unsigned_integer) return bits;
  const unsigned unused = 64 - 8 * type.block_bytes;
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

std::optional<Value> find_numpy_scalar(const pickle::Node& node, TensorRebuilder& rebuilder) {
  const auto arguments = node.arguments(2);
  const std::optional<NumpyType> type = find_pickled_type(*arguments[0]);
  const StoragePtr data = rebuilder.find_bytes(*arguments[1]);
  if (!type || !data || info(type->dtype).block_elements > 1) return std::nullopt;
  return with_exact_type(number_of(numpy_tensor(*type, {}, false, data, {})), text("numpy.{}", to_string(type->dtype)));
}

std::optional<Value> find_known_call(const pickle::Node& node, TensorRebuilder& rebuilder) {
  const std::string_view callee = node.callee();
  if (const StoragePtr bytes = rebuilder.find_bytes(node)) {
    return with_exact_type(Blob{rebuilder.hold_bytes(*bytes)}, callee == "builtins.bytearray" ? callee : "");
  }
  if (is_numpy_function(callee, "scalar")) return find_numpy_scalar(node, rebuilder);
  if (const std::string descr = find_numpy_descr(node); find_numpy_type(descr)) return with_exact_type(descr, callee);

  const auto arguments = node.arguments(0);
  const auto is_kind = [](pickle::Kind kind) {
    return [kind](const pickle::Node* item) { return item->kind == kind; };
  };
  if (callee == "builtins.complex" && arguments.size() == 2) {
    return with_exact_type(Tuple{{arguments[0]->as_real(), arguments[1]->as_real()}}, callee);
  }
  if (callee == "torch.device" && !arguments.empty()) {
    const std::string index = arguments.size() > 1 ? text(":{}", arguments[1]->as_integer()) : "";
    return with_exact_type(std::string(arguments[0]->as_text()) + index, callee);
  }
  constexpr std::size_t most_path_parts = 64;
  if (callee.starts_with("pathlib.") && arguments.size() <= most_path_parts &&
      std::all_of(arguments.begin(), arguments.end(), is_kind(pickle::Kind::text))) {
    std::string path;
    for (const pickle::Node* part : arguments) {
      path.append(path.empty() || path.ends_with('/') || path.ends_with('\\') ? "" : "/").append(part->text);
    }
    return with_exact_type(path, callee);
  }
  return std::nullopt;
}

}  // namespace

Value with_exact_type(Value value, std::string_view type) {
  value.exact_type = type;
  return value;
}

std::optional<Value> find_leaf_value(const pickle::Node& node, TensorRebuilder& rebuilder) {
  using enum pickle::Kind;
  switch (node.kind) {
    case none: return Value();
    case boolean: return node.number != 0;
    case integer: return node.number;
    case big_integer: return BigInteger{std::string(node.text)};
    case real: return node.as_real();
    case text: return std::string(node.text);
    case bytes:
    case bytearray:
      return with_exact_type(
          Blob{node.text.empty() ? rebuilder.hold_bytes(*rebuilder.find_bytes(node)) : std::string(node.text)},
          node.kind == bytes ? "" : "builtins.bytearray");
    case global: return with_exact_type(std::string(node.text), exact::global);
    case call: return find_known_call(node, rebuilder);
    default: return std::nullopt;
  }
}

}  // namespace tensorctl::pytorch
