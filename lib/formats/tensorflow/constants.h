// The values of Const nodes.
#pragma once

#include <optional>

#include "containers/protobuf/wire_file.h"

namespace tensorctl::tensorflow {

/// A TensorProto as an unnamed tensor. Nothing for a type that we lack, such as a resource.
[[nodiscard]] std::optional<Tensor> read_constant(WireFile& file, ByteRange message);

}  // namespace tensorctl::tensorflow
