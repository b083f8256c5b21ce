// NumPy's default way to print an array: numpy.array2string.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/format.h"
#include "numeric/numbers.h"
#include "numeric/real_parts.h"
#include "tensorctl/excerpt.h"
#include "tensorctl/text.h"

namespace tensorctl {
namespace {

constexpr int most_decimals = 8;
constexpr std::size_t line_width = 75;

using Words = std::vector<std::string>;

/// The double nearest to the fewest digits that tell `value` from its neighbours. NumPy has no narrower floats than
/// f16, and no bf16, so those count as f32.
double with_fewest_digits(double value, DType dtype) {
  if (dtype == DType::f64 || !std::isfinite(value)) return value;
  const auto reread = [](const std::string& digits) {
    double number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return number;
  };
  for (int decimals = 0; dtype == DType::f16 && decimals < 5; ++decimals) {
    const double shortened = reread(text("{:.{}e}", value, decimals));
    std::array<std::byte, 2> half{};
    double again = 0;
    convert_floats(DType::f64, reinterpret_cast<const std::byte*>(&shortened), DType::f16, half.data(), 1);
    decode_f64(DType::f16, half.data(), {&again, 1});
    if (again == value) return shortened;
  }
  return reread(text("{}", static_cast<float>(value)));
}

/// "-1.25e-05" is "-1", "25" and "-05".
struct Digits {
  std::string whole;
  std::string decimals;
  std::string exponent;
};

Digits digits_of(double value, bool is_scientific, std::optional<int> decimals) {
  std::array<char, 64> buffer{};
  const std::chars_format format = is_scientific ? std::chars_format::scientific : std::chars_format::fixed;
  const char* end = decimals ? std::to_chars(buffer.begin(), buffer.end(), value, format, *decimals).ptr
                             : std::to_chars(buffer.begin(), buffer.end(), value, format).ptr;
  const std::string_view all(buffer.data(), static_cast<std::size_t>(end - buffer.data()));
  const std::size_t mark = std::min(all.find('e'), all.size());
  const std::size_t point = std::min(all.find('.'), mark);
  return {std::string(all.substr(0, point)), point == mark ? "" : std::string(all.substr(point + 1, mark - point - 1)),
          mark == all.size() ? "" : std::string(all.substr(mark + 1))};
}

Digits unique_digits(double value, DType dtype, bool is_scientific) {
  Digits digits = digits_of(with_fewest_digits(value, dtype), is_scientific, std::nullopt);
  if (digits.decimals.size() > most_decimals) digits = digits_of(value, is_scientific, most_decimals);
  digits.decimals.erase(digits.decimals.find_last_not_of('0') + 1);
  return digits;
}

double largest_positional(DType dtype) { return dtype == DType::f64 ? 1e8 : dtype == DType::f16 ? 1e3 : 1e6; }

bool needs_exponents(const std::vector<double>& values, DType dtype) {
  double least = INFINITY;
  double most = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    most = std::max(most, std::abs(value));
  }
  return most >= largest_positional(dtype) || with_fewest_digits(least, dtype) < 1e-4 || most / least > 1000;
}

void align_right(Words& words) {
  std::size_t width = 0;
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

/// All of one width, with their decimal points in line.
Words float_words(const std::vector<double>& values, DType dtype, bool shows_plus) {
  const bool is_scientific = needs_exponents(values, dtype);
  std::vector<Digits> all;
  std::size_t decimals = 0;
  std::size_t exponent = 0;
  for (const double value : values) {
    all.push_back(std::isfinite(value) ? unique_digits(value, dtype, is_scientific) : Digits());
    decimals = std::max(decimals, all.back().decimals.size());
    exponent = std::max(exponent, all.back().exponent.size());
  }
  Words words;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const double value = values[index];
    Digits& digits = all[index];
    std::string word = float_text(value);
    if (std::isfinite(value) && is_scientific) {
      if (digits.decimals.size() < decimals) digits = digits_of(value, true, static_cast<int>(decimals));
      digits.exponent.insert(1, exponent - std::min(exponent, digits.exponent.size()), '0');
      word = text("{}.{}e{}", digits.whole, digits.decimals, digits.exponent);
    } else if (std::isfinite(value)) {
      word = text("{}.{:{}}", digits.whole, digits.decimals, decimals);
    }
    words.push_back(shows_plus && word.front() != '-' ? "+" + word : word);
  }
  align_right(words);
  return words;
}

std::vector<double> real_parts(const Excerpt& excerpt, std::size_t part) {
  std::vector<double> parts;
  for (const Value& value : excerpt.values) {
    const std::vector<Value>* items = value.find_items();
    parts.push_back(std::get<double>((items != nullptr ? items->at(part) : value).data));
  }
  return parts;
}

Words element_words(const Excerpt& excerpt) {
  const DType real = real_part_of(excerpt.dtype);
  if (excerpt.dtype == DType::string || is_integer(excerpt.dtype)) {
    Words words;
    for (const Value& value : excerpt.values) {
      const bool* flag = value.get_if<bool>();
      words.push_back(flag == nullptr ? to_string(value) : !*flag ? "False" : excerpt.shape.empty() ? "True" : " True");
    }
    if (excerpt.dtype != DType::string) align_right(words);
    return words;
  }
  if (excerpt.shape.empty() && real == excerpt.dtype)
    return {float_text(with_fewest_digits(real_parts(excerpt, 0).front(), real))};
  Words words = float_words(real_parts(excerpt, 0), real, false);
  if (real == excerpt.dtype) return words;
  Words imaginary = float_words(real_parts(excerpt, 1), real, true);
  for (std::size_t index = 0; index < words.size(); ++index)
    words[index] += imaginary[index].insert(imaginary[index].find_last_not_of(' ') + 1, "j");
  return words;
}

class ArrayPrinter {
 public:
  explicit ArrayPrinter(const Excerpt& excerpt) : excerpt_(excerpt), words_(element_words(excerpt)) {}

  std::string print() {
    if (excerpt_.shape.empty()) return words_.front();
    print_axis(0);
    return std::move(text_);
  }

 private:
  void print_axis(std::size_t axis) {
    const std::size_t axes_inside = excerpt_.shape.size() - axis - 1;
    const std::int64_t count = excerpt_.taken[axis];
    text_ += '[';
    for (std::int64_t index = 0; index < count; ++index) {
      if (index == count / 2 && count < excerpt_.shape[axis]) {
        separate(axis, axes_inside, 3);
        text_ += "...";
      }
      if (index != 0) separate(axis, axes_inside, words_[next_].size());
      if (axes_inside == 0) {
        text_ += words_[next_++];
      } else {
        print_axis(axis + 1);
      }
    }
    text_ += ']';
  }

  void separate(std::size_t axis, std::size_t axes_inside, std::size_t next_width) {
    // Each line keeps room for the brackets that might close on it.
    if (axes_inside == 0 && text_.size() - line_start_ + 1 + next_width + axis + 1 <= line_width) {
      text_ += ' ';
      return;
    }
    text_.erase(text_.find_last_not_of(' ') + 1).append(std::max<std::size_t>(axes_inside, 1), '\n');
    line_start_ = text_.size();
    text_.append(axis + 1, ' ');
  }

  const Excerpt& excerpt_;
  Words words_;
  std::size_t next_ = 0;
  std::string text_;
  std::size_t line_start_ = 0;
};

}  // namespace

std::string to_string(const Excerpt& excerpt) { return excerpt.values.empty() ? "[]" : ArrayPrinter(excerpt).print(); }

}  // namespace tensorctl
