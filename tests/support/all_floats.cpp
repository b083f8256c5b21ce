#include <bit>
#include <cmath>

#include "numeric/kernels.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

struct SixteenBits {
  int mantissa_bits;
  int bias;
  std::uint32_t infinity;

  /// By the definition, with infinity standing for the next power of two.
  [[nodiscard]] double value_of(std::uint32_t code) const {
    const int exponent = static_cast<int>(code >> mantissa_bits);
    const std::uint32_t one = 1U << mantissa_bits;
    return std::ldexp(code % one + (exponent == 0 ? 0 : one), std::max(exponent, 1) - bias - mantissa_bits);
  }

  /// The codes for `count` magnitudes from `first` on, from the points halfway between neighbours.
  [[nodiscard]] std::vector<std::uint16_t> round(std::uint32_t first, std::uint32_t count, std::uint32_t& code) const {
    constexpr std::uint32_t first_nan = 0x7F800001;
    std::vector<std::uint16_t> codes;
    codes.reserve(count);
    while (codes.size() < count) {
      const auto next = static_cast<std::uint32_t>(first + codes.size());
      if (next >= first_nan) {
        const std::uint32_t payload = (next & 0x7FFFFF) >> (23 - mantissa_bits);
        codes.push_back(static_cast<std::uint16_t>(infinity | 1U << (mantissa_bits - 1) | payload));
        continue;
      }
      const auto halfway = static_cast<float>((value_of(code) + value_of(code + 1)) / 2);
      const std::uint32_t end = code == infinity ? first_nan : std::bit_cast<std::uint32_t>(halfway) + (code + 1) % 2;
      codes.resize(std::min(end - first, count), static_cast<std::uint16_t>(code));
      if (end - first <= count) ++code;
    }
    return codes;
  }
};

// Run it with: tensorctl_tests --no-skip --test-case='all floats*'
TEST_CASE("all floats: each of the 2^32 rounds to the nearest f16 and bf16, on every target" * doctest::skip()) {
  constexpr std::uint32_t batch = 1 << 16;
  constexpr std::uint32_t sign = 1U << 31;
  const std::array<SixteenBits, 2> formats = {{{10, 15, 0x7C00}, {7, 127, 0x7F80}}};
  std::array<std::uint32_t, 2> codes{};
  std::vector<std::uint32_t> inputs(batch);
  std::vector<std::uint16_t> found(batch);
  const std::vector<const Kernels*> targets = supported_kernels();
  for (std::uint32_t first = 0; first != sign; first += batch) {
    std::array expected = {formats[0].round(first, batch, codes[0]), formats[1].round(first, batch, codes[1])};
    for (const std::uint32_t start : {first, first | sign}) {
      // Through pointers, since the tests are not optimised.
      std::uint32_t* input = inputs.data();
      for (std::uint32_t index = 0; index < batch; ++index) input[index] = start + index;
      for (std::size_t format = 0; format < formats.size(); ++format) {
        std::uint16_t* code = expected.at(format).data();
        for (std::uint32_t index = 0; start != first && index < batch; ++index) code[index] |= 0x8000U;
        for (const Kernels* target : targets) {
          const auto narrow = format == 0 ? target->floats.f32_to_f16 : target->floats.f32_to_bf16;
          narrow(std::as_bytes(std::span(inputs)).data(), std::as_writable_bytes(std::span(found)).data(), batch);
          REQUIRE_MESSAGE((found == expected.at(format)), target->target, ", format ", format, ", from ", start);
        }
      }
    }
  }
  for (const Kernels* target : targets) MESSAGE("checked ", target->target);
}

}  // namespace
}  // namespace tensorctl::testing
