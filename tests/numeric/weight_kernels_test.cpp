#include "numeric/weight_kernels.h"

#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

constexpr std::array<std::size_t, 9> code_counts{1, 2, 7, 8, 15, 33, 64, 129, 1001};

/// Exactly as many as are asked for, so that a sanitizer sees a read past them.
std::vector<std::byte> random_codes(std::size_t byte_size) {
  std::mt19937 random(static_cast<unsigned>(byte_size));
  std::vector<std::byte> bytes(byte_size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

unsigned field_at(const std::byte* stream, std::size_t first_bit, unsigned bits) {
  unsigned field = 0;
  for (unsigned bit = 0; bit < bits; ++bit)
    field |= (static_cast<unsigned>(stream[(first_bit + bit) / 8]) >> (first_bit + bit) % 8 & 1) << bit;
  return field;
}

bool have_same_bits(const std::vector<float>& found, const std::vector<float>& expected) {
  return std::equal(found.begin(), found.end(), expected.begin(), expected.end(), [](float left, float right) {
    return std::bit_cast<std::uint32_t>(left) == std::bit_cast<std::uint32_t>(right);
  });
}

TEST_CASE("weight kernels: every 8-bit float has the value of the table") {
  for (const WeightKernels* set : supported_weight_kernels()) {
    for (const DType dtype : {DType::f8_e4m3, DType::f8_e5m2}) {
      CAPTURE(set->target);
      std::vector<std::uint8_t> codes(256);
      std::iota(codes.begin(), codes.end(), 0);
      std::vector<float> found(256);
      set->f8_to_f32(std::as_bytes(std::span(codes)).data(), found.data(), 256, *find_minifloat(dtype));
      CHECK(have_same_bits(found, {find_value_table(dtype), find_value_table(dtype) + 256}));
    }
  }
}

TEST_CASE("weight kernels: fields of every width are unpacked and decoded") {
  for (const WeightKernels* set : supported_weight_kernels()) {
    for (const std::size_t count : code_counts) {
      for (unsigned bits = 1; bits <= 8; ++bits) {
        CAPTURE(set->target);
        CAPTURE(count);
        CAPTURE(bits);
        const std::vector<std::byte> packed = random_codes((count * bits + 7) / 8);
        const std::vector<float> table = random_weights(bits <= 4 ? 16 : 256, bits);
        std::vector<std::byte> fields(count + 7);
        std::vector<float> numbers;
        std::vector<float> looked_up;
        std::vector<float> high_first;
        for (std::size_t index = 0; index < count; ++index) {
          const unsigned field = field_at(packed.data(), index * bits, bits);
          numbers.push_back(static_cast<float>(static_cast<int>(field ^ 128) - 3));
          looked_up.push_back(table[field]);
          if (bits == 4) high_first.push_back(table[field_at(packed.data(), (index ^ 1) * 4, 4)]);
        }
        std::vector<float> found(count);
        set->unpack_fields(packed.data(), fields.data(), count, bits);
        set->bytes_to_f32(fields.data(), found.data(), count, 128, 3);
        CHECK(have_same_bits(found, numbers));
        set->look_up(fields.data(), found.data(), count, table.data(), table.size());
        CHECK(have_same_bits(found, looked_up));
        if (bits != 4) continue;
        set->unpack_high_nibbles_first(packed.data(), fields.data(), count);
        set->look_up(fields.data(), found.data(), count, table.data(), table.size());
        CHECK(have_same_bits(found, high_first));
      }
    }
  }
}

TEST_CASE("weight kernels: a field is taken from each word, or from two") {
  for (const WeightKernels* set : supported_weight_kernels()) {
    for (const std::size_t count : code_counts) {
      const std::vector<std::byte> words = random_codes(8 * count);
      for (const unsigned shift : {0U, 12U, 29U, 30U, 31U}) {
        std::vector<float> expected;
        for (std::size_t index = 0; index < count; ++index) {
          std::array<std::byte, 8> both{};
          std::copy_n(&words[4 * index], 4, both.begin());
          std::copy_n(&words[4 * (count + index)], 4, both.begin() + 4);
          expected.push_back(static_cast<float>(field_at(both.data(), shift, 3)) - 4);
        }
        std::vector<float> found(count);
        set->word_fields_to_f32(words.data(), &words[4 * count], found.data(), count, shift, 3, 4);
        CHECK(have_same_bits(found, expected));
      }
    }
  }
}

TEST_CASE("weight kernels: groups are scaled as by scalar code, in runs and scattered") {
  const std::vector<float> scales = random_weights(1001, 1);
  const std::vector<float> zeros = random_weights(1001, 2);
  const std::vector<float> biases = random_weights(1001, 3);
  for (const WeightKernels* set : supported_weight_kernels()) {
    for (const std::size_t count : code_counts) {
      for (const std::size_t group_size : {1U, 16U, 24U, 128U}) {
        for (const bool is_affine : {false, true}) {
          const GroupTerms terms{scales.data(), is_affine ? zeros.data() : nullptr,
                                 is_affine ? biases.data() : nullptr};
          std::vector<float> in_runs = random_weights(count, count);
          in_runs.front() = -0.0F;
          std::vector<float> scattered = in_runs;
          std::vector<float> expected;
          std::vector<std::int32_t> groups;
          for (const float value : in_runs) {
            const std::size_t group = groups.size() / group_size;
            groups.push_back(static_cast<std::int32_t>(group));
            expected.push_back(is_affine ? (value - zeros[group]) * scales[group] + biases[group]
                                         : value * scales[group]);
          }
          set->scale_runs(in_runs.data(), count, group_size, terms);
          set->scale_scattered(scattered.data(), count, groups.data(), terms);
          CHECK(have_same_bits(in_runs, expected));
          CHECK(have_same_bits(scattered, expected));
        }
      }
    }
  }
}

TEST_CASE("weight kernels: a product is added with the same bits on every CPU") {
  for (const WeightKernels* set : supported_weight_kernels()) {
    for (const std::size_t columns : code_counts) {
      constexpr std::size_t rows = 11;
      constexpr std::size_t rank = 5;
      const std::vector<float> left = random_weights(rows * rank, 1);
      const std::vector<float> strips = random_weights((columns / strip_columns + 1) * rank * strip_columns, 2);
      std::vector<float> found = random_weights(rows * columns, 3);
      std::vector<float> expected = found;
      for (std::size_t index = 0; index < expected.size(); ++index) {
        const std::size_t column = index % columns;
        float sum = 0;
        for (std::size_t term = 0; term < rank; ++term) {
          sum += left[index / columns * rank + term] *
                 strips[(column / strip_columns * rank + term) * strip_columns + column % strip_columns];
        }
        expected[index] += sum * 1.7F;
      }
      set->add_product({left.data(), strips.data(), found.data(), rows, columns, rank, 1.7F});
      CAPTURE(set->target);
      CAPTURE(columns);
      CHECK(have_same_bits(found, expected));
    }
  }
}

}  // namespace
}  // namespace tensorctl::testing
