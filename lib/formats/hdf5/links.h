// What an object refers to by name: the links of a group, and the attributes of any object.
#pragma once

#include "formats/hdf5/object_header.h"

namespace tensorctl::hdf5 {

struct Link {
  std::string name;
  /// Nothing for a soft or an external link.
  std::optional<Address> target{};
};

/// Sorted by name. Both throw Error: corrupt, unsupported, limit.
[[nodiscard]] std::vector<Link> read_links(File& file, const ObjectHeader& group);

/// The body of each attribute's message.
[[nodiscard]] std::vector<std::string> read_attribute_messages(File& file, const ObjectHeader& object);

}  // namespace tensorctl::hdf5
