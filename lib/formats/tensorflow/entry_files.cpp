// Follows prefixes, data files and "checkpoint" files to an index.
#include "formats/tensorflow/entry_files.h"

#include <algorithm>
#include <charconv>

#include "core/ascii.h"
#include "core/fail.h"
#include "formats/kit/file_names.h"
#include "formats/tensorflow/tensorflow_schema.h"
#include "io/file_set.h"

namespace tensorctl::tensorflow {
namespace {

Location index_of(const Location& prefix) { return prefix.at(Key(prefix.key()).concat(index_extension)); }

/// A string of protobuf's text format, from after its opening quote.
std::string unquoted(std::string_view rest) {
  constexpr std::string_view letters = "abfnrtv";
  constexpr std::string_view meanings = "\a\b\f\n\r\t\v";
  std::string plain;
  while (!rest.empty() && rest.front() != '"') {
    const bool is_escape = rest.front() == '\\' && rest.size() > 1;
    rest.remove_prefix(is_escape ? 1 : 0);
    const std::string_view digits = rest.front() == 'x' ? rest.substr(1, 2) : rest.substr(0, 3);
    unsigned code = 0;
    const auto number =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, rest.front() == 'x' ? 16 : 8);
    if (is_escape && number.ec == std::errc()) {
      plain += static_cast<char>(code);
      rest.remove_prefix(static_cast<std::size_t>(number.ptr - rest.data()));
    } else {
      const std::size_t letter = is_escape ? letters.find(rest.front()) : std::string_view::npos;
      plain += letter == std::string_view::npos ? rest.front() : meanings[letter];
      rest.remove_prefix(1);
    }
  }
  return plain;
}

/// Absolute paths go stale when a folder is moved, and a copy must not lead back to the original. So the index is only
/// ever looked for inside `folder`, by as many of the last steps of `named` as lead to one.
Location locate_index(std::string named, const Location& folder) {
  const Key as_named = Key(named).lexically_normal();
  if (as_named.is_relative() && !as_named.empty() && *as_named.begin() != "..") {
    if (Location index = index_of(folder.inside(as_named.string())); index.is_file()) return index;
  }
  std::replace(named.begin(), named.end(), '\\', '/');
  const Key prefix = Key(named).lexically_normal();
  Key steps = prefix.filename().concat(index_extension);
  Location found = folder.inside(steps.string());
  for (Key above = prefix.parent_path(); !above.empty(); above = above.parent_path()) {
    // The folder has not moved, so no other checkpoint may stand in for the one that is named.
    if (above.is_absolute() && is_same_file(folder.at(above), folder)) return folder.inside(steps.string());
    if (!above.has_relative_path() || above.filename() == "..") break;
    steps = above.filename() / steps;
    if ((folder / steps).is_file()) found = folder.inside(steps.string());
  }
  return found;
}

/// The index of the checkpoint that a "checkpoint" file calls current.
std::optional<Location> find_current_index(const Input& state) {
  constexpr std::string_view key = "\nmodel_checkpoint_path";
  const std::string lines = "\n" + std::string(without_leading_space(state.head));
  const std::size_t quote_at = lines.find('"', lines.find(key));
  if (quote_at == std::string::npos) return std::nullopt;
  return locate_index(unquoted(std::string_view(lines).substr(quote_at + 1)), state.place.folder());
}

}  // namespace

std::optional<Location> find_entry(const Folder& folder) {
  const Location& place = folder.place;
  if (!folder.exists) {
    if (index_of(place).is_file()) return index_of(place);
    // Opening a data file says that its index is missing.
    const Location only_data_file = place.at(data_file_name(place.key().string(), 0, 1));
    return only_data_file.is_file() ? std::optional(only_data_file) : std::nullopt;
  }
  const bool has_saved_model = folder.has_file("saved_model.pb");
  if (!has_saved_model && folder.has_file("saved_model.pbtxt")) {
    fail(ErrorCode::unsupported, "a SavedModel in protobuf's text form is not read; its \"variables\" folder can be");
  }
  if ((!has_saved_model && !folder.has_file(state_file_name)) || folder.has_conventional_weights) return std::nullopt;
  if (has_saved_model) return place / "saved_model.pb";
  const Location state = place / state_file_name;
  return find_current_index(open_input(state, {})) ? std::optional(state) : std::nullopt;
}

std::optional<std::string_view> find_bundle_prefix(std::string_view name) {
  if (take_trailing_number(name, "-of-") && take_trailing_number(name, ".data-")) return name;
  return std::nullopt;
}

std::optional<Location> find_index_of(const Input& input) {
  const Location& place = input.place;
  if (const auto prefix = find_bundle_prefix(place.key().native())) return index_of(place.at(*prefix));
  if (place.key().extension() == ".meta") {
    if (Location index = index_of(place.beside(place.key().stem())); index.is_file()) return index;
  }
  return place.name() == state_file_name ? find_current_index(input) : std::nullopt;
}

}  // namespace tensorctl::tensorflow
