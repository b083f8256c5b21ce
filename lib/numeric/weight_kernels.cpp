// Compiles the weight kernels for each instruction set, as kernels.cpp does for the others.
#include "numeric/weight_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "numeric/kernels.h"

#define HWY_IS_DEBUG_BUILD 0
#if !defined(__x86_64__)
#define HWY_COMPILE_ONLY_STATIC
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/weight_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::weights::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#include "numeric/kernels/loops.inc"
// The rest need the loops.
#include "numeric/kernels/codes.inc"
#include "numeric/kernels/product.inc"

constexpr WeightKernels table(std::string_view target) {
  return {target,  f8_to_f32,          unpack_fields, unpack_high_nibbles_first, bytes_to_f32,
          look_up, word_fields_to_f32, scale_runs,    scale_scattered,           add_product};
}

}  // namespace tensorctl::weights::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {
namespace weights {
namespace {

constexpr std::array compiled {
#if defined(__x86_64__) && (HWY_TARGETS & HWY_AVX3)
  N_AVX3::table("avx512"),
#endif
#if defined(__x86_64__) && (HWY_TARGETS & HWY_AVX2)
      N_AVX2::table("avx2"),
#endif
#if defined(__x86_64__) && (HWY_TARGETS & HWY_SSE4)
      N_SSE4::table("sse4"),
#endif
      HWY_STATIC_DISPATCH(table)("baseline")
};

}  // namespace
}  // namespace weights

std::vector<const WeightKernels*> supported_weight_kernels() {
  std::vector<const WeightKernels*> supported;
  for (const Kernels* others : supported_kernels()) {
    for (const WeightKernels& set : weights::compiled) {
      if (set.target == others->target) supported.push_back(&set);
    }
  }
  return supported;
}

const WeightKernels& weight_kernels() {
  static const WeightKernels& fastest = *supported_weight_kernels().front();
  return fastest;
}

}  // namespace tensorctl
#endif
