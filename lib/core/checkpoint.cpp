// A checkpoint's list of tensors, and its index by name.
#include "tensorctl/checkpoint.h"

#include <bit>
#include <unordered_map>

#include "core/buffer.h"
#include "core/fail.h"

namespace tensorctl {
namespace {

// An entry of the index needs only as many bits as the table's size. The others hold bits of the name's hash, so that a
// probe seldom has to fetch a tensor and its name from memory.
std::uint32_t position_bits(std::size_t table_size) { return static_cast<std::uint32_t>(table_size - 1); }

std::uint32_t name_tag(std::size_t hash, std::size_t table_size) {
  return static_cast<std::uint32_t>(hash) & ~position_bits(table_size);
}

std::uint32_t index_entry(std::string_view name, std::size_t position, std::size_t table_size) {
  return name_tag(std::hash<std::string_view>()(name), table_size) | static_cast<std::uint32_t>(position + 1);
}

}  // namespace

const Tensor& Checkpoint::add(Tensor tensor, const Limits& limits) {
  check_limit(tensors_.size() + 1, limits.max_tensors, "the number of tensors", "max_tensors");
  validate(tensor, limits);
  if (index_.size() < 2 * (tensors_.size() + 1)) rebuild_index(2 * tensors_.size() + 4);
  const std::size_t slot = slot_of(tensor.name);
  if (index_[slot] != 0) fail(ErrorCode::invalid_argument, "duplicate tensor name {}", quote(tensor.name));
  if (tensor.element_count() == 0) {
    tensor.storage = nullptr;
    tensor.byte_offset = 0;
  }
  tensors_.push_back(std::move(tensor));
  index_[slot] = index_entry(tensors_.back().name, tensors_.size() - 1, index_.size());
  return tensors_.back();
}

const Tensor& Checkpoint::add_with_unique_name(Tensor tensor, const Limits& limits) {
  if (find(tensor.name) != nullptr) {
    const std::string original = tensor.name;
    // Counting up from 2 each time would be quadratic in a file that repeats one name, so a long run skips ahead.
    for (std::size_t number = 2; find(tensor.name) != nullptr; number += number == 99 ? tensors_.size() : 1) {
      tensor.name = text("{}#{}", original, number);
    }
    tensor.original_name = original;
  }
  return add(std::move(tensor), limits);
}

void Checkpoint::reserve(std::size_t tensor_count) {
  tensors_.reserve(tensor_count);
  prefer_huge_pages(tensors_.data(), tensors_.capacity() * sizeof(Tensor));
  if (index_.size() < 2 * tensor_count) rebuild_index(tensor_count);
}

const Tensor* Checkpoint::find(std::string_view name) const {
  if (index_.empty()) return nullptr;
  const std::uint32_t entry = index_[slot_of(name)];
  return entry == 0 ? nullptr : &tensors_[(entry & position_bits(index_.size())) - 1];
}

const Tensor& Checkpoint::at(std::string_view name) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr) fail(ErrorCode::not_found, "there is no tensor {}", quote(name));
  return *tensor;
}

std::vector<std::optional<StorageId>> Checkpoint::storage_ids() const {
  std::unordered_map<const Storage*, StorageId> known;
  known.reserve(tensors_.size());
  std::vector<std::optional<StorageId>> ids(tensors_.size());
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    const Tensor& holder = tensors_[index].sparse ? tensors_[index].sparse->values : tensors_[index];
    if (holder.element_count() == 0) continue;
    ids[index] = known.try_emplace(holder.storage.get(), static_cast<StorageId>(known.size())).first->second;
  }
  return ids;
}

void Checkpoint::replace_storage(std::size_t index, StoragePtr storage) {
  if (index >= tensors_.size() || !storage || !tensors_[index].storage ||
      tensors_[index].storage->size() != storage->size()) {
    fail(ErrorCode::invalid_argument, "tensor {} has no storage of the size of its replacement", index);
  }
  tensors_[index].storage = std::move(storage);
}

std::vector<Tensor> Checkpoint::take_tensors() {
  index_.clear();
  return std::exchange(tensors_, {});
}

std::size_t Checkpoint::slot_of(std::string_view name) const {
  const std::size_t mask = index_.size() - 1;
  const std::size_t hash = std::hash<std::string_view>()(name);
  const auto is_match = [&](std::uint32_t entry) {
    return (entry & ~mask) == name_tag(hash, index_.size()) && tensors_[(entry & mask) - 1].name == name;
  };
  std::size_t slot = hash & mask;
  while (index_[slot] != 0 && !is_match(index_[slot])) slot = (slot + 1) & mask;
  return slot;
}

void Checkpoint::rebuild_index(std::size_t tensor_count) {
  index_.assign(std::bit_ceil(2 * tensor_count), 0);
  for (std::size_t position = 0; position < tensors_.size(); ++position) {
    index_[slot_of(tensors_[position].name)] = index_entry(tensors_[position].name, position, index_.size());
  }
}

}  // namespace tensorctl
