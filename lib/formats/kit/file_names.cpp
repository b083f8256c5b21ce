// Takes numbered file names apart, and puts them together.
#include "formats/kit/file_names.h"

#include <algorithm>
#include <charconv>

#include "core/format.h"
#include "os/paths.h"

namespace tensorctl {

bool take_trailing_number(std::string_view& text, std::string_view prefix) {
  const std::string_view before = text.substr(0, text.find_last_not_of("0123456789") + 1);
  if (before.size() == text.size() || !before.ends_with(prefix)) return false;
  text = before.substr(0, before.size() - prefix.size());
  return true;
}

std::string_view take_extension(std::string_view& name) {
  const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
  name.remove_suffix(extension.size());
  return extension;
}

std::optional<std::uint32_t> find_number_between(std::string_view name, std::string_view prefix,
                                                 std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error != std::errc() || name.substr(static_cast<std::size_t>(end - name.data())) != suffix) return std::nullopt;
  return number;
}

std::string shard_name(const std::filesystem::path& whole, std::size_t number, std::size_t count) {
  return text("{}-{:05}-of-{:05}{}", os::utf8_of(whole.stem()), number, count, os::utf8_of(whole.extension()));
}

std::optional<std::string> find_unsharded_name(std::string_view name) {
  const std::string_view extension = take_extension(name);
  if (!take_trailing_number(name, "-of-") || !take_trailing_number(name, "-")) return std::nullopt;
  return text("{}{}", name, extension);
}

}  // namespace tensorctl
