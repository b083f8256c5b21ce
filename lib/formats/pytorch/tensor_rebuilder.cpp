// One function for each of torch's ways to pickle a tensor.
#include "formats/pytorch/tensor_rebuilder.h"

#include <algorithm>

#include "containers/pickle/pickle_lines.h"
#include "core/ascii.h"
#include "core/checked.h"
#include "core/storages.h"
#include "formats/kit/file_names.h"
#include "formats/pytorch/pickled_arrays.h"
#include "formats/pytorch/torch_names.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl::pytorch {
namespace {

using pickle::Kind;
using Item = pickle::Node;

// A subclass around a parameter around a sparse tensor around its values is as deep as it gets.
constexpr unsigned deepest_wrapping = 8;

std::uint64_t as_size(const Item& node) {
  if (node.as_integer() < 0) fail(ErrorCode::corrupt, "the pickle has the negative size or offset {}", node.number);
  return static_cast<std::uint64_t>(node.number);
}

void check_wrapping(unsigned depth) {
  if (depth > deepest_wrapping) fail(ErrorCode::corrupt, "the pickle wraps a tensor in itself, or too deeply");
}

bool is_true(const Item* node) { return node != nullptr && node->kind == Kind::boolean && node->number != 0; }

Residue role_residue(std::string_view role) { return {std::string(format_name), std::string(role)}; }

/// torch.save with protocol 0 writes the id as Python prints it: ('storage', <class 'torch.FloatStorage'>, '0', ...).
std::optional<StorageName> find_printed_storage_name(std::string_view id) {
  if (!id.starts_with("('storage', ") || !id.ends_with(')')) return std::nullopt;
  std::vector<std::string_view> fields;
  for (id.remove_suffix(1); !id.empty() && fields.size() < 5;) {
    const std::string_view field = id.substr(0, id.find(", "));
    id.remove_prefix(std::min(id.size(), field.size() + 2));
    const std::string_view after_quote = field.substr(field.find('\'') + 1);
    fields.push_back(after_quote.substr(0, after_quote.find('\'')));
  }
  const auto count = fields.size() == 5 ? pickle::find_number<std::uint64_t>(fields[4]) : std::nullopt;
  if (!count || (!id.empty() && id != "None")) return std::nullopt;
  const DType dtype = storage_dtype(fields[1]);
  return StorageName{std::string(fields[2]), dtype, checked_mul(*count, info(dtype).block_bytes)};
}

bool is_tuple_of(const Item* node, std::size_t count) {
  return node != nullptr && node->kind == Kind::tuple && node->items.size() == count;
}

std::string latin1_bytes(std::string_view utf8) {
  std::string bytes;
  bytes.reserve(utf8.size());
  while (!utf8.empty()) {
    const char32_t code_point = take_code_point(utf8).value_or(0x100);
    if (code_point > 0xFF) fail(ErrorCode::corrupt, "the pickle has bytes that are not Latin-1");
    bytes += static_cast<char>(code_point);
  }
  return bytes;
}

}  // namespace

DType storage_dtype(std::string_view class_name) {
  constexpr std::string_view suffix = "Storage";
  std::string name(class_name);
  if (name.starts_with("torch.cuda.")) name.erase(5, 5);
  if (name.ends_with("UntypedStorage")) return DType::u8;
  const TorchType* type = name.empty() ? nullptr : find_torch_type(&TorchType::storage_class, name);
  // TorchScript makes up a class for each newer dtype, such as "torch.Float8_e5m2Storage".
  if (type == nullptr && name.ends_with(suffix))
    type = find_torch_type(&TorchType::name, lower_case(name.substr(0, name.size() - suffix.size())));
  if (type == nullptr)
    fail(ErrorCode::unsupported, "the storage class {} is unknown to this reader", quote(class_name));
  return type->dtype;
}

std::optional<StorageName> find_storage_name(const Item& persistent_id) {
  const Item& id = *persistent_id.items.front();
  if (id.kind == Kind::text) return find_printed_storage_name(id.text);
  if (id.kind != Kind::tuple || id.items.empty() || id.items[0]->text != "storage") return std::nullopt;
  const auto fields = id.as_sequence(5);
  StorageName name{
      fields[2]->kind == Kind::integer ? std::to_string(fields[2]->number) : std::string(fields[2]->as_text()),
      storage_dtype(fields[1]->text)};
  const std::uint64_t width = info(name.dtype).block_bytes;
  name.byte_size = checked_mul(as_size(*fields[4]), width);
  if (fields.size() > 5 && fields[5]->kind != Kind::none) {
    const auto view = fields[5]->as_sequence(3);
    const std::uint64_t begin = checked_mul(as_size(*view[1]), width);
    name.view = {begin, checked_add(begin, checked_mul(as_size(*view[2]), width))};
    if (name.view->end > name.byte_size)
      fail(ErrorCode::corrupt, "a view lies outside the storage {}", quote(name.key));
  }
  return name;
}

DType torch_dtype(const Item& global) {
  const TorchType* type = find_torch_type(&TorchType::name, global.text);
  if (type == nullptr) fail(ErrorCode::unsupported, "the dtype {} is unknown to this reader", quote(global.text));
  return type->dtype;
}

Tensor as_float4(Tensor pairs) {
  validate(pairs, no_limits);
  if (!pairs.is_contiguous()) pairs = make_tensor(pairs.name, DType::u8, pairs.shape, content_of(pairs));
  if (pairs.shape.empty()) pairs.shape = {1};
  pairs.shape.back() = static_cast<std::int64_t>(checked_mul(static_cast<std::uint64_t>(pairs.shape.back()), 2));
  pairs.dtype = DType::f4_e2m1;
  pairs.strides.clear();
  return pairs;
}

StoragePtr TensorRebuilder::find_bytes(const Item& node) {
  const bool is_wrapped = node.callee() == "builtins.bytearray" || node.callee() == "builtins.bytes";
  if (is_wrapped && node.arguments(0).empty()) return storage_of({});
  // Python 2 had no bytes apart from its text.
  const Item& inner = is_wrapped ? *node.arguments(1)[0] : node;
  const bool is_plain =
      inner.kind == Kind::bytes || inner.kind == Kind::bytearray || (!is_wrapped && inner.kind == Kind::text);
  if (const auto left = pickle_->left_in_file.find(&inner); left != pickle_->left_in_file.end()) return left->second;
  if (is_plain) return borrow_storage(as_bytes(inner.text), pickle_);

  const Item& encoder = inner.kind == Kind::text ? node : inner;
  if (inner.kind != Kind::text && inner.callee() != "_codecs.encode") return nullptr;
  const auto arguments = encoder.arguments(0);
  if (arguments.size() != 2 || (arguments[1]->text != "latin1" && arguments[1]->text != "latin-1")) return nullptr;
  StoragePtr& decoded = decoded_bytes_[arguments[0]];
  if (!decoded) decoded = storage_of(latin1_bytes(arguments[0]->as_text()));
  return decoded;
}

std::string TensorRebuilder::hold_bytes(const Storage& bytes) {
  held_bytes_ = checked_add(held_bytes_, bytes.size());
  check_limit(held_bytes_, limits_.max_index_bytes, "the size of the pickle's bytes", "max_index_bytes");
  return read_string(bytes, 0, bytes.size());
}

std::optional<Tensor> TensorRebuilder::find_storage(const Item& node, std::optional<DType> dtype) {
  if (node.callee() == "torch.storage._load_from_bytes" && source_.open_nested) {
    const StoragePtr file = find_bytes(*node.arguments(1)[0]);
    if (!file) return std::nullopt;
    node.is_accounted_for = true;
    if (!made_.contains(&node)) made_.emplace(&node, source_.open_nested(file));
    return made_.at(&node);
  }
  if (node.kind == Kind::persistent_id && source_.find_saved_apart) return source_.find_saved_apart(*node.items[0]);
  const std::optional<StorageName> name = node.kind == Kind::persistent_id ? find_storage_name(node) : std::nullopt;
  if (!name) return std::nullopt;
  StoragePtr& storage = storages_[name->key];
  if (!storage) {
    storage = source_.open(*name);
    if (source_.is_big_endian) storage = byte_swapped(storage, dtype.value_or(name->dtype));
  }
  const ByteRange view = name->view.value_or(ByteRange{0, name->byte_size});
  return Tensor{.dtype = name->dtype,
                .shape = {static_cast<std::int64_t>(view.size() / info(name->dtype).block_bytes)},
                .storage = storage,
                .byte_offset = view.begin};
}

std::optional<Tensor> TensorRebuilder::find_numpy_array(const Item& node) {
  const std::optional<ArrayParts> parts = find_array_parts(node);
  if (!parts || (parts->is_wrapped && source_.as_first_release)) return std::nullopt;
  if (made_.contains(&node)) return made_.at(&node);
  const std::optional<NumpyType> type = find_pickled_type(*parts->dtype);
  const StoragePtr data = find_bytes(*parts->data);
  if (!type || !data) return std::nullopt;
  Tensor tensor = array_tensor(*parts, *type, data, limits_);
  if (tensor.residue.format.empty()) tensor.residue = role_residue(role::numpy_array);
  return made_.emplace(&node, std::move(tensor)).first->second;
}

/// Everything after the hooks of a dense tensor: requires_grad before them, and the conjugate and negate bits.
void TensorRebuilder::apply_flags(Tensor& tensor, Arguments arguments, std::size_t bits_position) const {
  if (arguments.size() > 4 && is_true(arguments[4])) tensor.residue = role_residue(role::requires_grad);
  if (arguments.size() <= bits_position) return;
  const Item* bits = arguments[bits_position];
  if (bits->callee() == "torch.jit._pickle.restore_type_tag" && !source_.as_first_release) bits = bits->arguments(1)[0];
  tensor.conjugate = is_true(bits->find("conj"));
  tensor.negate = is_true(bits->find("neg"));
}

Tensor TensorRebuilder::dense(Arguments arguments, std::optional<DType> dtype) {
  std::optional<Tensor> tensor = find_storage(*arguments[0], dtype);
  if (!tensor) fail(ErrorCode::unsupported, "its storage is of a kind that is unknown to this reader");
  if (tensor->dtype == DType::f4_e2m1) dtype = DType::f4_e2m1;
  const bool has_empty_storage = tensor->element_count() == 0;
  tensor->dtype = dtype == DType::f4_e2m1 ? DType::u8 : dtype.value_or(tensor->dtype);
  const DTypeInfo& type = info(tensor->dtype);
  const std::uint64_t offset = as_size(*arguments[1]);
  if (offset % type.block_elements != 0) fail(ErrorCode::unsupported, "it starts in the middle of a byte");
  tensor->byte_offset = checked_add(tensor->byte_offset, checked_mul(offset / type.block_elements, type.block_bytes));
  check_limit(std::max(arguments[2]->as_sequence().size(), arguments[3]->as_sequence().size()), limits_.max_rank,
              "the rank", "max_rank");
  tensor->shape = arguments[2]->as_integers();
  tensor->strides = arguments[3]->as_integers();
  // Before torch had scalars, and the arguments after the strides, a tensor without dimensions was empty.
  if (arguments.size() == 4 && tensor->shape.empty() && has_empty_storage) tensor->shape = {0};
  if (tensor->element_count() == 0) return {.dtype = dtype.value_or(tensor->dtype), .shape = tensor->shape};
  if (tensor->strides == row_major_strides(tensor->shape)) tensor->strides = Shape();
  return dtype == DType::f4_e2m1 ? as_float4(std::move(*tensor)) : std::move(*tensor);
}

std::vector<double> TensorRebuilder::reals(const Item& node, unsigned depth) {
  std::vector<double> numbers;
  if (node.kind == Kind::list) {
    for (const Item* item : node.items) numbers.push_back(item->as_real());
    return numbers;
  }
  const Tensor tensor = require(node, depth);
  check_limit(tensor.element_count(), limits_.max_values, "the number of its scales", "max_values");
  if (tensor.dtype == DType::i64) {
    for (const std::int64_t number : read_values<std::int64_t>(tensor)) numbers.push_back(static_cast<double>(number));
  } else if (tensor.dtype == DType::i32) {
    for (const std::int32_t number : read_values<std::int32_t>(tensor)) numbers.push_back(number);
  } else {
    numbers = read_values<double>(cast(tensor, DType::f64));
  }
  return numbers;
}

Tensor TensorRebuilder::quantized(Arguments arguments, unsigned depth) {
  Tensor tensor = dense(arguments, std::nullopt);
  const auto scheme = arguments[4]->as_sequence(3);
  if (const auto known = made_.find(arguments[4]); known != made_.end()) {
    tensor.quantization = known->second.quantization;
  } else if (scheme.size() == 3) {
    tensor.quantization = std::make_shared<Quantization>(Quantization{{scheme[1]->as_real()}, {scheme[2]->as_real()}});
  } else {
    const auto axis = static_cast<std::uint32_t>(std::min<std::uint64_t>(as_size(*scheme[3]), UINT32_MAX));
    // Both per-channel schemes are saved under one name, and differ in the dtype of their zero points.
    const bool has_floats =
        scheme[2]->kind != Kind::list && info(require(*scheme[2], depth).dtype).kind == DTypeKind::floating;
    tensor.quantization = std::make_shared<Quantization>(
        Quantization{reals(*scheme[1], depth), reals(*scheme[2], depth), axis, has_floats});
    made_.emplace(arguments[4], tensor);
  }
  return tensor;
}

/// The arguments are the number of the layout, the shape, requires_grad, the parts, and the hooks.
Tensor TensorRebuilder::script_sparse(Arguments arguments, unsigned depth) {
  constexpr std::int64_t coo = 1;
  constexpr std::int64_t csr = 2;
  const std::int64_t layout = arguments[0]->number;
  if (layout != coo && layout != csr) fail(ErrorCode::unsupported, "the layout {} is unknown to this reader", layout);
  if (arguments.size() < (layout == coo ? 5U : 6U)) fail(ErrorCode::corrupt, "the pickle gives it too few parts");
  auto parts = std::make_shared<Sparse>(Sparse{.layout = layout == coo ? SparseLayout::coo : SparseLayout::csr});
  Arguments data = arguments.subspan(3);
  if (layout == csr) {
    parts->starts = require(*data[0], depth);
    data = data.subspan(1);
  }
  parts->indices = require(*data[0], depth);
  parts->values = require(*data[1], depth);
  return {.dtype = parts->values.dtype, .shape = arguments[1]->as_integers(), .sparse = parts};
}

Tensor TensorRebuilder::sparse(Arguments arguments, unsigned depth) {
  if (arguments[0]->kind == Kind::integer) return script_sparse(arguments, depth);
  const std::string_view layout =
      arguments[0]->call != nullptr ? arguments[0]->arguments(1)[0]->text : arguments[0]->text;
  const auto* found = std::find(sparse_layouts.begin(), sparse_layouts.end(), layout);
  if (found == sparse_layouts.end())
    fail(ErrorCode::unsupported, "the layout {} is unknown to this reader", quote(layout));
  auto parts = std::make_shared<Sparse>(Sparse{.layout = static_cast<SparseLayout>(found - sparse_layouts.begin())});
  const bool is_coo = parts->layout == SparseLayout::coo;
  Arguments data = arguments[1]->as_sequence(is_coo ? 3 : 4);
  if (!is_coo) {
    parts->starts = require(*data[0], depth);
    data = data.subspan(1);
  }
  parts->indices = require(*data[0], depth);
  parts->values = require(*data[1], depth);
  parts->coalesced = is_coo && data.size() > 3 && is_true(data[3]);
  return {.dtype = parts->values.dtype, .shape = data[2]->as_integers(), .sparse = parts};
}

Tensor TensorRebuilder::require(const Item& node, unsigned depth) {
  std::optional<RebuiltTensor> found = find(node, depth + 1);
  if (!found) fail(ErrorCode::unsupported, "a part of it is no tensor that this reader knows");
  found->tensor.residue = {};
  return std::move(found->tensor);
}

std::optional<RebuiltTensor> TensorRebuilder::call(std::string_view function, Arguments arguments, unsigned depth) {
  check_wrapping(depth);
  const auto is = [&](std::string_view name, std::size_t fewest) {
    if (!function.starts_with("torch._") || function.substr(function.rfind('.') + 1) != name) return false;
    if (arguments.size() < fewest) fail(ErrorCode::corrupt, "the pickle gives {} too few arguments", name);
    return true;
  };
  std::optional<RebuiltTensor> result;
  if (is("_rebuild_tensor_v2", 6) || is("_rebuild_tensor", 4)) {
    apply_flags(result.emplace(RebuiltTensor{dense(arguments, std::nullopt)}).tensor, arguments, 6);
  } else if (is("_rebuild_tensor_v3", 7)) {
    apply_flags(result.emplace(RebuiltTensor{dense(arguments, torch_dtype(*arguments[6]))}).tensor, arguments, 7);
  } else if (is("_rebuild_qtensor", 5)) {
    result = {quantized(arguments, depth)};
  } else if (is("_rebuild_sparse_tensor", 2) || is("_rebuild_sparse_csr_tensor", 2)) {
    result = {sparse(arguments, depth)};
  } else if (is("_rebuild_parameter", 2) || is("_rebuild_parameter_with_state", 4)) {
    result = find(*arguments[0], depth + 1);
    if (result) result->tensor.residue = role_residue(is_true(arguments[1]) ? role::parameter : role::frozen_parameter);
    if (result && arguments.size() > 3) result->attributes = arguments[3];
  } else if (is("_rebuild_from_type_v2", 4) || is("_rebuild_from_type", 4)) {
    result = call(arguments[0]->text, arguments[2]->as_sequence(), depth + 1);
    if (result) result->attributes = arguments[3];
    if (result && arguments[1]->text != "torch.Tensor") result->subclass = arguments[1]->text;
  } else if (is("_rebuild_device_tensor_from_cpu_tensor", 2) || is("_rebuild_device_tensor_from_numpy", 2)) {
    // NumPy has no bfloat16, so such a tensor was widened before it was saved.
    result = {cast(require(*arguments[0], depth), torch_dtype(*arguments[1]))};
  }
  return result;
}

/// Before version 1.0, torch pickled tensors and parameters as instances of their classes.
std::optional<RebuiltTensor> TensorRebuilder::find_old_instance(const Item& node, unsigned depth) {
  const std::string_view class_name = node.callee();
  if (!class_name.starts_with("torch.") || source_.as_first_release) return std::nullopt;
  const Item* state = node.call->state;
  // The state is (storage, offset, shape, strides).
  if (class_name.ends_with("Tensor") && is_tuple_of(state, 4) && state->items[0]->kind == Kind::persistent_id)
    return RebuiltTensor{dense(state->items, std::nullopt)};
  const bool is_parameter = class_name == "torch.nn.parameter.Parameter";
  if (!is_parameter && class_name != "torch.autograd.variable.Variable") return std::nullopt;

  const Arguments arguments = node.arguments(0);
  const Item* data = arguments.empty() ? nullptr : arguments[0];
  bool requires_grad = arguments.size() > 1 ? is_true(arguments[1]) : is_parameter;
  if (is_tuple_of(state, 5)) {  // (data, gradient, hooks, requires_grad, volatile)
    data = state->items[0];
    requires_grad = is_true(state->items[3]);
  } else if (is_tuple_of(state, 3)) {  // (requires_grad, volatile, hooks)
    requires_grad = is_true(state->items[0]);
  }
  check_wrapping(depth);
  std::optional<RebuiltTensor> result = data == nullptr ? std::nullopt : find(*data, depth + 1);
  if (!result) return std::nullopt;
  if (is_parameter) result->tensor.residue = role_residue(requires_grad ? role::parameter : role::frozen_parameter);
  if (!is_parameter && requires_grad) result->tensor.residue = role_residue(role::requires_grad);
  if (state != nullptr && state->kind == Kind::dict) result->attributes = state;
  return result;
}

std::optional<RebuiltTensor> TensorRebuilder::find(const Item& node, unsigned depth) {
  if (node.kind != Kind::call && node.kind != Kind::persistent_id) return std::nullopt;
  std::optional<RebuiltTensor> result;
  if (node.callee().starts_with("torch._")) {
    result = call(node.callee(), node.arguments(0), depth);
  } else if (std::optional<Tensor> storage = find_storage(node, std::nullopt)) {
    result = {std::move(*storage)};
  } else if (std::optional<Tensor> array = find_numpy_array(node)) {
    result = {std::move(*array)};
  } else {
    result = find_old_instance(node, depth);
  }
  if (result) node.is_accounted_for = true;
  return result;
}

}  // namespace tensorctl::pytorch
