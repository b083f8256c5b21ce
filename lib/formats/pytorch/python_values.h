// The small Python types whose meaning we know. Each becomes a value with its class as the exact type.
#pragma once

#include <optional>

#include "formats/pytorch/tensor_rebuilder.h"
#include "tensorctl/value.h"

namespace tensorctl::pytorch {

[[nodiscard]] Value with_exact_type(Value value, std::string_view type);

/// None, a number, text, bytes, a global, a NumPy scalar, a complex number, a size, a device or a path.
[[nodiscard]] std::optional<Value> find_leaf_value(const pickle::Node& node, TensorRebuilder& rebuilder);

}  // namespace tensorctl::pytorch
