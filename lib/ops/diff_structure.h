// The differences that are not in values. Each function returns printable lines.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

[[nodiscard]] std::vector<std::string> diff_graphs(const Graph& a, const Graph& b);
/// Among the tensors that both have.
[[nodiscard]] std::vector<std::string> diff_sharing(const Checkpoint& a, const Checkpoint& b);
[[nodiscard]] std::vector<std::string> diff_metadata(const Value& a, const Value& b);

}  // namespace tensorctl
