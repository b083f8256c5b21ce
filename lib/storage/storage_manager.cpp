// Merges overlapping memory into storages, and trims what no view uses.
#include "tensorctl/storage_manager.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/checked.h"
#include "core/storages.h"
#include "storage/equal_bytes.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

constexpr std::size_t no_group = SIZE_MAX;

const MemoryStorage* find_memory(const Tensor& tensor) {
  // A string tensor must cover its whole storage, so it cannot join a larger one.
  return tensor.dtype == DType::string ? nullptr : dynamic_cast<const MemoryStorage*>(tensor.storage.get());
}

std::uintptr_t address_of(Bytes memory) { return reinterpret_cast<std::uintptr_t>(memory.data()); }

/// Moves tensors on overlapping memory onto one storage that spans all of it.
void rebase_on_union(std::span<const std::size_t> users, std::vector<Tensor>& tensors) {
  const Storage* first = tensors[users.front()].storage.get();
  if (std::all_of(users.begin(), users.end(), [&](std::size_t user) { return tensors[user].storage.get() == first; }))
    return;

  auto owners = std::make_shared<std::vector<StoragePtr>>();
  const std::byte* begin = nullptr;
  std::uintptr_t end = 0;
  for (const std::size_t user : users) {
    const Bytes memory = find_memory(tensors[user])->memory();
    if (begin == nullptr || std::less<>()(memory.data(), begin)) begin = memory.data();
    end = std::max(end, address_of(memory) + memory.size());
    owners->push_back(tensors[user].storage);
  }
  const Bytes whole(begin, end - reinterpret_cast<std::uintptr_t>(begin));
  const StoragePtr joined = borrow_storage(whole, owners);
  for (const std::size_t user : users) {
    tensors[user].byte_offset += address_of(find_memory(tensors[user])->memory()) - address_of(whole);
    tensors[user].storage = joined;
  }
}

/// Returns the bytes to save for tensors on one storage, and moves the tensors onto them.
StoragePtr keep_viewed_part(std::span<const std::size_t> users, std::vector<Tensor>& tensors) {
  const Tensor& first = tensors[users.front()];
  ByteRange viewed = first.viewed_range();
  const Tensor* widest = &first;
  bool is_one_view = true;
  for (const std::size_t user : users.subspan(1)) {
    const ByteRange range = tensors[user].viewed_range();
    viewed = {std::min(viewed.begin, range.begin), std::max(viewed.end, range.end)};
    if (info(tensors[user].dtype).block_bytes > info(widest->dtype).block_bytes) widest = &tensors[user];
    is_one_view = is_one_view && tensors[user].is_same_view(first);
  }

  // A transpose or a broadcast is no larger as it is, so only a view with gaps is gathered.
  if (is_one_view && first.byte_size() < viewed.size()) {
    StoragePtr dense = gathered(first);
    for (const std::size_t user : users) {
      tensors[user].byte_offset = 0;
      tensors[user].strides.clear();
    }
    return dense;
  }

  StoragePtr kept = viewed.size() == first.storage->size() ? first.storage
                                                           : slice_storage(first.storage, viewed.begin, viewed.size());
  // A narrow view that starts lowest must not leave the wider ones misaligned.
  const DTypeInfo& type = info(widest->dtype);
  const std::uint64_t lead =
      type.is_addressable() ? gap_to_multiple(widest->byte_offset - viewed.begin, type.block_bytes) : 0;
  if (lead != 0) kept = join_storages({{lead, std::move(kept), first.name}}, lead + viewed.size());
  for (const std::size_t user : users) tensors[user].byte_offset += lead - viewed.begin;
  return kept;
}

}  // namespace

/// Buffers are numbered as groups, which borrowed memory can join. A group's root is its lowest number.
struct StorageManager::State {
  struct AddressRange {
    std::uintptr_t end;
    std::size_t group;
  };

  StorageId first_id = 0;
  std::vector<Tensor> tensors;
  std::vector<std::size_t> group_of_tensor;
  std::vector<std::size_t> parent_of_group;
  std::unordered_map<const Storage*, std::size_t> group_of_storage;
  /// Disjoint ranges, by their first address.
  std::map<std::uintptr_t, AddressRange> memory;

  std::size_t new_group() { return parent_of_group.emplace_back(parent_of_group.size()); }

  std::size_t root_of(std::size_t group) {
    while (parent_of_group[group] != group) group = parent_of_group[group] = parent_of_group[parent_of_group[group]];
    return group;
  }

  std::size_t group_for_memory(Bytes bytes) {
    std::uintptr_t begin = address_of(bytes);
    std::uintptr_t end = begin + bytes.size();
    // Addresses tend to ascend.
    auto range = !memory.empty() && memory.rbegin()->first <= begin ? memory.end() : memory.upper_bound(begin);
    if (range != memory.begin() && std::prev(range)->second.end > begin) --range;
    std::size_t group = no_group;
    for (; range != memory.end() && range->first < end; range = memory.erase(range)) {
      begin = std::min(begin, range->first);
      end = std::max(end, range->second.end);
      const std::size_t other = range->second.group;
      if (group != no_group) parent_of_group[std::max(group, other)] = std::min(group, other);
      group = std::min(group, other);
    }
    if (group == no_group) group = new_group();
    memory.emplace_hint(range, begin, AddressRange{end, group});
    return group;
  }

  std::size_t group_for(const Tensor& tensor) {
    if (const MemoryStorage* borrowed = find_memory(tensor)) return group_for_memory(borrowed->memory());
    if (group_of_storage.empty()) group_of_storage.reserve(tensors.capacity());
    const auto [entry, is_new] = group_of_storage.try_emplace(tensor.storage.get());
    if (is_new) entry->second = new_group();
    return entry->second;
  }
};

StorageManager::StorageManager() : state_(std::make_unique<State>()) {}
StorageManager::StorageManager(StorageManager&&) noexcept = default;
StorageManager& StorageManager::operator=(StorageManager&&) noexcept = default;
StorageManager::~StorageManager() = default;

StorageManager::Registration StorageManager::add(Tensor tensor) {
  if (tensor.sparse)
    fail(ErrorCode::invalid_argument, "the sparse tensor {} must be added part by part", quote(tensor.name));
  validate(tensor, no_limits);
  Registration registration;
  std::size_t group = no_group;
  if (tensor.element_count() == 0) {
    tensor.storage = nullptr;
    tensor.byte_offset = 0;
  } else {
    const std::size_t known_groups = state_->parent_of_group.size();
    group = state_->group_for(tensor);
    registration = {static_cast<StorageId>(state_->first_id + group), group < known_groups};
  }
  if (tensor.is_contiguous()) tensor.strides.clear();
  state_->group_of_tensor.push_back(group);
  state_->tensors.push_back(std::move(tensor));
  return registration;
}

void StorageManager::reserve(std::size_t tensor_count) {
  state_->tensors.reserve(tensor_count);
  state_->group_of_tensor.reserve(tensor_count);
  state_->parent_of_group.reserve(tensor_count);
}

StoragePlan StorageManager::flush(const PlanOptions& options) {
  State added = std::exchange(*state_, State{.first_id = state_->first_id});
  StoragePlan plan{.tensors = std::move(added.tensors)};
  plan.storage_ids.resize(plan.tensors.size());
  plan.storages.reserve(added.parent_of_group.size());
  std::vector<std::size_t> position_of_group(added.parent_of_group.size(), no_group);
  for (std::size_t index = 0; index < plan.tensors.size(); ++index) {
    if (added.group_of_tensor[index] == no_group) continue;
    std::size_t& position = position_of_group[added.root_of(added.group_of_tensor[index])];
    if (position == no_group) {
      position = plan.storages.size();
      plan.storages.push_back({.id = state_->first_id++});
    }
    plan.storages[position].users.push_back(index);
    plan.storage_ids[index] = plan.storages[position].id;
  }

  for (PlannedStorage& storage : plan.storages) {
    rebase_on_union(storage.users, plan.tensors);
    storage.bytes = keep_viewed_part(storage.users, plan.tensors);
    for (const std::size_t user : storage.users) plan.tensors[user].storage = storage.bytes;
  }
  if (options.encode) options.encode(plan);
  if (options.find_equal_bytes) native::mark_equal_bytes(plan, options.threads);
  return plan;
}

}  // namespace tensorctl
