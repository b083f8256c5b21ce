// Writes to the standard streams, and aligns columns.
#include "terminal/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "tensorctl/error.h"
#include "tensorctl/text.h"

namespace tensorctl::cli {
namespace {

bool is_output_started = false;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): as global as stdout

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never change the environment
  return value == nullptr ? "" : value;
}

std::string styled_for(int descriptor, std::string_view text, Style style) {
  constexpr std::array<std::string_view, 6> codes = {"", "1", "2", "32", "33", "31"};
  if (style == Style::plain || !is_capable_terminal(descriptor) || !environment("NO_COLOR").empty()) {
    return std::string(text);
  }
  return std::string("\x1b[").append(codes[static_cast<std::size_t>(style)]).append("m").append(text).append("\x1b[0m");
}

std::string digits(double number, std::chars_format format, int precision) {
  std::array<char, 64> buffer{};
  return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, format, precision).ptr};
}

/// In terminal cells, of which East Asian characters and emoji take two.
std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    const char32_t character = take_code_point(text).value_or(U'?');
    const auto within = [&](char32_t first, char32_t last) { return character >= first && character <= last; };
    const bool is_wide =
        within(0x2E80, 0xA4CF) || within(0xAC00, 0xD7A3) || within(0xFF00, 0xFF60) || within(0x1F300, 0x1FAFF);
    width += is_wide ? 2 : within(0x300, 0x36F) ? 0 : 1;
  }
  return width;
}

}  // namespace

bool is_capable_terminal(int descriptor) { return ::isatty(descriptor) != 0 && environment("TERM") != "dumb"; }

std::string styled(std::string_view text, Style style) { return styled_for(STDOUT_FILENO, text, style); }

bool has_printed() { return is_output_started; }

void print(std::string_view text) {
  is_output_started = true;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error(ErrorCode::io, "cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void print_message(std::string_view line) {
  const std::string whole = std::string(line) + "\n";
  std::fwrite(whole.data(), 1, whole.size(), stderr);
}

void print_warning(std::string_view line) {
  print_message(styled_for(STDERR_FILENO, "warning:", Style::warning).append(" ").append(line));
}

void print_notes(const std::vector<std::string>& notes) {
  constexpr std::size_t most_notes = 10;
  for (std::size_t index = 0; index < std::min(notes.size(), most_notes); ++index)
    print_message("note: " + notes[index]);
  if (notes.size() > most_notes)
    print_message("note: " + std::to_string(notes.size() - most_notes) + " more (--json lists them)");
}

void print_error(std::string_view kind, std::string_view line) {
  print_message("tensorctl: " + styled_for(STDERR_FILENO, kind, Style::bad).append(": ").append(line));
}

std::string number_text(double number, int significant_digits) {
  return std::isnan(number) ? "nan" : digits(number, std::chars_format::general, significant_digits);
}

std::string magnitude_text(std::uint64_t count) {
  if (count < 10'000) return std::to_string(count);
  constexpr std::array units = {" k", " M", " B", " T"};
  double scaled = static_cast<double>(count) / 1000;
  std::size_t unit = 0;
  for (; scaled >= 999.95 && unit + 1 < units.size(); scaled /= 1000) ++unit;
  return digits(scaled, std::chars_format::fixed, 1) + units[unit];
}

std::string percent_text(std::uint64_t part, std::uint64_t whole) {
  const double percent = whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (part < whole && percent >= 99.95) return ">99.9%";
  return part != 0 && percent < 0.05 ? "<0.1%" : digits(percent, std::chars_format::fixed, 1) + "%";
}

std::string Table::render() const {
  std::vector<std::size_t> widths(columns_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], display_width(row[column]));
  }
  std::vector<std::string> titles;
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    titles.push_back(columns_[column].title);
    if (widths[column] != 0) widths[column] = std::max(widths[column], titles.back().size());
  }
  const auto render_row = [&](const std::vector<std::string>& row) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string padding(widths[column] - display_width(row[column]), ' ');
      line += (columns_[column].aligns_right ? padding + row[column] : row[column] + padding) + "  ";
    }
    return line.erase(line.find_last_not_of(' ') + 1);
  };
  std::string table = styled(render_row(titles), Style::dim) + "\n";
  for (const std::vector<std::string>& row : rows_) table += render_row(row) + "\n";
  return table;
}

}  // namespace tensorctl::cli
