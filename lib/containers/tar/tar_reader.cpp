// Walks the headers of a tar archive.
#include "containers/tar/tar_reader.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl::tar {
namespace {

constexpr std::size_t block_bytes = 512;
constexpr std::uint64_t largest_pax_header = 1 << 20;

/// The fields of a header block.
class Header {
 public:
  explicit Header(std::string_view block) : block_(block) {}

  [[nodiscard]] std::string_view name() const {
    return block_.substr(0, std::min<std::size_t>(100, block_.find('\0')));
  }
  /// A pax header, whose content is "<length> <key>=<value>\n" lines on the next member or on all.
  [[nodiscard]] bool is_pax() const { return block_[156] == 'x' || block_[156] == 'g'; }
  [[nodiscard]] bool has_magic() const { return block_.substr(257).starts_with("ustar"); }
  [[nodiscard]] std::optional<std::uint64_t> content_bytes() const { return octal(block_.substr(124, 12)); }

  /// The checksum is the sum of the bytes, with spaces in its own place.
  [[nodiscard]] bool is_intact() const {
    constexpr ByteRange checksum_field{148, 156};
    std::uint64_t sum = 0;
    for (std::size_t index = 0; index < block_bytes; ++index) {
      const bool is_own = index >= checksum_field.begin && index < checksum_field.end;
      sum += static_cast<unsigned char>(is_own ? ' ' : block_[index]);
    }
    return octal(block_.substr(checksum_field.begin, checksum_field.size())) == sum;
  }

 private:
  static std::optional<std::uint64_t> octal(std::string_view field) {
    field.remove_prefix(std::min(field.size(), field.find_first_not_of(' ')));
    std::uint64_t number = 0;
    if (std::from_chars(field.data(), field.data() + field.size(), number, 8).ec != std::errc()) return std::nullopt;
    return number;
  }

  std::string_view block_;
};

std::uint64_t whole_blocks(std::uint64_t byte_size) {
  return checked_add(byte_size, gap_to_multiple(byte_size, block_bytes));
}

/// From 8 GiB on, a member's size fits only there.
std::optional<std::uint64_t> find_pax_size(std::string_view lines) {
  constexpr std::string_view key = " size=";
  const std::size_t position = lines.find(key);
  if (position == std::string_view::npos) return std::nullopt;
  const std::string_view digits = lines.substr(position + key.size());
  std::uint64_t number = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

}  // namespace

std::string_view first_member_name(std::string_view head) {
  while (head.size() >= block_bytes && Header(head).has_magic()) {
    const Header header(head);
    if (!header.is_pax()) return header.name();
    head.remove_prefix(
        std::min<std::uint64_t>(head.size(), block_bytes + whole_blocks(header.content_bytes().value_or(0))));
  }
  return {};
}

Archive read_archive(const StoragePtr& bytes, const Limits& limits) {
  const Storage& file = *bytes;
  Archive archive;
  std::optional<std::uint64_t> next_size;
  while (archive.end < file.size()) {
    const std::uint64_t start = archive.end + block_bytes;
    const std::string block = read_string(file, archive.end, std::min(start, file.size()) - archive.end);
    if (block.find_first_not_of('\0') == std::string::npos) break;
    if (start > file.size()) fail_cut_off("a tar header", start, file.size());
    const Header header(block);
    const std::optional<std::uint64_t> size = next_size && !header.is_pax() ? next_size : header.content_bytes();
    if (!header.is_intact() || !size) fail(ErrorCode::corrupt, "the tar header at byte {} is damaged", archive.end);
    if (const std::uint64_t end = checked_add(start, *size); end > file.size())
      fail_cut_off(text("the member {}", quote(header.name())), end, file.size());
    next_size.reset();
    if (header.is_pax()) {
      next_size = find_pax_size(read_string(file, start, std::min(*size, largest_pax_header)));
    } else if (*size != 0) {
      check_limit(archive.members.size(), limits.max_tensors, "the number of members", "max_tensors");
      archive.members.push_back({std::string(header.name()), slice_storage(bytes, start, *size)});
    }
    archive.end = start + whole_blocks(*size);
  }
  return archive;
}

}  // namespace tensorctl::tar
