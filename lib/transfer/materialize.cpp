// Verifies storages where they are mapped, and copies only those that cannot stay there.
#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "core/storages.h"
#include "pipeline/scan.h"
#include "tensorctl/transfer.h"
#include "transfer/host_memory.h"

namespace tensorctl {
namespace {

constexpr std::uint64_t widest_element = 16;

/// Scanning it verifies its source, and leaves the bytes in a block unless they may stay where they are mapped.
class KeptOrCopied final : public DerivedStorage {
 public:
  KeptOrCopied(const StoragePtr& from, bool may_stay) : DerivedStorage(from, from->size()), may_stay_(may_stay) {}

  /// All of the bytes, if the scan left them in a mapping.
  [[nodiscard]] std::optional<Bytes> find_staying() const {
    return has_stayed_ ? source().find_mapped(0, size()) : std::nullopt;
  }
  [[nodiscard]] bool is_copied() const { return !has_stayed_; }
  void insist_on_copy() { has_stayed_ = may_stay_ = false; }
  [[nodiscard]] const MemoryBlock& block() const { return block_; }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override { source().read(offset, into); }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    if (const std::optional<Bytes> mapped = may_stay_ ? source().find_mapped(offset, byte_size) : std::nullopt) {
      has_stayed_ = true;
      return mapped->data();
    }
    {
      const std::lock_guard lock(mutex_);
      if (block_.bytes.empty()) block_ = allocate_block(size());
    }
    source().read(offset, block_.bytes.subspan(offset, byte_size));
    return &block_.bytes[offset];
  }

  bool may_stay_;
  mutable std::atomic<bool> has_stayed_ = false;
  mutable std::mutex mutex_;
  mutable MemoryBlock block_;
};

void read_through(std::span<const ScanItem> items, unsigned threads, bool confirms_reads) {
  scan(items, {.threads = threads, .confirms_reads = confirms_reads}, [](const Piece& /*piece*/) {});
}

}  // namespace

ViewedBlocks find_viewed_blocks(std::span<const Tensor> tensors) {
  ViewedBlocks result;
  std::vector<std::pair<const Tensor*, ByteRange>> viewed;
  std::unordered_map<const Storage*, std::size_t> block_of_storage;
  for (const Tensor& tensor : tensors) {
    const ByteRange range = tensor.viewed_range();
    const auto [entry, is_new] = block_of_storage.try_emplace(tensor.storage.get(), viewed.size());
    if (is_new) viewed.emplace_back(&tensor, range);
    ByteRange& all = viewed[entry->second].second;
    all = {std::min(all.begin, range.begin / widest_element * widest_element), std::max(all.end, range.end)};
    result.places.emplace_back(entry->second, tensor.byte_offset);
  }
  for (auto& [block, offset] : result.places) offset -= viewed[block].second.begin;
  for (const auto& [first, range] : viewed) {
    result.blocks.push_back({.name = first->name,
                             .dtype = DType::u8,
                             .shape = {static_cast<std::int64_t>(range.size())},
                             .storage = slice_storage(first->storage, range.begin, range.size())});
  }
  return result;
}

Materialized materialize(std::span<const Tensor> tensors, const MaterializeOptions& options) {
  ViewedBlocks viewed = find_viewed_blocks(tensors);
  Materialized result{.places = std::move(viewed.places)};
  std::vector<std::uint64_t> alignments(viewed.blocks.size(), 1);
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    std::uint64_t& alignment = alignments[result.places[index].first];
    alignment = std::max<std::uint64_t>(alignment, info(tensors[index].dtype).block_bytes);
  }

  MappedPages pages(options);
  std::vector<std::shared_ptr<KeptOrCopied>> loaded;
  std::vector<ScanItem> items;
  for (const Tensor& block : viewed.blocks) {
    const bool may_stay = !pages.is_empty() && !block.storage->encoding().compressed;
    loaded.push_back(std::make_shared<KeptOrCopied>(block.storage, may_stay));
    items.push_back({block.name, {loaded.back(), may_stay ? chunk_bytes : fresh_piece_bytes}});
  }
  read_through(items, options.threads, options.confirms_reads);

  std::vector<ScanItem> left_over;
  result.blocks.resize(loaded.size());
  for (std::size_t index = 0; index < loaded.size(); ++index) {
    if (loaded[index]->is_copied()) continue;
    const std::optional<Bytes> staying = loaded[index]->find_staying();
    if (staying && reinterpret_cast<std::uintptr_t>(staying->data()) % alignments[index] == 0) {
      result.blocks[index] = pages.hand_out(*staying).value_or(MemoryBlock());
    }
    if (result.blocks[index].owner) continue;
    loaded[index]->insist_on_copy();
    left_over.push_back(items[index]);
  }
  read_through(left_over, options.threads, options.confirms_reads);
  for (std::size_t index = 0; index < loaded.size(); ++index) {
    if (loaded[index]->is_copied()) result.blocks[index] = loaded[index]->block();
  }
  return result;
}

}  // namespace tensorctl
