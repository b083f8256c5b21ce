// Levels must fall by one and no node may come twice, so a walk ends whatever the file says.
#include "formats/hdf5/btrees.h"

#include <unordered_set>
#include <vector>

namespace tensorctl::hdf5 {
namespace {

/// A mark, a version, a type and the checksum.
constexpr std::uint64_t node_overhead_bytes = 10;

/// What the node size allows at one depth. The widths of a pointer's counts follow from that.
struct BtreeLevel {
  std::uint64_t pointer_bytes = 0;
  std::uint64_t most_records_below = 0;
};

std::vector<BtreeLevel> levels_of(std::uint64_t node_bytes, std::uint64_t record_bytes, std::uint64_t depth) {
  constexpr std::uint64_t deepest = 64;
  if (record_bytes == 0 || node_bytes < node_overhead_bytes || depth > deepest) fail_damaged("B-tree");
  std::vector<BtreeLevel> levels = {{0, (node_bytes - node_overhead_bytes) / record_bytes}};
  while (levels.size() <= depth) {
    const std::uint64_t below = levels.back().most_records_below;
    const std::uint64_t pointer_bytes =
        address_bytes + width_for(levels.front().most_records_below) + (levels.size() > 1 ? width_for(below) : 0);
    if (node_bytes < node_overhead_bytes + pointer_bytes) fail_damaged("B-tree");
    const std::uint64_t records = (node_bytes - node_overhead_bytes - pointer_bytes) / (record_bytes + pointer_bytes);
    levels.push_back({pointer_bytes, checked_add(checked_mul(records + 1, below), records)});
  }
  return levels;
}

}  // namespace

void walk_old_btree(File& file, Address root, std::uint64_t key_bytes,
                    const std::function<void(Fields key, Address child)>& visit) {
  constexpr std::uint64_t head_bytes = 24;
  std::unordered_set<Address> seen;
  std::vector<std::pair<Address, std::optional<std::uint8_t>>> pending = {{root, std::nullopt}};
  while (!pending.empty()) {
    const auto [address, expected_level] = pending.back();
    pending.pop_back();
    const std::string head = file.read_marked(address, head_bytes, "TREE");
    Fields fields(head);
    const std::uint8_t level = fields.skip(5).byte();
    if (level != expected_level.value_or(level) || !seen.insert(address).second) fail_damaged("B-tree");
    const std::string entries = file.read(address + head_bytes, fields.number(2) * (key_bytes + address_bytes));
    for (Fields entry(entries); !entry.rest().empty();) {
      const Fields key(entry.take(key_bytes));
      const Address child = entry.address();
      if (level == 0) {
        visit(key, child);
      } else {
        pending.emplace_back(child, level - 1);
      }
    }
  }
}

void walk_btree(File& file, Address header, const std::function<void(Fields record)>& visit) {
  constexpr std::uint64_t header_bytes = 34;
  constexpr std::uint64_t records_at = 6;
  const std::string block = file.read_checked(header, header_bytes, "BTHD");
  Fields fields(block);
  const std::uint64_t node_bytes = fields.skip(6).number(4);
  const std::uint64_t record_bytes = fields.number(2);
  const std::vector<BtreeLevel> levels = levels_of(node_bytes, record_bytes, fields.number(2));

  struct Pending {
    Address address;
    std::uint64_t records;
    std::size_t depth;
  };
  const Address root = fields.skip(2).address();
  if (root == no_address) return;
  std::unordered_set<Address> seen;
  for (std::vector<Pending> pending = {{root, fields.number(2), levels.size() - 1}}; !pending.empty();) {
    const auto [address, records, depth] = pending.back();
    pending.pop_back();
    if (!seen.insert(address).second || records > node_bytes) fail_damaged("B-tree");
    const std::uint64_t pointer_bytes = levels[depth].pointer_bytes;
    const std::string node = file.read_checked(
        address, records_at + records * record_bytes + (records + 1) * pointer_bytes, depth == 0 ? "BTLF" : "BTIN");
    Fields content = Fields(node).skip(records_at);
    for (std::uint64_t index = 0; index < records; ++index) visit(Fields(content.take(record_bytes)));
    while (!content.rest().empty()) {
      Fields pointer(content.take(pointer_bytes));
      pending.push_back({pointer.address(), pointer.number(width_for(levels.front().most_records_below)), depth - 1});
    }
  }
}

}  // namespace tensorctl::hdf5
