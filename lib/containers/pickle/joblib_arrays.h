// joblib writes the elements of an array straight after the object that describes it, between the pickle's opcodes.
#pragma once

#include <optional>
#include <string_view>

#include "containers/pickle/pickle_parser.h"

namespace tensorctl::pickle {

inline constexpr std::string_view joblib_array_class = "NumpyArrayWrapper";

/// The parser gives such an object its elements as its one appended item.
[[nodiscard]] bool is_joblib_array(const Node& node);

/// True if a count of padding bytes, and those, come before the elements.
[[nodiscard]] bool has_joblib_padding(const Node& array);

/// Nothing for an array with Python objects in it, which a whole pickle follows instead. Throws Error: corrupt, limit.
[[nodiscard]] std::optional<std::uint64_t> find_joblib_byte_size(const Node& array, const Limits& limits);

}  // namespace tensorctl::pickle
