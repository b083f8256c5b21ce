// The checks on a pair of factors that need no model.
#include "ops/lora/adapter.h"

#include "core/fail.h"

namespace tensorctl::lora {

std::uint64_t rank_of(const Factors& factors) {
  if (factors.down == nullptr || factors.up == nullptr) {
    fail(ErrorCode::corrupt, "the module {} lacks its factor {}", quote(factors.module),
         factors.down == nullptr ? "A (lora_down)" : "B (lora_up)");
  }
  const Shape& down = factors.down->shape;
  const Shape& up = factors.up->shape;
  const bool fit = down.size() >= 2 && up.size() >= 2 && element_count(down) != 0 && element_count(up) != 0 &&
                   up[1] == down[0] && element_count(std::span(up).subspan(2)) == 1;
  if (!fit) {
    fail(ErrorCode::corrupt, "the factors of {} have the shapes {} and {}, which share no rank", quote(factors.module),
         shape_text(down), shape_text(up));
  }
  return static_cast<std::uint64_t>(down[0]);
}

}  // namespace tensorctl::lora
