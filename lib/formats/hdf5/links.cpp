// They lie in the header while they are few, and else in a heap with a B-tree. Old groups have a symbol table.
#include "formats/hdf5/links.h"

#include <algorithm>

#include "formats/hdf5/btrees.h"
#include "formats/hdf5/heaps.h"

namespace tensorctl::hdf5 {
namespace {

/// Where the two kinds of "info" message, and the records of their B-trees, differ.
struct DenseLayout {
  MessageType type;
  MessageType info;
  std::uint64_t creation_counter_bytes;
  std::uint64_t id_at;
  std::uint64_t id_bytes;
};
constexpr DenseLayout dense_links{MessageType::link, MessageType::link_info, 8, 4, 7};
constexpr DenseLayout dense_attributes{MessageType::attribute, MessageType::attribute_info, 2, 0, 8};

std::vector<std::string> read_bodies(File& file, const ObjectHeader& object, const DenseLayout& layout) {
  std::vector<std::string> bodies;
  for (const Message& message : object.messages()) {
    if (message.type != layout.type) continue;
    bodies.push_back(message.is_shared ? read_shared_message(file, layout.type, message.body) : message.body);
  }
  const std::optional<std::string> info = object.find(layout.info);
  if (!info) return bodies;
  Fields fields(*info);
  const bool tracks_creation = (fields.skip(1).byte() & 1) != 0;
  const Address heap_address = fields.skip(tracks_creation ? layout.creation_counter_bytes : 0).address();
  if (heap_address == no_address) return bodies;
  FractalHeap heap(file, heap_address);
  walk_btree(file, fields.address(), [&](Fields record) {
    file.charge(sizeof(std::string));
    bodies.push_back(heap.read(record.skip(layout.id_at).take(layout.id_bytes)));
  });
  return bodies;
}

Link link_in(Fields fields) {
  enum LinkFlag : std::uint8_t { length_width = 3, has_order = 4, has_type = 8, has_character_set = 16 };
  const std::uint8_t flags = fields.skip(1).byte();
  const bool is_hard = (flags & has_type) == 0 || fields.byte() == 0;
  fields.skip(((flags & has_order) != 0 ? 8U : 0U) + ((flags & has_character_set) != 0 ? 1U : 0U));
  Link link{std::string(fields.take(fields.number(std::uint64_t{1} << (flags & length_width))))};
  if (is_hard) link.target = fields.address();
  return link;
}

void add_symbols(File& file, Fields table, std::vector<Link>& links) {
  constexpr std::uint64_t heap_head_bytes = 32;
  constexpr std::uint64_t node_head_bytes = 8;
  constexpr std::uint64_t entry_bytes = 40;
  constexpr std::uint64_t soft_link = 2;
  const Address tree = table.address();
  const std::string heap = file.read_marked(table.address(), heap_head_bytes, "HEAP");
  const std::string names = file.read(Fields(heap).skip(24).address(), Fields(heap).skip(8).number(8));
  walk_old_btree(file, tree, 8, [&](Fields /*key*/, Address node) {
    const std::string head = file.read_marked(node, node_head_bytes, "SNOD");
    const std::string entries = file.read(node + node_head_bytes, Fields(head).skip(6).number(2) * entry_bytes);
    for (Fields all(entries); !all.rest().empty();) {
      Fields entry(all.take(entry_bytes));
      Link& link = links.emplace_back(Link{std::string(Fields(names).skip(entry.number(8)).name())});
      file.charge(link.name.size());
      const Address target = entry.address();
      if (entry.number(4) != soft_link) link.target = target;
    }
  });
}

}  // namespace

std::vector<Link> read_links(File& file, const ObjectHeader& group) {
  std::vector<Link> links;
  if (const std::optional<std::string> table = group.find(MessageType::symbol_table))
    add_symbols(file, Fields(*table), links);
  for (const std::string& body : read_bodies(file, group, dense_links)) links.push_back(link_in(Fields(body)));
  std::stable_sort(links.begin(), links.end(),
                   [](const Link& left, const Link& right) { return left.name < right.name; });
  return links;
}

std::vector<std::string> read_attribute_messages(File& file, const ObjectHeader& object) {
  return read_bodies(file, object, dense_attributes);
}

}  // namespace tensorctl::hdf5
