#include "numeric/kernels.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "core/checked.h"
#include "numeric/numbers.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

constexpr Minifloat brain_format{8, 7, 127, Minifloat::Specials::ieee};

/// The reference, from the definition of a float. It also gives the first value past the largest.
double magnitude_of(int code, const Minifloat& format) {
  const int exponent = code >> format.mantissa_bits;
  const double fraction = std::ldexp(code & ((1 << format.mantissa_bits) - 1), -format.mantissa_bits);
  return exponent == 0 ? std::ldexp(fraction, 1 - format.bias) : std::ldexp(1 + fraction, exponent - format.bias);
}

struct RoundingCases {
  std::vector<float> inputs;
  std::vector<int> codes;
};

/// Every value of the format, every tie between two of them, and the floats on either side of each tie.
RoundingCases rounding_cases(const Minifloat& format) {
  RoundingCases cases;
  const auto add = [&](float input, int code) {
    const bool has_no_minus_zero = format.specials == Minifloat::Specials::nan_for_minus_zero;
    cases.inputs.insert(cases.inputs.end(), {input, -input});
    cases.codes.insert(cases.codes.end(), {code, code == 0 && has_no_minus_zero ? 0 : code | format.sign_bit()});
  };
  for (int code = 0; code <= format.largest(); ++code) {
    const auto tie = static_cast<float>((magnitude_of(code, format) + magnitude_of(code + 1, format)) / 2);
    add(static_cast<float>(magnitude_of(code, format)), code);
    add(std::nextafter(tie, 0.0F), code);
    add(tie, code + code % 2);
    add(std::nextafter(tie, INFINITY), code + 1);
  }
  add(std::numeric_limits<float>::denorm_min(), 0);
  add(std::numeric_limits<float>::max(), format.largest() + 1);
  add(INFINITY, format.largest() + 1);
  return cases;
}

template <class To, class From, class Kernel>
std::vector<To> through(const std::vector<From>& inputs, const Kernel& kernel) {
  std::vector<To> outputs(inputs.size());
  kernel(std::as_bytes(std::span(inputs)).data(), std::as_writable_bytes(std::span(outputs)).data(), inputs.size());
  return outputs;
}

template <class Check>
void on_every_target(const Check& check) {
  for (const Kernels* target : supported_kernels()) {
    INFO("target ", target->target);
    check(*target);
  }
}

TEST_CASE("kernels: narrowing rounds to nearest even") {
  const RoundingCases half = rounding_cases(half_format);
  const RoundingCases brain = rounding_cases(brain_format);
  on_every_target([&](const Kernels& target) {
    CHECK(through<std::uint16_t>(half.inputs, target.floats.f32_to_f16) ==
          std::vector<std::uint16_t>(half.codes.begin(), half.codes.end()));
    CHECK(through<std::uint16_t>(brain.inputs, target.floats.f32_to_bf16) ==
          std::vector<std::uint16_t>(brain.codes.begin(), brain.codes.end()));
    for (const DType dtype : {DType::f8_e4m3, DType::f8_e5m2, DType::f8_e4m3fnuz, DType::f8_e5m2fnuz}) {
      CAPTURE(dtype);
      const RoundingCases cases = rounding_cases(*find_minifloat(dtype));
      const auto narrow = [&](const std::byte* from, std::byte* to, std::size_t count) {
        target.floats.f32_to_f8(from, to, count, *find_minifloat(dtype));
      };
      CHECK(through<std::uint8_t>(cases.inputs, narrow) ==
            std::vector<std::uint8_t>(cases.codes.begin(), cases.codes.end()));
      CHECK(std::isnan(find_value_table(dtype)[through<std::uint8_t>(std::vector{NAN}, narrow)[0]]));
    }
  });
}

TEST_CASE("kernels: a NaN stays a NaN, with its sign and the top of its payload") {
  const std::vector<std::uint32_t> nans = {0x7F800001, 0xFFC00000, 0x7FFFFFFF, 0x7FA50000};
  on_every_target([&](const Kernels& target) {
    CHECK(through<std::uint16_t>(nans, target.floats.f32_to_f16) ==
          std::vector<std::uint16_t>{0x7E00, 0xFE00, 0x7FFF, 0x7F28});
    CHECK(through<std::uint16_t>(nans, target.floats.f32_to_bf16) ==
          std::vector<std::uint16_t>{0x7FC0, 0xFFC0, 0x7FFF, 0x7FE5});
  });
}

TEST_CASE("kernels: all 65,536 values widen exactly") {
  std::vector<std::uint16_t> codes;
  std::vector<std::uint32_t> from_half;
  std::vector<std::uint32_t> from_brain;
  for (std::uint32_t code = 0; code < 0x10000; ++code) {
    const std::uint32_t magnitude = code & 0x7FFF;
    const std::uint32_t special = 0x7F800000 | (magnitude & 0x3FF) << 13 | (magnitude > 0x7C00 ? 0x400000 : 0);
    const auto finite =
        std::bit_cast<std::uint32_t>(static_cast<float>(magnitude_of(static_cast<int>(magnitude), half_format)));
    codes.push_back(static_cast<std::uint16_t>(code));
    from_half.push_back((code & 0x8000) << 16 | (magnitude < 0x7C00 ? finite : special));
    from_brain.push_back(code << 16);
  }
  on_every_target([&](const Kernels& target) {
    CHECK(through<std::uint32_t>(codes, target.floats.f16_to_f32) == from_half);
    CHECK(through<std::uint32_t>(codes, target.floats.bf16_to_f32) == from_brain);
  });
}

TEST_CASE("kernels: every tail length works unaligned, and writes nothing past its end") {
  const std::vector<float> values = random_weights(70, 1);
  const std::string input = "x" + raw(values);
  on_every_target([&](const Kernels& target) {
    for (const FloatKernels::Convert narrow : {target.floats.f32_to_f16, target.floats.f32_to_bf16}) {
      const std::string whole = raw(through<std::uint16_t>(values, narrow));
      for (std::size_t count = 0; count <= values.size(); ++count) {
        std::string output(2 * count + 2, '#');
        narrow(reinterpret_cast<const std::byte*>(&input[1]), reinterpret_cast<std::byte*>(&output[1]), count);
        CHECK((output == "#" + whole.substr(0, 2 * count) + "#"));
      }
    }
  });
}

TEST_CASE("kernels: planes hold byte p of each element, and join again") {
  on_every_target([](const Kernels& target) {
    for (const PlaneLayout layout :
         {PlaneLayout{1}, PlaneLayout{2}, PlaneLayout{4}, PlaneLayout{8}, PlaneLayout{2, true}, PlaneLayout{4, true}}) {
      for (const std::size_t count : {1U, 15U, 64U, 65U, 200U}) {
        const std::string elements = random_bytes(count * layout.width, count);
        std::string expected(elements.size(), '\0');
        for (std::size_t index = 0; index < count; ++index) {
          std::string element = elements.substr(index * layout.width, layout.width);
          if (layout.isolates_exponent) {
            std::uint16_t top = 0;
            std::memcpy(&top, &element[layout.width - 2], 2);
            element[layout.width - 1] = static_cast<char>(top >> 7);
            element[layout.width - 2] = static_cast<char>((top >> 15) << 7 | (top & 0x7F));
          }
          for (std::size_t plane = 0; plane < layout.width; ++plane) expected[plane * count + index] = element[plane];
        }
        std::string split(elements.size(), '\0');
        std::string joined = split;
        std::vector<std::byte*> planes;
        for (std::size_t plane = 0; plane < layout.width; ++plane)
          planes.push_back(reinterpret_cast<std::byte*>(&split[plane * count]));
        target.planes.split(reinterpret_cast<const std::byte*>(elements.data()), planes.data(), count, layout);
        target.planes.join(planes.data(), reinterpret_cast<std::byte*>(joined.data()), count, layout);
        CHECK((split == expected));
        CHECK((joined == elements));
      }
    }
  });
}

TEST_CASE("kernels: exponents go into nibbles and come back, at any alignment of the output") {
  on_every_target([&](const Kernels& target) {
    for (const std::size_t width : {2U, 4U}) {
      for (std::size_t half = 1; half < 200; half += 9) {
        const std::string noise = random_bytes(half * 4, half);
        const std::byte* low = as_bytes(noise).data();
        const std::byte* high = low + half;
        const auto first = static_cast<std::uint8_t>(half + 50);
        std::vector<std::byte> pairs(half);
        target.planes.pair_nibbles(low, high, pairs.data(), half, first);
        for (const bool is_high : {false, true}) {
          // Guard bytes on both sides show a store that strays.
          std::vector<std::byte> expected(half + half * width + 64);
          std::vector<std::byte> joined = expected;
          std::array<const std::byte*, 4> planes = {low + 1, low + 2, low + 3};
          planes.at(width - 1) = pairs.data();
          for (std::size_t index = 0; index < half; ++index) {
            std::byte* element = &expected[half + index * width];
            for (std::size_t plane = 0; plane + 1 < width; ++plane) element[plane] = planes.at(plane)[index];
            const unsigned exponent =
                (first + (static_cast<unsigned>((is_high ? high : low)[index]) - first) % 16) % 256;
            const auto rest = static_cast<unsigned>(element[width - 2]);
            const auto top = static_cast<std::uint16_t>((rest >> 7) << 15 | exponent << 7 | (rest & 0x7F));
            std::memcpy(element + width - 2, &top, 2);
          }
          target.planes.join_nibbles(planes.data(), &joined[half], half, width, {first, is_high});
          CHECK((joined == expected));
        }
      }
    }
    std::vector<std::byte> values(101, std::byte{20});
    values.back() = std::byte{9};
    CHECK(target.planes.largest_byte(values.data(), values.size(), 0) == 20);
    CHECK(target.planes.largest_byte(values.data(), values.size(), 10) == 255);
  });
}

TEST_CASE("kernels: comparisons agree with a plain loop") {
  std::vector<float> a = random_weights(1001, 2);
  std::vector<float> b = random_weights(1001, 3);
  a[5] = b[5];
  b[1000] = 0;
  BlockComparison expected;
  for (std::size_t index = 0; index < a.size(); ++index) {
    const double error = std::abs(double{a[index]} - b[index]);
    expected.beyond_tolerance += error > 0.01 + 0.5 * std::abs(b[index]) ? 1U : 0U;
    expected.max_abs = std::max(expected.max_abs, error);
    expected.max_rel = std::max(expected.max_rel, b[index] == 0 ? 0 : error / std::abs(b[index]));
    expected.squared_error += error * error;
    expected.squares_a += double{a[index]} * a[index];
  }
  const auto* x = reinterpret_cast<const std::byte*>(a.data());
  const auto* y = reinterpret_cast<const std::byte*>(b.data());
  on_every_target([&](const Kernels& target) {
    const BlockComparison found = target.compare.compare_f32(x, y, a.size(), 0.01, 0.5);
    CHECK(found.beyond_tolerance == expected.beyond_tolerance);
    CHECK(found.max_abs == expected.max_abs);
    CHECK(found.max_rel == expected.max_rel);
    CHECK(found.squared_error == doctest::Approx(expected.squared_error).epsilon(1e-12));
    CHECK(found.squares_a == doctest::Approx(expected.squares_a).epsilon(1e-12));
    const BlockSurvey survey = target.compare.survey_f32(x, y, a.size());
    CHECK(survey.unequal_bits == 1000);
    CHECK(survey.max_abs_bound >= expected.max_abs);
    CHECK(survey.max_abs_bound < expected.max_abs * 1.000001);
    CHECK(survey.max_rel_bound >= expected.max_rel);
    CHECK(survey.max_rel_bound < expected.max_rel * 1.000001);
    CHECK(survey.squared_error == doctest::Approx(expected.squared_error).epsilon(1e-12));
    CHECK(survey.squares_a == doctest::Approx(expected.squares_a).epsilon(1e-12));
    CHECK(survey.squares_b == doctest::Approx(found.squares_b).epsilon(1e-12));
    CHECK(target.compare.sum_squares_f32(x, a.size()) == doctest::Approx(expected.squares_a).epsilon(1e-12));
    CHECK(target.compare.count_unequal(x, y, a.size(), 4) == 1000);
    const BlockRounding rounding = target.compare.measure_rounding_f32(x, y, a.size());
    CHECK(rounding.nonzero == 1001);
    CHECK(rounding.nonzero_rounded == 1000);
    CHECK(rounding.squared_error == doctest::Approx(expected.squared_error).epsilon(1e-5));
  });
}

TEST_CASE("numbers: f64 goes to f16 in one rounding") {
  // Through f32 the first would become a tie, and then round down.
  const std::vector<double> inputs = {1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-11, 1e300, -1e-300};
  const auto narrow = [](const std::byte* from, std::byte* to, std::size_t count) {
    convert_floats(DType::f64, from, DType::f16, to, count);
  };
  CHECK(through<std::uint16_t>(inputs, narrow) == std::vector<std::uint16_t>{0x3C01, 0x3C00, 0x7C00, 0x8000});
}

TEST_CASE("kernels: every target transposes as a plain loop does, or declines") {
  std::mt19937_64 random(4);
  int accepted = 0;
  for (int round = 0; round < 100; ++round) {
    const std::size_t width = std::size_t{1} << (round % 4);
    const std::size_t rows = 1 + random() % (150 / width);
    const std::size_t columns = 1 + random() % (150 / width);
    const std::size_t from_stride = rows * width + 3;
    const std::size_t to_stride = columns * width + 5;
    const std::string source = random_bytes(columns * from_stride, random());
    const std::string blank(rows * to_stride, '-');
    std::string expected = blank;
    for (std::size_t at = 0; at < rows * columns; ++at) {
      source.copy(&expected[at / columns * to_stride + at % columns * width], width,
                  at % columns * from_stride + at / columns * width);
    }
    for (const Kernels* set : supported_kernels()) {
      CAPTURE(set->target);
      std::string found = blank;
      const auto as_signed = [](std::size_t size) { return static_cast<std::ptrdiff_t>(size); };
      const bool is_done = set->transpose(
          {reinterpret_cast<const std::byte*>(source.data()), as_signed(from_stride),
           reinterpret_cast<std::byte*>(found.data()), as_signed(to_stride), as_signed(rows), as_signed(columns)},
          width);
      CHECK((found == (is_done ? expected : blank)));
      accepted += is_done ? 1 : 0;
    }
  }
  CHECK(accepted > 50);
}

TEST_CASE("kernels: or_of_sums equals scalar code at any length and alignment") {
  std::mt19937_64 random(5);
  for (std::size_t size = 1; size < 600; ++size) {
    CAPTURE(size);
    // Few bits are set, or the result would be all ones whatever the kernel skipped.
    const std::size_t start = random() % 8;
    std::string bytes = std::string(start, '\xff') + std::string(size, '\0') + std::string(64, '\xff');
    for (const std::size_t at : {std::size_t{0}, std::size_t{random() % size}, size - 1})
      bytes[start + at] = static_cast<char>(random());
    const std::uint64_t mask = size % 2 == 0 ? 0x7f80'7f80'7f80'7f80 : random();
    const std::uint64_t addend = size % 2 == 0 ? 0x0080'0080'0080'0080 : 0;
    // What a word of padding gives. Callers look only at the bits that a sum carries into.
    std::uint64_t expected = addend;
    for (std::size_t at = 0; at < size; at += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, &bytes[start + at], std::min<std::size_t>(8, size - at));
      expected |= (word & mask) + addend;
    }
    on_every_target([&](const Kernels& target) {
      CHECK((target.compare.or_of_sums(as_bytes(bytes).data() + start, size, mask, addend) | addend) == expected);
    });
  }
}

TEST_CASE("the sums of a rounding error do not depend on the width of the vectors") {
  // A sum that starts with 2^24 would swallow each 1. With 16 sums, the two are added to each other first.
  std::vector<float> values(64);
  values[0] = 4096;
  values[8] = values[24] = 1;
  const std::vector<float> zeros(values.size());
  for (const Kernels* set : supported_kernels()) {
    const BlockRounding sums = set->compare.measure_rounding_f32(std::as_bytes(std::span(values)).data(),
                                                                 std::as_bytes(std::span(zeros)).data(), values.size());
    CHECK(sums.squares == 0x1p24F + 2);
    CHECK(sums.squared_error == 0x1p24F + 2);
  }
}

TEST_CASE("unequal words are marked at their own bits") {
  const std::vector<std::uint64_t> a(128, 5);
  std::vector<std::uint64_t> b = a;
  for (const std::size_t word : {0U, 9U, 63U, 66U}) b[word] ^= std::uint64_t{1} << word % 64;
  for (const Kernels* set : supported_kernels()) {
    std::vector<std::uint64_t> masks(2);
    set->compare.mark_unequal_words(std::as_bytes(std::span(a)).data(), std::as_bytes(std::span(b)).data(), 2,
                                    masks.data());
    CHECK(masks == std::vector<std::uint64_t>{0x8000000000000201, 4});
  }
}

}  // namespace
}  // namespace tensorctl::testing
