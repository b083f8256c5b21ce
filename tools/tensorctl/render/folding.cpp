// Groups names that differ only in a number.
#include "render/folding.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <set>
#include <unordered_map>

namespace tensorctl::cli {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits =
      text.substr(0, static_cast<std::size_t>(std::find_if_not(text.begin(), text.end(), is_digit) - text.begin()));
  text.remove_prefix(digits.size());
  return digits;
}

/// A name with its layer numbers taken out.
struct Pattern {
  std::vector<std::string_view> literals;
  std::vector<std::uint64_t> numbers;
  /// The digits of each number that has leading zeros, else 0.
  std::vector<std::size_t> padded_widths;
};

enum class Numbers : std::uint8_t {
  none,
  /// As in "h.3.bias", and not in "ln_1" or "conv2".
  whole_steps,
  all,
};

Pattern pattern_of(std::string_view name, Numbers folded) {
  const auto is_boundary = [&](std::size_t index) {
    return index >= name.size() || name[index] == '.' || name[index] == '/';
  };
  Pattern pattern;
  std::size_t literal_start = 0;
  for (std::size_t start = 0; start < name.size() && folded != Numbers::none; ++start) {
    if (!is_digit(name[start])) continue;
    std::string_view rest = name.substr(start);
    const std::string_view digits = take_digits(rest);
    const std::size_t end = start + digits.size();
    std::uint64_t number = 0;
    if ((folded == Numbers::all || ((start == 0 || is_boundary(start - 1)) && is_boundary(end))) &&
        std::from_chars(digits.data(), digits.data() + digits.size(), number).ec == std::errc()) {
      pattern.literals.push_back(name.substr(literal_start, start - literal_start));
      pattern.numbers.push_back(number);
      pattern.padded_widths.push_back(digits.size() > 1 && digits.front() == '0' ? digits.size() : 0);
      literal_start = end;
    }
    start = end;
  }
  pattern.literals.push_back(name.substr(literal_start));
  return pattern;
}

std::string ranges_text(const std::set<std::uint64_t>& numbers, std::size_t width) {
  const auto digits = [&](std::uint64_t number) {
    const std::string plain = std::to_string(number);
    return std::string(width - std::min(width, plain.size()), '0') + plain;
  };
  if (numbers.size() == 1) return digits(*numbers.begin());
  constexpr std::size_t longest_list = 16;
  std::string list;
  for (auto next = numbers.begin(); next != numbers.end();) {
    if (list.size() > longest_list) return "{" + list + ",...," + digits(*numbers.rbegin()) + "}";
    const std::uint64_t first = *next;
    std::uint64_t last = first;
    while (++next != numbers.end() && *next == last + 1) ++last;
    list += (list.empty() ? "" : ",") + digits(first) + (last == first ? "" : ".." + digits(last));
  }
  return "{" + list + "}";
}

std::string folded_name(std::span<const Foldable> rows, const std::vector<std::size_t>& members, Numbers folded) {
  if (members.size() == 1) return std::string(rows[members.front()].name);
  const Pattern first = pattern_of(rows[members.front()].name, folded);
  std::vector<std::set<std::uint64_t>> numbers(first.numbers.size());
  for (const std::size_t member : members) {
    const Pattern pattern = pattern_of(rows[member].name, folded);
    for (std::size_t place = 0; place < numbers.size(); ++place) numbers[place].insert(pattern.numbers[place]);
  }
  std::string name(first.literals.front());
  for (std::size_t place = 0; place < numbers.size(); ++place)
    name.append(ranges_text(numbers[place], first.padded_widths[place])).append(first.literals[place + 1]);
  return name;
}

std::vector<Fold> group_rows(std::span<const Foldable> rows, Numbers folded) {
  std::vector<Fold> groups;
  std::unordered_map<std::string, std::size_t> group_of_key;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    std::size_t position = groups.size();
    if (folded != Numbers::none) {
      std::string key = rows[index].kind;
      // Lengths keep a name from imitating the places where numbers were taken out.
      for (const std::string_view literal : pattern_of(rows[index].name, folded).literals)
        key.append("|" + std::to_string(literal.size()) + ":").append(literal);
      position = group_of_key.try_emplace(std::move(key), position).first->second;
    }
    if (position == groups.size()) groups.emplace_back();
    groups[position].members.push_back(index);
  }
  return groups;
}

}  // namespace

bool natural_less(std::string_view left, std::string_view right) {
  while (!left.empty() && !right.empty()) {
    if (is_digit(left.front()) && is_digit(right.front())) {
      const std::string_view a = take_digits(left);
      const std::string_view b = take_digits(right);
      if (a != b) return std::pair(a.size(), a) < std::pair(b.size(), b);
    } else if (left.front() != right.front()) {
      return static_cast<unsigned char>(left.front()) < static_cast<unsigned char>(right.front());
    } else {
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return left.size() < right.size();
}

std::vector<Fold> fold_names(std::span<const Foldable> rows, bool folds) {
  constexpr std::size_t long_list = 60;
  Numbers folded = folds ? Numbers::whole_steps : Numbers::none;
  std::vector<Fold> result = group_rows(rows, folded);
  if (folds && result.size() > long_list) {
    // Names such as hashes have digits everywhere, and would only become unreadable.
    if (std::vector<Fold> fewer = group_rows(rows, Numbers::all); fewer.size() <= 4 * long_list) {
      folded = Numbers::all;
      result = std::move(fewer);
    }
  }

  const auto by_name = [&](std::size_t left, std::size_t right) {
    return natural_less(rows[left].name, rows[right].name);
  };
  for (Fold& fold : result) {
    std::iter_swap(fold.members.begin(), std::min_element(fold.members.begin(), fold.members.end(), by_name));
    fold.name = folded_name(rows, fold.members, folded);
  }
  std::sort(result.begin(), result.end(),
            [&](const Fold& left, const Fold& right) { return by_name(left.members.front(), right.members.front()); });
  return result;
}

}  // namespace tensorctl::cli
