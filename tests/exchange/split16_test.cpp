#include <bit>
#include <cmath>
#include <numeric>

#include "numeric/kernels.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

constexpr std::array encodings = {Encoding16::f16, Encoding16::bf16, Encoding16::bigdl};

float plain_widen(Encoding16 encoding, std::uint16_t code) {
  if (encoding == Encoding16::bigdl) code = __builtin_bswap16(code);
  if (encoding != Encoding16::f16) return std::bit_cast<float>(std::uint32_t{code} << 16U);
  const int exponent = code >> 10 & 31;
  const auto fraction = static_cast<float>(code & 1023);
  const float size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                     : exponent == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(1024 + fraction, exponent - 25);
  return code >= 0x8000 ? -size : size;
}

/// Searches the codes, which ascend with the size of the number.
std::uint16_t plain_narrow(Encoding16 encoding, float value) {
  const auto top = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16U);
  if (encoding == Encoding16::bigdl) return __builtin_bswap16(top);
  const int infinity = encoding == Encoding16::f16 ? 0x7C00 : 0x7F80;
  const auto size_of = [&](int code) {
    return code < infinity               ? double{plain_widen(encoding, static_cast<std::uint16_t>(code))}
           : encoding == Encoding16::f16 ? 0x1p16
                                         : 0x1p128;
  };
  int below = 0;
  for (int step = 0x4000; step != 0; step /= 2)
    below += below + step < infinity && size_of(below + step) <= std::abs(value) ? step : 0;
  const double middle = (size_of(below) + size_of(below + 1)) / 2;
  const bool goes_up = std::abs(value) > middle || (std::abs(value) == middle && below % 2 == 1);
  return static_cast<std::uint16_t>((below + (goes_up ? 1 : 0)) | (top & 0x8000));
}

std::string all_bytes(const Split16Tensor& tensor) {
  const SplitBytes bytes = tensor.bytes();
  return {reinterpret_cast<const char*>(bytes.view().data()), bytes.view().size()};
}

TEST_CASE("split16: random operations agree with one plain array") {
  std::mt19937_64 random(16);
  for (int round = 0; round < 90; ++round) {
    CAPTURE(round);
    const Encoding16 encoding = encodings.at(static_cast<std::size_t>(round % 3));
    const std::size_t size = random() % 200;
    const std::size_t splits = 1 + random() % 9;
    const std::vector<float> source = random_weights(size + 50, random());
    const std::vector<double> wide_source(source.begin(), source.end());
    Split16Tensor tensor(size, splits, encoding);
    for (std::size_t split = 0; split < splits; ++split)
      CHECK(tensor.splits()[split].size() == 2 * (size / splits + (split < size % splits ? 1 : 0)));

    std::vector<std::uint16_t> expected(size);
    for (int step = 0; step < 8; ++step) {
      const std::size_t offset = random() % (size + 1);
      const std::size_t count = random() % (size - offset + 1);
      const std::size_t other = random() % 50;
      std::vector<std::uint16_t> codes(count);
      for (std::size_t index = 0; index < count; ++index) codes[index] = plain_narrow(encoding, source[other + index]);
      if (step % 2 == 0) {
        step % 4 == 0 ? tensor.compress(source, {other, offset, count})
                      : tensor.compress(wide_source, {other, offset, count});
        std::copy(codes.begin(), codes.end(), expected.data() + offset);
      } else {
        tensor.add(std::as_bytes(std::span(codes)), offset);
        for (std::size_t index = 0; index < count; ++index) {
          expected[offset + index] = plain_narrow(
              encoding, plain_widen(encoding, expected[offset + index]) + plain_widen(encoding, codes[index]));
        }
      }
      REQUIRE((all_bytes(tensor) == raw(expected)));

      std::vector<float> floats(size + 50, 7);
      std::vector<double> doubles(size + 50, 7);
      std::vector<float> expected_floats = floats;
      tensor.decompress(floats, {offset, other, count});
      tensor.decompress(doubles, {offset, other, count});
      for (std::size_t index = 0; index < count; ++index)
        expected_floats[other + index] = plain_widen(encoding, expected[offset + index]);
      CHECK((floats == expected_floats));
      CHECK(std::equal(doubles.begin(), doubles.end(), expected_floats.begin()));
    }
  }
}

TEST_CASE("split16: every target adds every code as plain arithmetic does") {
  std::vector<std::uint16_t> every(65'536 + 5);
  std::iota(every.begin(), every.end(), 0);
  std::vector<std::uint16_t> addends = every;
  std::shuffle(addends.begin(), addends.end(), std::mt19937(1));
  for (std::size_t index = 0; index < every.size(); index += 2)
    addends[index] = static_cast<std::uint16_t>(index + 0x301);
  for (const Encoding16 encoding : encodings) {
    std::vector<std::optional<std::uint16_t>> expected;
    for (std::size_t index = 0; index < every.size(); ++index) {
      const float sum = plain_widen(encoding, every[index]) + plain_widen(encoding, addends[index]);
      expected.push_back(std::isnan(sum) ? std::nullopt : std::optional(plain_narrow(encoding, sum)));
    }
    for (const Kernels* set : supported_kernels()) {
      CAPTURE(set->target);
      std::vector<std::uint16_t> sums = every;
      set->sixteen_bits.at(static_cast<std::size_t>(encoding))
          .add(std::as_bytes(std::span(addends)).data(), std::as_writable_bytes(std::span(sums)).data(), sums.size());
      CHECK(std::equal(sums.begin(), sums.end(), expected.begin(),
                       [&](std::uint16_t sum, std::optional<std::uint16_t> wanted) {
                         return wanted ? sum == *wanted : std::isnan(plain_widen(encoding, sum));
                       }));
    }
  }
}

TEST_CASE("split16: threads give the same sums, and a tensor the same values") {
  const std::vector<float> values = random_weights(1'300'001, 2);
  Split16Tensor alone(values.size(), 3, Encoding16::bf16);
  alone.compress(values);
  Split16Tensor together(make_tensor("", {1'300'001}, values), 7, Encoding16::bf16);
  const SplitBytes addends = alone.bytes();
  alone.add(addends.view());
  together.parallel_add(addends.view(), 3);
  CHECK((all_bytes(alone) == all_bytes(together)));
  CHECK(all_bytes(Split16Tensor(make_tensor("", {1}, std::vector{1.9999}), 2, Encoding16::bigdl)) == "\x3F\xFF");
}

TEST_CASE("split16: bytes inside one split are not copied, and a bad range changes nothing") {
  std::array<std::byte, 10> memory{};
  Split16Tensor tensor({std::span(memory).first(6), std::span(memory).last(4)});
  const SplitBytes inside = tensor.bytes(3, 2);
  CHECK(inside.view().data() == &memory[6]);
  CHECK(tensor.bytes(2, 2).is_copy());

  std::vector<float> ones(5, 1);
  const std::vector<std::uint16_t> codes(3, 0x3C00);
  const auto refused = [](const std::function<void()>& work) {
    CHECK(error_of(work).code() == ErrorCode::invalid_argument);
  };
  refused([&] { tensor.compress(ones, {0, 1, 5}); });
  refused([&] { tensor.compress(ones, {1, 0, 5}); });
  refused([&] { tensor.compress(ones, {0, UINT64_MAX, 2}); });
  refused([&] { tensor.decompress(ones, {2, 0, 4}); });
  refused([&] { tensor.add(std::as_bytes(std::span(codes)), 3); });
  refused([&] { tensor.add(std::as_bytes(std::span(codes))); });
  refused([&] { Split16Tensor({std::span(memory).first(4), std::span(memory).last(6)}); });
  refused([] { Split16Tensor(4, 0); });
  CHECK((memory == std::array<std::byte, 10>{}));
  CHECK((ones == std::vector<float>(5, 1)));
}

}  // namespace
}  // namespace tensorctl::testing
