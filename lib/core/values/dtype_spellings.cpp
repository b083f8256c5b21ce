// The names that torch, NumPy and JAX give to dtypes.
#include <array>
#include <utility>

#include "core/ascii.h"
#include "core/values/outer_spaces.h"
#include "tensorctl/dtype.h"

namespace tensorctl {

std::optional<DType> find_dtype_as_spelled(std::string_view spelling) {
  constexpr auto aliases = std::to_array<std::pair<std::string_view, DType>>({
      {"double", DType::f64},
      {"float", DType::f32},
      {"half", DType::f16},
      {"bfloat16", DType::bf16},
      {"f8_e4m3fn", DType::f8_e4m3},
      {"f8_e8m0fnu", DType::f8_e8m0},
  });
  std::string name = lower_case(without_outer_spaces(spelling.substr(spelling.rfind('.') + 1)));
  for (const std::string_view start : {"float", "fp"}) {
    if (name.starts_with(start) && name != start) name.replace(0, start.size(), "f");
  }
  for (const auto& [alias, dtype] : aliases) {
    if (alias == name) return dtype;
  }
  return find_dtype(name);
}

}  // namespace tensorctl
