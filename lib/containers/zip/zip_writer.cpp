// Streams stored members, and ends with their directory.
#include "containers/zip/zip_writer.h"

#include <algorithm>

#include "containers/zip/zip_format.h"
#include "core/checked.h"
#include "pipeline/scan.h"

namespace tensorctl::zip {
namespace {

constexpr std::uint64_t member_alignment = 64;
constexpr std::uint16_t zip64_version = 45;
// The CRC follows the data, and the name is UTF-8.
constexpr std::uint16_t member_flags = 1U << 3U | 1U << 11U;
// 1 January 1980, the earliest that the format has.
constexpr std::uint32_t member_time = 0x00210000;
// The field with which PyTorch pads.
constexpr std::uint16_t padding_extra_id = 0x4246;

template <class... Fields>
void append_fields(std::string& to, Fields... fields) {
  (append_little_endian(to, fields), ...);
}

std::uint16_t u16(std::uint64_t value) {
  return static_cast<std::uint16_t>(std::min<std::uint64_t>(value, UINT16_MAX));
}
std::uint32_t u32(std::uint64_t value) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(value, overflowed));
}

class ArchiveWriter {
 public:
  explicit ArchiveWriter(Sink& sink) : sink_(sink) {}

  void begin_member(const NewMember& member) {
    header_offset_ = position_;
    crc_ = 0;
    std::string extra;
    if (member.content->size() >= overflowed) {
      append_fields(extra, zip64_extra_id, u16(16), std::uint64_t{0}, std::uint64_t{0});
    }
    const std::uint64_t padding =
        gap_to_multiple(position_ + local_header_bytes + member.name.size() + extra.size() + 4, member_alignment);
    append_fields(extra, padding_extra_id, u16(padding));
    extra.append(padding, 'Z');
    const std::uint32_t size = member.content->size() >= overflowed ? overflowed : 0;
    std::string header;
    append_fields(header, local_header_mark, zip64_version, member_flags, u16(0), member_time, u32(0), size, size,
                  u16(member.name.size()), u16(extra.size()));
    write(as_bytes(header + member.name + extra));
  }

  void add_data(Bytes bytes, std::uint32_t crc_of_bytes) {
    crc_ = crc.combine(crc_, crc_of_bytes, bytes.size());
    write(bytes);
  }

  void end_member(const NewMember& member) {
    const std::uint64_t size = member.content->size();
    std::string descriptor;
    std::string wide_values;
    if (size >= overflowed) {
      append_fields(descriptor, descriptor_mark, crc_, size, size);
      append_fields(wide_values, size, size);
    } else {
      append_fields(descriptor, descriptor_mark, crc_, u32(size), u32(size));
    }
    write(as_bytes(descriptor));

    if (header_offset_ >= overflowed) append_fields(wide_values, header_offset_);
    std::string extra;
    if (!wide_values.empty()) append_fields(extra, zip64_extra_id, u16(wide_values.size()));
    extra += wide_values;
    append_fields(directory_, directory_entry_mark, zip64_version, zip64_version, member_flags, u16(0), member_time,
                  crc_, u32(size), u32(size), u16(member.name.size()), u16(extra.size()), u16(0), u16(0), u16(0),
                  u32(0), u32(header_offset_));
    directory_ += member.name + extra;
  }

  void finish(std::uint64_t count) {
    const std::uint64_t offset = position_;
    const std::uint64_t size = directory_.size();
    if (count >= UINT16_MAX || offset + size >= overflowed) {
      append_fields(directory_, end64_mark, end64_bytes - 12, zip64_version, zip64_version, u32(0), u32(0), count,
                    count, size, offset);
      append_fields(directory_, end64_locator_mark, u32(0), offset + size, u32(1));
    }
    append_fields(directory_, end_mark, u16(0), u16(0), u16(count), u16(count), u32(size), u32(offset), u16(0));
    write(as_bytes(directory_));
  }

 private:
  void write(Bytes bytes) {
    sink_.write(bytes);
    position_ += bytes.size();
  }

  Sink& sink_;
  std::uint64_t position_ = 0;
  std::uint64_t header_offset_ = 0;
  std::uint32_t crc_ = 0;
  std::string directory_;
};

}  // namespace

void write_archive(std::span<const NewMember> members, Sink& sink, unsigned threads) {
  std::vector<ScanItem> items;
  std::uint64_t data_bytes = 0;
  for (const NewMember& member : members) {
    items.push_back({member.tensor_name, {member.content}});
    data_bytes = checked_add(data_bytes, member.content->size());
  }
  sink.reserve(data_bytes);
  ArchiveWriter writer(sink);
  scan(
      items, {.threads = threads}, [](const Piece& piece) { return crc.compute(piece.first); },
      [&](const Piece& piece, std::uint32_t piece_crc) {
        if (piece.index == 0) writer.begin_member(members[piece.item]);
        writer.add_data(piece.first, piece_crc);
        if (piece.is_last) writer.end_member(members[piece.item]);
      });
  writer.finish(members.size());
}

}  // namespace tensorctl::zip
