// Reads the central directory, and checks, inflates and verifies members.
#include "containers/zip/zip_reader.h"

#include <algorithm>
#include <atomic>

#include "containers/unread_bytes.h"
#include "containers/zip/zip_format.h"
#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl::zip {
namespace {

constexpr std::uint64_t end_bytes = 22;
constexpr std::uint64_t locator_bytes = 20;
constexpr std::uint16_t stored_method = 0;
constexpr std::uint16_t deflate_method = 8;
constexpr std::uint16_t encrypted_flag = 1;
// No deflate stream expands further.
constexpr std::uint64_t best_deflate_ratio = 1032;
// A local extra field, and a data descriptor.
constexpr std::uint64_t most_bytes_around_member = UINT16_MAX + 24;

struct Directory {
  std::uint64_t entries = 0;
  std::uint64_t byte_size = 0;
  std::uint64_t offset = 0;
  /// Where the archive lies in the file. Its offsets count from the start of this.
  ByteRange archive{};
};

template <class T>
T field_at(std::string_view record, std::size_t offset) {
  return load_unaligned<T>(slice(as_bytes(record), offset, sizeof(T), "a zip record").data());
}

/// The archive whose end record is at `end` in `tail`, which lies at `tail_offset` in the file.
std::optional<Directory> find_directory_at(const Storage& file, std::string_view tail, std::uint64_t tail_offset,
                                           std::size_t end) {
  Directory found{field_at<std::uint16_t>(tail, end + 10), field_at<std::uint32_t>(tail, end + 12),
                  field_at<std::uint32_t>(tail, end + 16)};
  std::uint64_t directory_end = tail_offset + end;
  if (end >= locator_bytes && field_at<std::uint32_t>(tail, end - locator_bytes) == end64_locator_mark) {
    const auto record_at = [&](std::uint64_t offset) {
      const std::string bytes =
          fits_within(offset, end64_bytes, file.size()) ? read_string(file, offset, end64_bytes) : "";
      return !bytes.empty() && field_at<std::uint32_t>(bytes, 0) == end64_mark ? bytes : "";
    };
    // The record nearly always adjoins its locator, whose offset is wrong in an archive that follows another.
    directory_end -= locator_bytes + end64_bytes;
    std::string record = record_at(directory_end);
    if (record.empty()) {
      directory_end = field_at<std::uint64_t>(tail, end - locator_bytes + 8);
      record = record_at(directory_end);
    }
    if (record.empty()) return std::nullopt;
    found = {field_at<std::uint64_t>(record, 32), field_at<std::uint64_t>(record, 40),
             field_at<std::uint64_t>(record, 48)};
  }
  // The mark can also occur in a comment, or in the data at which a cut-off file ends.
  if (!fits_within(found.offset, found.byte_size, directory_end)) return std::nullopt;
  found.archive = {directory_end - found.offset - found.byte_size,
                   tail_offset + end + end_bytes + field_at<std::uint16_t>(tail, end + 20)};
  if (found.archive.begin == 0) return found;
  const std::string start = read_string(file, found.archive.begin, sizeof(local_header_mark));
  return starts_as_zip(start) ? std::optional(found) : std::nullopt;
}

std::optional<Directory> find_last_directory(const Storage& file, std::uint64_t before) {
  constexpr std::uint64_t without_comment = locator_bytes + end_bytes;
  for (const std::uint64_t most_bytes : {without_comment, without_comment + UINT16_MAX}) {
    const std::uint64_t tail_offset = before - std::min(before, most_bytes);
    const std::string tail = read_string(file, tail_offset, before - tail_offset);
    for (std::size_t after = tail.size(); after >= end_bytes; --after) {
      if (field_at<std::uint32_t>(tail, after - end_bytes) != end_mark) continue;
      if (const auto found = find_directory_at(file, tail, tail_offset, after - end_bytes)) return found;
    }
  }
  return std::nullopt;
}

/// Where several archives follow each other, that of the first.
Directory find_directory(const Storage& file) {
  std::optional<Directory> found = find_last_directory(file, file.size());
  while (found && found->archive.begin != 0) found = find_last_directory(file, found->archive.begin);
  if (found) return *found;
  fail(ErrorCode::corrupt, "the zip archive is cut off: after {} there is no intact directory (incomplete download?)",
       count_text(file.size(), "byte"));
}

void apply_zip64_extra(Bytes extra, Member& member) {
  for (ByteReader fields(extra, "a zip extra field"); fields.remaining() >= 4;) {
    const auto id = fields.read<std::uint16_t>();
    ByteReader values(fields.take(fields.read<std::uint16_t>()), "the zip64 extra field");
    if (id != zip64_extra_id) continue;
    for (std::uint64_t* value : {&member.byte_size, &member.packed_bytes, &member.place.begin}) {
      if (*value == overflowed) *value = values.read<std::uint64_t>();
    }
  }
}

Member read_entry(ByteReader& directory) {
  const std::string_view fixed = as_text(directory.take(46));
  if (field_at<std::uint32_t>(fixed, 0) != directory_entry_mark)
    fail(ErrorCode::corrupt, "the zip directory is damaged");
  Member member{.name = std::string(as_text(directory.take(field_at<std::uint16_t>(fixed, 28)))),
                .flags = field_at<std::uint16_t>(fixed, 8),
                .method = field_at<std::uint16_t>(fixed, 10),
                .crc = field_at<std::uint32_t>(fixed, 16),
                .byte_size = field_at<std::uint32_t>(fixed, 24),
                .packed_bytes = field_at<std::uint32_t>(fixed, 20),
                .place = {field_at<std::uint32_t>(fixed, 42), 0}};
  apply_zip64_extra(directory.take(field_at<std::uint16_t>(fixed, 30)), member);
  directory.take(field_at<std::uint16_t>(fixed, 32));
  return member;
}

/// A member's packed bytes. Where they start is looked up on the first read, so that opening seeks nowhere.
class PackedBytes final : public DerivedStorage {
 public:
  PackedBytes(StoragePtr file, std::string label, const Member& member)
      : DerivedStorage(std::move(file), member.packed_bytes),
        label_(std::move(label)),
        name_(member.name),
        place_(member.place) {}

  /// With room for the local header, since looking its size up would wait for a read.
  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    if (size() <= place_.size()) source().will_read(place_.begin + offset, byte_size + place_.size() - size());
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override { source().read(start() + offset, into); }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    return source().find_mapped(start() + offset, byte_size).value_or(Bytes()).data();
  }

  [[nodiscard]] std::uint64_t start() const {
    if (const std::uint64_t known = start_) return known;
    const std::string header = read_string(source(), place_.begin, local_header_bytes);
    const std::uint64_t header_bytes =
        local_header_bytes + field_at<std::uint16_t>(header, 26) + field_at<std::uint16_t>(header, 28);
    if (field_at<std::uint32_t>(header, 0) != local_header_mark || !fits_within(header_bytes, size(), place_.size())) {
      in_file(label_, [&] { fail(ErrorCode::corrupt, "the zip header of {} is damaged", quote(name_)); });
    }
    return start_ = place_.begin + header_bytes;
  }

  std::string label_;
  std::string name_;
  ByteRange place_;
  mutable std::atomic<std::uint64_t> start_ = 0;
};

}  // namespace

bool starts_as_zip(std::string_view head) { return head.starts_with("PK\3\4") || head.starts_with("PK\5\6"); }

std::string_view first_member_name(std::string_view head) {
  if (head.size() < local_header_bytes) return {};
  return head.substr(local_header_bytes, field_at<std::uint16_t>(head, 26));
}

Archive::Archive(StoragePtr file, std::string label, const LoadOptions& options)
    : file_(std::move(file)), label_(std::move(label)), verify_(options.verify) {
  const Directory directory = find_directory(*file_);
  check_limit(directory.byte_size, options.limits.max_index_bytes, "the size of the zip directory", "max_index_bytes");
  const std::string bytes = read_string(*file_, directory.offset, directory.byte_size);
  for (ByteReader entries(as_bytes(bytes), "the zip directory"); entries.remaining() != 0;) {
    members_.push_back(read_entry(entries));
  }
  // Some writers let the 16-bit count wrap around.
  if (static_cast<std::uint16_t>(members_.size()) != static_cast<std::uint16_t>(directory.entries) &&
      directory.entries != UINT16_MAX) {
    fail(ErrorCode::corrupt, "the zip directory is damaged: it lists {} of {} members", members_.size(),
         directory.entries);
  }

  std::stable_sort(members_.begin(), members_.end(),
                   [](const Member& left, const Member& right) { return left.place.begin < right.place.begin; });
  std::uint64_t next = directory.offset;
  for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
    // Members that overlap are how a zip bomb reuses its data.
    if (!fits_within(member->place.begin, checked_add(local_header_bytes, member->packed_bytes), next)) {
      fail(ErrorCode::corrupt, "the zip directory is damaged: {} overlaps what follows it", quote(member->name));
    }
    member->place.end = std::exchange(next, member->place.begin);
    const std::uint64_t spare = member->place.size() - local_header_bytes - member->packed_bytes;
    if (spare > member->name.size() + most_bytes_around_member) {
      unread_.push_back(
          {label_,
           text("about {} after {} that the zip directory does not list", size_text(spare), quote(member->name)),
           spare});
    }
    has_checksums_ = has_checksums_ || member->crc != 0;
  }
  if (next != 0) {
    unread_.push_back({label_,
                       text("{} before the members that the zip directory lists (several saves into one file?)",
                            count_text(next, "byte")),
                       next});
  }
  if (auto rest = find_trailing_data(*file_, directory.archive.end, label_, "the zip archive"))
    unread_.push_back(std::move(*rest));
  std::erase_if(members_, [](const Member& member) {
    return member.name.ends_with('/') || member.name.starts_with("__MACOSX/");
  });
}

StoragePtr Archive::open(const Member& member) const {
  if ((member.flags & encrypted_flag) != 0) fail(ErrorCode::unsupported, "{} is encrypted", quote(member.name));
  if (member.method != stored_method && member.method != deflate_method) {
    fail(ErrorCode::unsupported, "{} is packed with zip method {}; unpack the archive, and zip it again with deflate",
         quote(member.name), member.method);
  }
  if (member.method == stored_method ? member.byte_size != member.packed_bytes
                                     : member.byte_size / best_deflate_ratio > member.packed_bytes) {
    fail(ErrorCode::corrupt, "the zip directory is damaged: {} bytes cannot unpack to the {} of {}",
         member.packed_bytes, member.byte_size, quote(member.name));
  }
  StoragePtr content = std::make_shared<PackedBytes>(file_, label_, member);
  if (member.method == deflate_method) content = inflated(content, member.byte_size, label_, quote(member.name));
  return verify_ && has_checksums_ ? checked_record(content, crc, member.crc, label_, quote(member.name)) : content;
}

}  // namespace tensorctl::zip
