// Works out from the pickled shape and dtype how many bytes follow.
#include "containers/pickle/joblib_arrays.h"

#include "containers/pickle/pickle_lines.h"
#include "core/checked.h"
#include "tensorctl/tensor.h"

namespace tensorctl::pickle {

bool is_joblib_array(const Node& node) {
  const std::string_view callee = node.callee();
  return callee.ends_with(joblib_array_class) && callee.find("joblib.numpy_pickle.") != std::string_view::npos;
}

bool has_joblib_padding(const Node& array) {
  const Node* alignment = array.find("numpy_array_alignment_bytes");
  return alignment != nullptr && alignment->kind != Kind::none;
}

std::optional<std::uint64_t> find_joblib_byte_size(const Node& array, const Limits& limits) {
  // A dtype's state is (version, byte order, subarray, names, fields, size, alignment, flags).
  constexpr std::size_t size_at = 5;
  constexpr std::size_t flags_at = 7;
  constexpr std::int64_t has_objects_flag = 1;
  const Node& dtype = array.at("dtype");
  const std::string_view code = dtype.arguments(1)[0]->text;
  if (dtype.call->state == nullptr)
    fail(ErrorCode::unsupported, "joblib arrays of the dtype {} are not read", quote(dtype.callee()));
  const auto state = dtype.call->state->as_sequence(flags_at + 1);
  if ((state[flags_at]->as_integer() & has_objects_flag) != 0) return std::nullopt;
  // The built-in numbers have their size only in their code, such as "f8".
  const std::int64_t stated = state[size_at]->as_integer();
  const auto item_bytes = stated >= 0 ? std::optional(static_cast<std::uint64_t>(stated))
                                      : find_number<std::uint64_t>(code.substr(code.empty() ? 0 : 1));
  if (!item_bytes) fail(ErrorCode::corrupt, "the dtype {} of a joblib array has no size", quote(code));
  check_limit(array.at("shape").as_sequence().size(), limits.max_rank, "the rank", "max_rank");
  return checked_mul(element_count(array.at("shape").as_integers()), *item_bytes);
}

}  // namespace tensorctl::pickle
