// Converts element by element, and checks that each value fits.
#include "exchange/any_cast.h"

#include <array>
#include <charconv>
#include <cmath>

#include "core/checked.h"
#include "numeric/numbers.h"
#include "numeric/toward_zero.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

DType part_dtype(DType dtype) { return dtype == DType::c64 ? DType::f32 : dtype == DType::c128 ? DType::f64 : dtype; }

/// The values of a tensor: exact integers, or doubles with two for each complex number.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor)
      : type_(info(tensor.dtype)), bytes_(tensor.byte_size()), count_(tensor.element_count()) {
    read_into(tensor, bytes_);
    if (are_integers() || count_ == 0) return;
    reals_.resize(are_complex() ? 2 * count_ : count_);
    decode_f64(part_dtype(tensor.dtype), bytes_.data(), reals_);
  }

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] bool are_integers() const { return is_integer(type_.dtype); }
  [[nodiscard]] bool are_complex() const { return type_.kind == DTypeKind::complex; }
  [[nodiscard]] WideInteger integer(std::size_t index) const { return integer_at(type_, bytes_.data(), index); }
  [[nodiscard]] double real(std::size_t index) const { return reals_[are_complex() ? 2 * index : index]; }
  [[nodiscard]] double imaginary(std::size_t index) const { return are_complex() ? reals_[2 * index + 1] : 0; }

  [[nodiscard]] std::string text_of(std::size_t index) const {
    if (type_.kind == DTypeKind::boolean) return integer(index) != 0 ? "true" : "false";
    if (are_integers()) {
      return integer(index) < 0 ? std::to_string(static_cast<std::int64_t>(integer(index)))
                                : std::to_string(static_cast<std::uint64_t>(integer(index)));
    }
    if (!are_complex()) return digits(real(index));
    const std::string second = digits(imaginary(index));
    return text("({}{}{}j)", digits(real(index)), second.starts_with('-') ? "" : "+", second);
  }

  [[noreturn]] void refuse(std::size_t index, DType dtype) const {
    fail(ErrorCode::lossy, "{} cannot hold {}, the value at position {}", to_string(dtype), text_of(index), index);
  }

 private:
  [[nodiscard]] std::string digits(double number) const {
    if (part_dtype(type_.dtype) == DType::f64 || !std::isfinite(number)) return float_text(number);
    std::array<char, 32> shortest{};
    const char* end = std::to_chars(shortest.begin(), shortest.end(), static_cast<float>(number)).ptr;
    std::string result(shortest.cbegin(), end);
    return result.find_first_of(".e") == std::string::npos ? result + ".0" : result;
  }

  const DTypeInfo& type_;
  std::vector<std::byte> bytes_;
  std::size_t count_;
  std::vector<double> reals_;
};

/// Puts the low `bits` of a code into a run of packed elements that starts as zeros.
void put_code(std::uint64_t code, std::size_t bits, std::size_t index, std::vector<std::byte>& to) {
  if (bits >= 8) {
    std::memcpy(&to[index * bits / 8], &code, bits / 8);
  } else {
    to[index * bits / 8] |= static_cast<std::byte>((code & ((1U << bits) - 1)) << (index * bits % 8));
  }
}

std::size_t bits_of(DType dtype) { return 8U * info(dtype).block_bytes / info(dtype).block_elements; }

void to_integers(const Numbers& numbers, DType dtype, RoundingMode mode, std::vector<std::byte>& to) {
  const std::size_t bits = bits_of(dtype);
  const auto all_ones = std::bit_cast<std::array<std::byte, 8>>(~std::uint64_t{0});
  const WideInteger lowest = integer_at(info(dtype), all_ones.data(), 0) < 0 ? -(WideInteger{1} << (bits - 1)) : 0;
  for (std::size_t index = 0; index < numbers.count(); ++index) {
    WideInteger value = 0;
    if (numbers.are_integers()) {
      value = dtype == DType::boolean && numbers.integer(index) != 0 ? 1 : numbers.integer(index);
    } else if (dtype == DType::boolean) {
      value = numbers.real(index) != 0 || numbers.imaginary(index) != 0 ? 1 : 0;
    } else {
      const double whole =
          mode == RoundingMode::toward_zero ? std::trunc(numbers.real(index)) : std::nearbyint(numbers.real(index));
      if (!(std::abs(whole) <= 0x1p64) || numbers.imaginary(index) != 0) numbers.refuse(index, dtype);
      value = static_cast<WideInteger>(whole);
    }
    if (value < lowest || value - lowest >= WideInteger{1} << bits) numbers.refuse(index, dtype);
    put_code(static_cast<std::uint64_t>(value), bits, index, to);
  }
}

/// A double from which the target rounds as it would from the integer itself.
double as_double(WideInteger value, DType target, RoundingMode mode) {
  auto magnitude = static_cast<std::uint64_t>(value < 0 ? -value : value);
  const int excess = 11 - std::countl_zero(magnitude);
  if (excess > 0 && (target != DType::f64 || mode == RoundingMode::toward_zero)) {
    const bool is_inexact = std::countr_zero(magnitude) < excess && target != DType::f64;
    magnitude = (magnitude >> excess | (is_inexact ? 1U : 0U)) << excess;
  }
  return value < 0 ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

/// For the dtypes that have no kernel and few values. Returns false for a number outside their range.
bool put_nearest_code(double number, std::span<const double> table, RoundingMode mode, std::size_t index,
                      std::vector<std::byte>& to) {
  std::optional<std::size_t> best;
  bool is_covered = false;
  for (std::size_t code = 0; code < table.size(); ++code) {
    if (std::isnan(table[code]) || std::signbit(table[code]) != std::signbit(number)) continue;
    is_covered = is_covered || std::abs(table[code]) >= std::abs(number);
    if (mode == RoundingMode::toward_zero && std::abs(table[code]) > std::abs(number)) continue;
    const double distance = std::abs(table[code] - number);
    if (!best || distance < std::abs(table[*best] - number) ||
        (distance == std::abs(table[*best] - number) && code % 2 == 0))
      best = code;
  }
  if (!best || !is_covered || (number == 0 && table[*best] != 0)) return false;
  put_code(*best, static_cast<std::size_t>(std::countr_zero(table.size())), index, to);
  return true;
}

void to_floats(const Numbers& numbers, DType dtype, RoundingMode mode, std::vector<std::byte>& to) {
  const DType part = part_dtype(dtype);
  const std::size_t parts = part == dtype ? 1 : 2;
  std::vector<double> exact;
  for (std::size_t index = 0; index < numbers.count(); ++index) {
    exact.push_back(numbers.are_integers() ? as_double(numbers.integer(index), part, mode) : numbers.real(index));
    if (parts == 2) exact.push_back(numbers.imaginary(index));
    if (parts == 1 && numbers.imaginary(index) != 0) numbers.refuse(index, dtype);
  }
  if (!is_cast_target(part)) {
    std::vector<double> table(std::size_t{1} << bits_of(part));
    std::vector<std::byte> codes(table.size());
    for (std::size_t code = 0; code < table.size(); ++code) put_code(code, bits_of(part), code, codes);
    decode_f64(part, codes.data(), table);
    for (std::size_t index = 0; index < exact.size(); ++index) {
      if (!put_nearest_code(exact[index], table, mode, index, to)) numbers.refuse(index, dtype);
    }
    return;
  }
  convert_floats(DType::f64, std::as_bytes(std::span(exact)).data(), part, to.data(), exact.size(), mode);
  std::vector<double> rounded(exact.size());
  decode_f64(part, to.data(), rounded);
  for (std::size_t index = 0; index < exact.size(); ++index) {
    const bool overflowed = std::isfinite(exact[index]) ? !std::isfinite(rounded[index])
                                                        : std::isnan(exact[index]) != std::isnan(rounded[index]);
    if (overflowed) numbers.refuse(index / parts, dtype);
  }
}

}  // namespace

Tensor cast_values(const Tensor& tensor, DType dtype, RoundingMode mode) {
  if (dtype == tensor.dtype) return tensor;
  const bool is_number = decodes_to_f64(part_dtype(dtype)) && info(dtype).kind != DTypeKind::block;
  if (!decodes_to_f64(part_dtype(tensor.dtype)) || !(is_number || dtype == DType::string)) {
    fail(ErrorCode::unsupported, "cannot cast {} to {}", to_string(tensor.dtype), to_string(dtype));
  }
  const Numbers numbers(tensor);
  if (dtype == DType::string) {
    std::vector<std::string> strings(numbers.count());
    for (std::size_t index = 0; index < strings.size(); ++index) strings[index] = numbers.text_of(index);
    return make_string_tensor(tensor.name, tensor.shape, strings);
  }
  std::vector<std::byte> bytes(byte_size(dtype, tensor.shape));
  if (!bytes.empty()) (is_integer(dtype) ? to_integers : to_floats)(numbers, dtype, mode, bytes);
  return make_tensor(tensor.name, dtype, tensor.shape, make_storage(std::move(bytes)));
}

}  // namespace tensorctl
