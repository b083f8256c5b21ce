// Tells padding from data at the end of a file.
#include "containers/unread_bytes.h"

#include <algorithm>

#include "core/fail.h"
#include "core/storages.h"

namespace tensorctl {

std::optional<Unread> find_trailing_data(const Storage& file, std::uint64_t offset, const std::string& label,
                                         std::string_view what) {
  constexpr std::uint64_t most_padding = 1 << 20;
  if (offset >= file.size()) return std::nullopt;
  const std::uint64_t byte_size = file.size() - offset;
  if (byte_size <= most_padding && read_string(file, offset, byte_size).find_first_not_of('\0') == std::string::npos)
    return std::nullopt;
  return Unread{label, text("{} after {} (several saves into one file?)", count_text(byte_size, "byte"), what),
                byte_size};
}

void UnreadGroup::add(std::string name, std::uint64_t byte_size) {
  names_.push_back(std::move(name));
  byte_size_ += std::min(byte_size, UINT64_MAX - byte_size_);
}

void UnreadGroup::report(const std::string& label, std::string_view noun, std::string_view why,
                         std::vector<Unread>& into) const {
  if (names_.empty()) return;
  const std::string size = byte_size_ == 0 ? "" : "; " + size_text(byte_size_);
  into.push_back(
      {label, text("{} ({}{}) {}", count_text(names_.size(), noun), name_list(names_), size, why), byte_size_});
}

}  // namespace tensorctl
