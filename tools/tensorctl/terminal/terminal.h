// Printing: colours, numbers and tables.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl::cli {

enum class Style : std::uint8_t { plain, bold, dim, good, warning, bad };

/// True for a terminal that understands escape sequences.
[[nodiscard]] bool is_capable_terminal(int descriptor);

/// Coloured if standard output is a terminal that wants colour.
[[nodiscard]] std::string styled(std::string_view text, Style style);

/// To standard output. Throws Error (io) if that fails.
void print(std::string_view text);
/// True once print() has been called.
[[nodiscard]] bool has_printed();
/// A line on standard error.
void print_message(std::string_view line);
void print_warning(std::string_view line);
/// The first few, on standard error.
void print_notes(const std::vector<std::string>& notes);
void print_error(std::string_view kind, std::string_view line);

[[nodiscard]] std::string number_text(double number, int significant_digits = 3);
/// "124.4 M"
[[nodiscard]] std::string magnitude_text(std::uint64_t count);
[[nodiscard]] std::string percent_text(std::uint64_t part, std::uint64_t whole);

/// Aligned columns. Those that are empty in every row are left out. Cells must be printable.
class Table {
 public:
  struct Column {
    std::string title;
    bool aligns_right = false;
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  void add_row(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  [[nodiscard]] std::string render() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tensorctl::cli
