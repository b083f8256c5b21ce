// Recognises the calls that rebuild an array or a dtype.
#include "formats/pytorch/pickled_arrays.h"

#include <algorithm>

#include "containers/pickle/joblib_arrays.h"
#include "core/checked.h"
#include "formats/kit/arrays/named_dtypes.h"
#include "tensorctl/content.h"

namespace tensorctl::pytorch {
namespace {

/// These take NumPy's own function, its arguments and its state as their first three arguments.
bool wraps_an_array(std::string_view callee) {
  return (callee.starts_with("dill.") && callee.ends_with("._create_array")) ||
         (callee.starts_with("jax.") && callee.ends_with("._reconstruct_array"));
}

/// The state is (version, shape, dtype, Fortran order, data).
std::optional<ArrayParts> parts_in_state(const pickle::Node* state, bool is_wrapped) {
  if (state == nullptr || state->kind != pickle::Kind::tuple || state->items.size() != 5) return std::nullopt;
  const std::vector<const pickle::Node*>& items = state->items;
  return ArrayParts{items[1], items[2], items[4], items[3]->as_integer() != 0, nullptr, is_wrapped};
}

void restore_axes(Tensor& tensor, const Shape& order) {
  const Shape stored = tensor.shape;
  const Shape strides = row_major_strides(stored);
  tensor.strides = strides;
  for (std::size_t axis = 0; axis < stored.size(); ++axis) {
    const auto position = std::find(order.begin(), order.end(), static_cast<std::int64_t>(axis));
    if (order.size() != stored.size() || position == order.end()) fail(ErrorCode::corrupt, "its axes are in no order");
    tensor.shape[static_cast<std::size_t>(position - order.begin())] = stored[axis];
    tensor.strides[static_cast<std::size_t>(position - order.begin())] = strides[axis];
  }
}

}  // namespace

bool ArrayParts::holds_objects() const {
  return data->kind == pickle::Kind::list && find_numpy_descr(*dtype).starts_with("|O");
}

bool is_numpy_function(std::string_view callee, std::string_view name) {
  return (callee.starts_with("numpy.core.") || callee.starts_with("numpy._core.")) &&
         callee.substr(callee.rfind('.') + 1) == name;
}

std::optional<ArrayParts> find_array_parts(const pickle::Node& node) {
  const std::string_view callee = node.callee();
  if (is_numpy_function(callee, "_reconstruct")) return parts_in_state(node.call->state, false);
  if (wraps_an_array(callee) && node.arguments(0).size() >= 3) return parts_in_state(node.arguments(3)[2], true);
  if (pickle::is_joblib_array(node) && node.call->appended.size() == 1)
    return ArrayParts{&node.at("shape"), &node.at("dtype"), node.call->appended.front(), node.at("order").text == "F"};
  if (!is_numpy_function(callee, "_frombuffer")) return std::nullopt;
  // The arguments are data, dtype, shape, the letter of the order, and after "K" the axes.
  const auto arguments = node.arguments(4);
  const bool has_axes = arguments.size() > 4 && arguments[3]->text == "K";
  return ArrayParts{arguments[2], arguments[1], arguments[0], arguments[3]->text == "F",
                    has_axes ? arguments[4] : nullptr};
}

bool is_array(const pickle::Node& node) {
  const std::string_view callee = node.callee();
  return (callee.starts_with("numpy.") && (callee.ends_with("reconstruct") || callee.ends_with("._frombuffer"))) ||
         wraps_an_array(callee) || pickle::is_joblib_array(node) || callee.ends_with(".NDArrayWrapper") ||
         callee.ends_with(".ZNDArrayWrapper");
}

std::string find_numpy_descr(const pickle::Node& node) {
  if (node.callee() != "numpy.dtype" || node.call->state == nullptr) return {};
  const pickle::Node& name = *node.arguments(1)[0];
  if (name.kind != pickle::Kind::text) return {};
  return text("{:.1}{:.16}", node.call->state->as_sequence(2)[1]->as_text(), name.text);
}

std::optional<NumpyType> find_pickled_type(const pickle::Node& node) {
  if (const std::optional<NumpyType> own = find_numpy_type(find_numpy_descr(node))) return own;
  if (node.callee() != "numpy.dtype" || node.call->state == nullptr) return std::nullopt;
  // JAX and TensorFlow had these types under the same names before ml_dtypes did.
  const std::string_view scalar_class = node.arguments(1)[0]->text;
  const std::optional<DType> dtype = find_named_dtype(scalar_class.substr(scalar_class.rfind('.') + 1));
  if (!dtype || tensorctl::find_numpy_descr(*dtype)) return std::nullopt;
  return NumpyType{*dtype, 'V', stored_element_bytes(*dtype), node.call->state->as_sequence(2)[1]->text == ">"};
}

Tensor array_tensor(const ArrayParts& parts, const NumpyType& type, const StoragePtr& data, const Limits& limits) {
  const bool needs_packing = info(type.dtype).block_elements > 1;
  Tensor tensor = numpy_tensor(needs_packing ? NumpyType{DType::u8, 'u', 1} : type, parts.shape->as_integers(),
                               parts.is_fortran_order, data, limits);
  if (parts.axes != nullptr) restore_axes(tensor, parts.axes->as_integers());
  return needs_packing ? named_dtype_tensor(type.dtype, tensor.shape, content_of(tensor)) : tensor;
}

}  // namespace tensorctl::pytorch
