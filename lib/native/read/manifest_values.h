// Decodes the trees of the manifest: metadata and graphs. Field numbers are those of checkpoint.proto.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "tensorctl/error.h"
#include "tensorctl/graph.h"
#include "tensorctl/limits.h"

namespace tensorctl::native {

/// Encoded messages, in the order of their repeated field.
using Messages = std::span<const std::string_view>;

[[nodiscard]] Residue decode_residue(std::string_view message);
[[nodiscard]] Value decode_tree(Messages values, const Limits& limits);
[[nodiscard]] std::optional<Graph> decode_graphs(Messages graphs, const Limits& limits);

/// Throws unless `decimal` is an integer as JSON would spell it.
void require_decimal(std::string_view decimal, ErrorCode code);

}  // namespace tensorctl::native
