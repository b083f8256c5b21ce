// Parses and prints the Python literal in the header.
#include "formats/numpy/npy_header.h"

#include <algorithm>
#include <charconv>

#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl::numpy {
namespace {

// A hundred times what NumPy itself accepts.
constexpr std::uint64_t largest_header = 1 << 20;

/// Reads the Python dict literal that describes the array.
class HeaderParser {
 public:
  HeaderParser(std::string_view literal, const Limits& limits) : literal_(literal), rest_(literal), limits_(limits) {}

  Header parse() {
    Header header;
    std::vector<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      keys.push_back(string());
      expect(":");
      if (keys.back() == "descr") {
        if (accept("[")) return {};
        header.descr = string();
      } else if (keys.back() == "fortran_order") {
        header.is_fortran_order = accept("True");
        if (!header.is_fortran_order) expect("False");
      } else {
        header.shape = shape();
      }
      separator_or('}');
    }
    std::sort(keys.begin(), keys.end());
    if (header.descr.empty() || keys != std::vector<std::string_view>{"descr", "fortran_order", "shape"}) reject();
    return header;
  }

 private:
  [[noreturn]] void reject() const {
    fail(ErrorCode::corrupt, "the array's header is damaged: \"{}\"",
         printable(literal_.substr(0, literal_.find_last_not_of(" \n") + 1), 120));
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject();
  }

  void separator_or(char closing) {
    if (!accept(",") && !rest_.starts_with(closing)) reject();
  }

  std::string_view string() {
    accept("u");
    const std::size_t end = accept("'") ? rest_.find('\'') : accept("\"") ? rest_.find('"') : std::string_view::npos;
    if (end == std::string_view::npos) reject();
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  Shape shape() {
    Shape sizes;
    expect("(");
    while (!accept(")")) {
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), sizes.emplace_back());
      if (error != std::errc() || sizes.back() < 0) reject();
      check_limit(sizes.size(), limits_.max_rank, "the rank", "max_rank");
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      accept("L");
      separator_or(')');
    }
    return sizes;
  }

  std::string_view literal_;
  std::string_view rest_;
  const Limits& limits_;
};

}  // namespace

Header read_header(const Storage& file, const Limits& limits) {
  constexpr std::uint64_t longest_preamble = 12;
  if (file.size() < longest_preamble) fail_cut_off("the header", longest_preamble, file.size());
  const std::string preamble = read_string(file, 0, longest_preamble);
  ByteReader reader(as_bytes(preamble), "the header");
  if (as_text(reader.take(magic.size())) != magic) fail(ErrorCode::corrupt, "it does not start as a NumPy array does");
  const auto major = reader.read<std::uint8_t>();
  const auto minor = reader.read<std::uint8_t>();
  if (major < 1 || major > 3 || minor != 0) {
    fail(ErrorCode::unsupported, "version {}.{} of the .npy format is unknown to this reader", major, minor);
  }
  const std::uint64_t length = major == 1 ? reader.read<std::uint16_t>() : reader.read<std::uint32_t>();
  const std::uint64_t data_offset = reader.position() + length;
  if (data_offset > file.size()) fail_cut_off("the header", data_offset, file.size());
  if (length > largest_header) fail(ErrorCode::corrupt, "the array's header is damaged: it claims {} bytes", length);
  const std::string literal = read_string(file, reader.position(), length);
  Header header = HeaderParser(literal, limits).parse();
  header.data_offset = data_offset;
  return header;
}

std::string header_bytes(std::string_view descr, const Shape& shape) {
  const std::string list = shape_text(shape);
  std::string literal = text("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", descr,
                             list.substr(1, list.size() - 2), shape.size() == 1 ? "," : "");
  // NumPy leaves room for the first dimension to grow in place.
  if (!shape.empty()) literal.append(21 - std::to_string(shape.front()).size(), ' ');
  std::string header(magic);
  header.append("\1\0", 2);
  literal.append(64 - (header.size() + 2 + literal.size() + 1) % 64, ' ');
  append_little_endian(header, static_cast<std::uint16_t>(literal.size() + 1));
  return header + literal + '\n';
}

}  // namespace tensorctl::numpy
