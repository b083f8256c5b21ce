// How NumPy's arrays and dtypes lie in a pickle, whether NumPy, dill or JAX put them there.
#pragma once

#include <optional>
#include <string>

#include "containers/npy/numpy_array.h"
#include "containers/pickle/pickle_parser.h"

namespace tensorctl::pytorch {

struct ArrayParts {
  const pickle::Node* shape = nullptr;
  const pickle::Node* dtype = nullptr;
  /// Bytes, or for an array of objects a list in row-major order.
  const pickle::Node* data = nullptr;
  bool is_fortran_order = false;
  /// Where the axes lie in any other order, the permutation that restores them. May be null.
  const pickle::Node* axes = nullptr;
  /// The array is inside a call of another library.
  bool is_wrapped = false;

  [[nodiscard]] bool holds_objects() const;
};

[[nodiscard]] std::optional<ArrayParts> find_array_parts(const pickle::Node& node);
/// Also true for the arrays that find_array_parts() does not know, such as masked ones.
[[nodiscard]] bool is_array(const pickle::Node& node);

/// The descr of a pickled numpy.dtype, such as "<f4". Empty for any other node, and for the dtypes of ml_dtypes.
[[nodiscard]] std::string find_numpy_descr(const pickle::Node& node);
/// Also for the dtypes of ml_dtypes. Nothing where no dtype of ours matches.
[[nodiscard]] std::optional<NumpyType> find_pickled_type(const pickle::Node& node);
/// True if `callee` is NumPy's function of this name, in the module of any version.
[[nodiscard]] bool is_numpy_function(std::string_view callee, std::string_view name);

/// Throws Error: corrupt, limit.
[[nodiscard]] Tensor array_tensor(const ArrayParts& parts, const NumpyType& type, const StoragePtr& data,
                                  const Limits& limits);

}  // namespace tensorctl::pytorch
