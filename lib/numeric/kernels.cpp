// Compiles the kernels for each instruction set, and picks one at first use.
#include "numeric/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

// Highway's headers are used without its library, which would cost milliseconds at every start. Its debug assertions
// and its own CPU detection are in that library.
#define HWY_IS_DEBUG_BUILD 0
#if !defined(__x86_64__)
#define HWY_COMPILE_ONLY_STATIC
#endif

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#include "numeric/kernels/loops.inc"
// The rest need the loops.
#include "numeric/kernels/compare.inc"
#include "numeric/kernels/floats.inc"
#include "numeric/kernels/planes.inc"
#include "numeric/kernels/sixteen_bits.inc"
#include "numeric/kernels/statistics.inc"
#include "numeric/kernels/transpose.inc"

constexpr Kernels table(std::string_view target) {
  return {target,
          float_kernels,
          plane_kernels,
          compare_kernels,
          statistics_kernels<float>,
          statistics_kernels<double>,
          sixteen_bit_kernels,
          transpose};
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> supported;
#if defined(__x86_64__)
  // Each test covers what the compiler may use for that target; the AVX2 CPUs all have F16C as well.
  const bool has_sse4 =
      __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("aes");
  const bool has_avx2 =
      has_sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#if HWY_TARGETS & HWY_AVX3
  static constexpr Kernels avx512 = N_AVX3::table("avx512");
  if (has_avx512) supported.push_back(&avx512);
#endif
#if HWY_TARGETS & HWY_AVX2
  static constexpr Kernels avx2 = N_AVX2::table("avx2");
  if (has_avx2) supported.push_back(&avx2);
#endif
#if HWY_TARGETS & HWY_SSE4
  static constexpr Kernels sse4 = N_SSE4::table("sse4");
  if (has_sse4) supported.push_back(&sse4);
#endif
#endif
  static constexpr Kernels baseline = HWY_STATIC_DISPATCH(table)("baseline");
  supported.push_back(&baseline);
  return supported;
}

const Kernels& kernels() {
  static const Kernels& fastest = *supported_kernels().front();
  return fastest;
}

}  // namespace tensorctl
#endif
