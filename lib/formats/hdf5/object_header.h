// An object, such as a group or a dataset, is a list of messages.
#pragma once

#include <vector>

#include "formats/hdf5/hdf5_file.h"

namespace tensorctl::hdf5 {

enum class MessageType : std::uint16_t {
  // clang-format off
  dataspace = 1, link_info = 2, datatype = 3, old_fill = 4, fill = 5, link = 6, external_data = 7, layout = 8,
  filters = 11, attribute = 12, continuation = 16, symbol_table = 17, attribute_info = 21,
  // clang-format on
};

struct Message {
  MessageType type;
  /// The body only says where the real one is.
  bool is_shared;
  std::string body;
};

class ObjectHeader {
 public:
  /// Throws Error: corrupt, limit.
  ObjectHeader(File& file, Address address);

  [[nodiscard]] const std::vector<Message>& messages() const { return messages_; }
  [[nodiscard]] bool has(MessageType type) const;
  /// The body of the first such message, wherever it is shared from. Also throws Error: unsupported.
  [[nodiscard]] std::optional<std::string> find(MessageType type) const;
  [[nodiscard]] std::string at(MessageType type) const;

 private:
  void read_messages(std::string_view block, bool is_version_2, bool has_creation_order);

  File& file_;
  std::vector<Message> messages_;
};

/// The real body, for that of a shared message. Throws Error: corrupt, unsupported, limit.
[[nodiscard]] std::string read_shared_message(File& file, MessageType type, std::string_view reference);

}  // namespace tensorctl::hdf5
