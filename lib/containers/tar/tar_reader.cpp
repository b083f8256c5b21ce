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

  [[nodiscard]] std::string_view name() const { return text_at(0, 100); }
  /// POSIX has a field for the folders before a long name, where GNU keeps other things.
  [[nodiscard]] std::string path() const {
    const std::string_view folders = block_[262] == '\0' ? text_at(345, 155) : "";
    return folders.empty() ? std::string(name()) : text("{}/{}", folders, name());
  }
  [[nodiscard]] std::string_view link_target() const { return text_at(157, 100); }
  [[nodiscard]] char type() const { return block_[156]; }
  /// A pax header, whose content is "<length> <key>=<value>\n" lines on the next member or on all.
  [[nodiscard]] bool is_pax() const { return block_[156] == 'x' || block_[156] == 'g'; }
  [[nodiscard]] bool has_magic() const { return block_.substr(257).starts_with("ustar"); }
  [[nodiscard]] std::optional<std::uint64_t> content_bytes() const {
    // GNU marks a size from 8 GiB on with the highest bit, and gives it in binary.
    if (block_[124] != '\x80') return octal(block_.substr(124, 12));
    return __builtin_bswap64(load_unaligned<std::uint64_t>(&as_bytes(block_)[128]));
  }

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
  [[nodiscard]] std::string_view text_at(std::size_t offset, std::size_t most_bytes) const {
    const std::string_view field = block_.substr(offset, most_bytes);
    return field.substr(0, field.find('\0'));
  }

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

/// What the headers before a member say of it, since its own has no room for long names and large sizes.
struct Overrides {
  std::optional<std::uint64_t> size{};
  std::optional<std::string> path{};
  std::optional<std::string> link_target{};
  bool is_sparse = false;
};

std::optional<std::uint64_t> find_decimal(std::string_view digits) {
  std::uint64_t number = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

void read_pax_lines(std::string_view lines, Overrides& next) {
  while (!lines.empty()) {
    const std::uint64_t length = find_decimal(lines).value_or(0);
    if (length == 0 || length > lines.size()) return;
    std::string_view line = lines.substr(0, length - 1);
    lines.remove_prefix(length);
    line.remove_prefix(line.find(' ') + 1);
    const std::string_view value = line.substr(line.find('=') + 1);
    if (line.starts_with("size=")) next.size = find_decimal(value);
    if (line.starts_with("path=")) next.path = value;
    if (line.starts_with("linkpath=")) next.link_target = value;
    next.is_sparse = next.is_sparse || line.starts_with("GNU.sparse.");
  }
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
  Overrides next;
  std::uint64_t name_bytes = 0;
  while (archive.end < file.size()) {
    const std::uint64_t start = archive.end + block_bytes;
    const std::string block = read_string(file, archive.end, std::min(start, file.size()) - archive.end);
    if (block.find_first_not_of('\0') == std::string::npos) break;
    if (start > file.size()) fail_cut_off("a tar header", start, file.size());
    const Header header(block);
    const bool is_about_next = header.is_pax() || header.type() == 'L' || header.type() == 'K';
    const std::optional<std::uint64_t> size = next.size && !is_about_next ? next.size : header.content_bytes();
    if (!header.is_intact() || !size) fail(ErrorCode::corrupt, "the tar header at byte {} is damaged", archive.end);
    if (const std::uint64_t end = checked_add(start, *size); end > file.size())
      fail_cut_off(text("the member {}", quote(header.name())), end, file.size());
    if (is_about_next) {
      const std::string content = read_string(file, start, std::min(*size, largest_pax_header));
      if (header.type() == 'x') read_pax_lines(content, next);
      if (!header.is_pax())
        (header.type() == 'L' ? next.path : next.link_target) = content.substr(0, content.find('\0'));
    } else {
      const Overrides own = std::exchange(next, {});
      std::string path = own.path.value_or(header.path());
      name_bytes += sizeof(Member) + path.size() + own.link_target.value_or("").size();
      check_limit(name_bytes, limits.max_index_bytes, "the size of the list of members", "max_index_bytes");
      check_limit(archive.members.size(), limits.max_tensors, "the number of members", "max_tensors");
      if (own.is_sparse || header.type() == 'S')
        fail(ErrorCode::unsupported, "{} is stored as a sparse file, which is not read; unpack the archive",
             quote(path));
      if (header.type() == '1' || header.type() == '2') {
        archive.links.push_back(
            {std::move(path), own.link_target.value_or(std::string(header.link_target())), header.type() == '2'});
      } else if (*size != 0) {
        archive.members.push_back({std::move(path), slice_storage(bytes, start, *size)});
      } else if (header.type() == '0') {
        archive.empty_files.push_back(std::move(path));
      }
    }
    archive.end = start + whole_blocks(*size);
  }
  return archive;
}

bool starts_as_tar(std::string_view head) {
  return head.size() >= block_bytes && Header(head).has_magic() && Header(head).is_intact();
}

}  // namespace tensorctl::tar
