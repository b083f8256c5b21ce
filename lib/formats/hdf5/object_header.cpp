// Reads both versions of a header, and the blocks in which it continues.
#include "formats/hdf5/object_header.h"

#include <algorithm>
#include <set>

namespace tensorctl::hdf5 {

ObjectHeader::ObjectHeader(File& file, Address address) : file_(file) {
  enum HeaderFlag : std::uint8_t { size_width = 3, creation_order = 4, attribute_limits = 16, times = 32 };
  const std::string start = file.read(address, 6);
  const bool is_version_2 = start.starts_with("OHDR");
  const auto flags = static_cast<std::uint8_t>(is_version_2 ? start[5] : 0);
  const bool has_creation_order = (flags & creation_order) != 0;
  if (is_version_2) {
    const std::uint64_t size_at = 6U + ((flags & times) != 0 ? 16U : 0U) + ((flags & attribute_limits) != 0 ? 4U : 0U);
    const std::string size = file.read(address + size_at, std::uint64_t{1} << (flags & size_width));
    const std::uint64_t messages_at = size_at + size.size();
    const std::string block =
        file.read_checked(address, checked_add(messages_at, Fields(size).number(size.size())), "OHDR");
    read_messages(Fields(block).skip(messages_at).rest(), true, has_creation_order);
  } else {
    constexpr std::uint64_t prefix_bytes = 16;
    if (start[0] != 1) fail(ErrorCode::corrupt, "the HDF5 object at address {} is damaged", address);
    const std::string prefix = file.read(address, prefix_bytes);
    read_messages(file.read(address + prefix_bytes, Fields(prefix).skip(8).number(4)), false, false);
  }

  std::set<Address> seen;
  for (std::size_t index = 0; index < messages_.size(); ++index) {  // NOLINT(modernize-loop-convert): it grows
    if (messages_[index].type != MessageType::continuation) continue;
    Fields fields(messages_[index].body);
    const Address more = fields.address();
    const std::uint64_t length = fields.number(8);
    if (!seen.insert(more).second || (is_version_2 && length < 2 * checksum_bytes)) fail_damaged("object");
    const std::string block =
        is_version_2 ? file.read_checked(more, length - checksum_bytes, "OCHK") : file.read(more, length);
    read_messages(Fields(block).skip(is_version_2 ? 4 : 0).rest(), is_version_2, has_creation_order);
  }
}

void ObjectHeader::read_messages(std::string_view block, bool is_version_2, bool has_creation_order) {
  constexpr std::uint8_t shared_flag = 2;
  const std::uint64_t type_bytes = is_version_2 ? 1 : 2;
  const std::uint64_t spare_bytes = !is_version_2 ? 3 : has_creation_order ? 2 : 0;
  // A gap too small for a message may end the block.
  for (Fields fields(block); fields.rest().size() >= type_bytes + 3 + spare_bytes;) {
    const std::uint64_t type = fields.number(type_bytes);
    const std::uint64_t size = fields.number(2);
    const bool is_shared = (fields.byte() & shared_flag) != 0;
    const std::string_view body = fields.skip(spare_bytes).take(size);
    if (type == 0) continue;
    file_.charge(sizeof(Message));
    messages_.push_back({static_cast<MessageType>(type), is_shared, std::string(body)});
  }
}

bool ObjectHeader::has(MessageType type) const {
  return std::any_of(messages_.begin(), messages_.end(), [&](const Message& message) { return message.type == type; });
}

std::optional<std::string> ObjectHeader::find(MessageType type) const {
  for (const Message& message : messages_) {
    if (message.type == type) return message.is_shared ? read_shared_message(file_, type, message.body) : message.body;
  }
  return std::nullopt;
}

std::string ObjectHeader::at(MessageType type) const {
  std::optional<std::string> body = find(type);
  if (!body) fail_damaged("dataset");
  return std::move(*body);
}

std::string read_shared_message(File& file, MessageType type, std::string_view reference) {
  constexpr std::uint8_t in_shared_heap = 1;
  Fields fields(reference);
  const std::uint8_t version = fields.byte();
  if (const std::uint8_t place = fields.byte(); version == 1 || (version == 3 && place == in_shared_heap))
    fail(ErrorCode::unsupported, "it is described in HDF5's table of shared messages, which is not read");
  const ObjectHeader owner(file, fields.address());
  for (const Message& message : owner.messages()) {
    if (message.type == type && !message.is_shared) return message.body;
  }
  fail_damaged("shared message");
}

}  // namespace tensorctl::hdf5
