// The differences that are not in values. Each function returns printable lines.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// The tensor of `other` that is named like this one of `own`, or null.
[[nodiscard]] const Tensor* find_namesake(const Checkpoint& own, const Tensor& tensor, const Checkpoint& other);

[[nodiscard]] std::vector<std::string> diff_graphs(const Graph& a, const Graph& b);
/// Among the tensors that both have.
[[nodiscard]] std::vector<std::string> diff_sharing(const Checkpoint& a, const Checkpoint& b);
[[nodiscard]] std::vector<std::string> diff_metadata(const Value& a, const Value& b);

}  // namespace tensorctl
