#include "formats/tensorflow/entry_files.h"

#include <algorithm>
#include <charconv>

#include "catalog/layouts/model_folder.h"
#include "core/fail.h"
#include "formats/kit/file_names.h"
#include "formats/tensorflow/tensorflow_schema.h"

namespace tensorctl::tensorflow {
namespace {

namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path index_of(const fs::path& prefix) { return prefix.string().append(index_extension); }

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
fs::path locate_index(std::string named, const fs::path& folder) {
  const fs::path as_named = fs::path(named).lexically_normal();
  if (as_named.is_relative() && !as_named.empty() && *as_named.begin() != "..") {
    if (fs::path index = index_of(path_inside(folder, as_named.string())); is_file(index)) return index;
  }
  std::replace(named.begin(), named.end(), '\\', '/');
  const fs::path prefix = fs::path(named).lexically_normal();
  fs::path found = path_inside(folder, prefix.filename().string().append(index_extension));
  fs::path steps = prefix.filename().concat(index_extension);
  for (fs::path above = prefix.parent_path(); !above.empty(); above = above.parent_path()) {
    // The folder has not moved, so no other checkpoint may stand in for the one that is named.
    if (std::error_code ignored; above.is_absolute() && fs::equivalent(above, folder / ".", ignored))
      return path_inside(folder, steps.string());
    if (!above.has_relative_path() || above.filename() == "..") break;
    steps = above.filename() / steps;
    if (is_file(folder / steps)) found = path_inside(folder, steps.string());
  }
  return found;
}

/// The index of the checkpoint that a "checkpoint" file calls current.
std::optional<fs::path> find_current_index(const Input& state) {
  constexpr std::string_view key = "\nmodel_checkpoint_path";
  const std::string lines = "\n" + std::string(without_leading_space(state.head));
  const std::size_t quote_at = lines.find('"', lines.find(key));
  if (quote_at == std::string::npos) return std::nullopt;
  return locate_index(unquoted(std::string_view(lines).substr(quote_at + 1)), state.path.parent_path());
}

}  // namespace

std::optional<fs::path> find_entry(const fs::path& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    if (is_file(index_of(path))) return index_of(path);
    // Opening a data file says that its index is missing.
    const fs::path only_data_file = data_file_name(path.string(), 0, 1);
    return is_file(only_data_file) ? std::optional(only_data_file) : std::nullopt;
  }
  const fs::path saved_model = path / "saved_model.pb";
  const fs::path state = path / state_file_name;
  if (is_file(path / "saved_model.pbtxt") && !is_file(saved_model)) {
    fail(ErrorCode::unsupported, "a SavedModel in protobuf's text form is not read; its \"variables\" folder can be");
  }
  if ((!is_file(saved_model) && !is_file(state)) || has_conventional_weights(list_folder(path))) return std::nullopt;
  if (is_file(saved_model)) return saved_model;
  return find_current_index(open_input(state, {})) ? std::optional(state) : std::nullopt;
}

std::optional<fs::path> find_index_of(const Input& input) {
  const std::string path = input.path.string();
  if (const auto prefix = find_bundle_prefix(path)) return index_of(*prefix);
  if (input.path.extension() == ".meta" && is_file(index_of(fs::path(path).replace_extension()))) {
    return index_of(fs::path(path).replace_extension());
  }
  return input.path.filename() == state_file_name ? find_current_index(input) : std::nullopt;
}

}  // namespace tensorctl::tensorflow
