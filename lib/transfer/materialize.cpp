#include "transfer/materialize.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>

#include "core/buffer.h"
#include "core/checked.h"
#include "core/storages.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"
#include "tensorctl/storage_manager.h"

namespace tensorctl::python {
namespace {

constexpr std::uint64_t widest_element = 16;
/// Less is cheaper to copy, and a process may have only some 65,000 mappings.
constexpr std::size_t least_remapped_bytes = 64 << 10;
constexpr std::size_t least_bytes_for_huge_pages = 2 << 20;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

std::size_t page_lead(const std::byte* pointer) {
  return address_of(pointer) % static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

/// Empty where the system refuses.
std::optional<Block> map_private(std::size_t lead, std::size_t byte_size, int descriptor, std::uint64_t offset) {
  const std::size_t length = lead + byte_size;
  void* start = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | (descriptor < 0 ? MAP_ANONYMOUS : 0),
                       descriptor, static_cast<off_t>(offset));
  if (start == MAP_FAILED) return std::nullopt;  // NOLINT(performance-no-int-to-ptr)
  return Block{{static_cast<std::byte*>(start) + lead, byte_size},
               std::shared_ptr<void>(start, [length](void* pages) { ::munmap(pages, length); })};
}

Block allocate(std::size_t byte_size) {
  if (byte_size < least_bytes_for_huge_pages) {
    const auto buffer = std::make_shared<Buffer>();
    return {buffer->resize(byte_size), buffer};
  }
  const std::optional<Block> block = map_private(0, byte_size, -1, 0);
  if (!block) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  // Faulting in small pages would take longer than filling them.
  ::madvise(block->bytes.data(), byte_size, MADV_HUGEPAGE);
#endif
  return *block;
}

/// Scanning it verifies its source, and leaves the bytes in a block unless they may stay where they are mapped.
class Landing final : public DerivedStorage {
 public:
  Landing(const StoragePtr& from, bool may_stay, MutableBytes target = {})
      : DerivedStorage(from, from->size()), may_stay_(may_stay), block_{target} {}

  /// All of the bytes, if the scan left them in a mapping.
  [[nodiscard]] std::optional<Bytes> find_staying() const {
    return has_stayed_ ? source().find_mapped(0, size()) : std::nullopt;
  }
  [[nodiscard]] bool is_copied() const { return !has_stayed_; }
  void insist_on_copy() { has_stayed_ = may_stay_ = false; }
  [[nodiscard]] const Block& block() const { return block_; }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override { source().read(offset, into); }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    if (const std::optional<Bytes> mapped = may_stay_ ? source().find_mapped(offset, byte_size) : std::nullopt) {
      has_stayed_ = true;
      return mapped->data();
    }
    {
      const std::lock_guard lock(mutex_);
      if (block_.bytes.empty()) block_ = allocate(size());
    }
    source().read(offset, block_.bytes.subspan(offset, byte_size));
    return &block_.bytes[offset];
  }

  bool may_stay_;
  mutable std::atomic<bool> has_stayed_ = false;
  mutable std::mutex mutex_;
  mutable Block block_;
};

void land(std::span<const ScanItem> items, unsigned threads, bool confirms_reads = true) {
  scan(items, {.threads = threads, .confirms_reads = confirms_reads}, [](const Piece& /*piece*/) {});
}

/// Turns mapped bytes into blocks without copying them.
class PageLender {
 public:
  explicit PageLender(const MaterializeOptions& options) : is_last_use_(options.is_last_use) {
    for (const FileMapping& mapping : options.mappings) {
      if (const std::shared_ptr<void> pages = mapping.pages.lock()) mappings_[address_of(pages.get())] = &mapping;
    }
  }

  std::optional<Block> lend(Bytes bytes) {
    const auto after = mappings_.upper_bound(address_of(bytes.data()));
    if (after == mappings_.begin()) return std::nullopt;
    const FileMapping& mapping = *std::prev(after)->second;
    const std::size_t offset = address_of(bytes.data()) - std::prev(after)->first;
    if (offset + bytes.size() > mapping.byte_size) return std::nullopt;

    const std::size_t lead = page_lead(bytes.data());
    auto* first = const_cast<std::byte*>(bytes.data());
    if (is_last_use_ && claim(bytes) && (is_writable(mapping) || make_writable(first - lead, lead + bytes.size()))) {
      return Block{{first, bytes.size()}, mapping.pages.lock()};
    }
    if (bytes.size() < least_remapped_bytes || !mapping.file.is_open()) return std::nullopt;
    return map_private(lead, bytes.size(), mapping.file.get(), mapping.file_offset + offset - lead);
  }

 private:
  static bool make_writable(void* pages, std::size_t byte_size) {
    return ::mprotect(pages, byte_size, PROT_READ | PROT_WRITE) == 0;
  }

  /// All at once, which keeps its huge pages whole. The system refuses that for a file larger than memory.
  bool is_writable(const FileMapping& mapping) {
    const auto [entry, is_new] = is_writable_.try_emplace(&mapping);
    if (is_new) entry->second = make_writable(mapping.pages.lock().get(), mapping.byte_size);
    return entry->second;
  }

  /// Equal tensors lie on the same bytes of a file, and only one of them can have those.
  bool claim(Bytes bytes) {
    const std::uintptr_t begin = address_of(bytes.data());
    const auto first_ending_later = begin_of_claim_ending_at_.upper_bound(begin);
    if (first_ending_later != begin_of_claim_ending_at_.end() && first_ending_later->second < begin + bytes.size())
      return false;
    begin_of_claim_ending_at_.emplace(begin + bytes.size(), begin);
    return true;
  }

  bool is_last_use_;
  std::map<std::uintptr_t, const FileMapping*> mappings_;
  std::map<const FileMapping*, bool> is_writable_;
  std::map<std::uintptr_t, std::uintptr_t> begin_of_claim_ending_at_;
};

struct Viewed {
  const Tensor* first = nullptr;
  ByteRange range;
  std::uint64_t alignment = 1;
};

}  // namespace

Materialized materialize(std::span<const Tensor> tensors, const MaterializeOptions& options) {
  Materialized result;
  std::vector<Viewed> viewed;
  std::unordered_map<const Storage*, std::size_t> block_of_storage;
  for (const Tensor& tensor : tensors) {
    const ByteRange range = tensor.viewed_range();
    const auto [entry, is_new] = block_of_storage.try_emplace(tensor.storage.get(), viewed.size());
    if (is_new) viewed.push_back({&tensor, range});
    Viewed& all = viewed[entry->second];
    all.range = {std::min(all.range.begin, range.begin / widest_element * widest_element),
                 std::max(all.range.end, range.end)};
    all.alignment = std::max<std::uint64_t>(all.alignment, info(tensor.dtype).block_bytes);
    result.places.emplace_back(entry->second, tensor.byte_offset);
  }
  for (auto& [block, offset] : result.places) offset -= viewed[block].range.begin;

  std::vector<std::shared_ptr<Landing>> landings;
  std::vector<ScanItem> items;
  for (const Viewed& each : viewed) {
    const StoragePtr& storage = each.first->storage;
    const bool may_stay = !options.mappings.empty() && !storage->encoding().compressed;
    landings.push_back(
        std::make_shared<Landing>(slice_storage(storage, each.range.begin, each.range.size()), may_stay));
    items.push_back({each.first->name, {landings.back()}});
  }
  for (const FileMapping& mapping : options.mappings) {
    // All of it is about to be used, and is then read from the disk and mapped in far fewer steps.
    if (const std::shared_ptr<void> pages = mapping.pages.lock(); pages && options.is_last_use)
      prefer_huge_pages(pages.get(), mapping.byte_size);
  }
  land(items, options.threads, options.confirms_reads);

  PageLender lender(options);
  std::vector<ScanItem> left_over;
  result.blocks.resize(landings.size());
  for (std::size_t index = 0; index < landings.size(); ++index) {
    if (landings[index]->is_copied()) continue;
    const std::optional<Bytes> staying = landings[index]->find_staying();
    if (staying && address_of(staying->data()) % viewed[index].alignment == 0) {
      result.blocks[index] = lender.lend(*staying).value_or(Block());
    }
    if (result.blocks[index].owner) continue;
    landings[index]->insist_on_copy();
    left_over.push_back(items[index]);
  }
  land(left_over, options.threads, options.confirms_reads);
  for (std::size_t index = 0; index < landings.size(); ++index) {
    if (landings[index]->is_copied()) result.blocks[index] = landings[index]->block();
  }
  return result;
}

void read_all_into(std::span<const Tensor> tensors, std::span<const MutableBytes> targets, unsigned threads) {
  std::vector<ScanItem> items;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    items.push_back(
        {tensors[index].name, {std::make_shared<Landing>(content_of(tensors[index]), false, targets[index])}});
  }
  land(items, threads);
}

std::vector<Tensor> snapshot(std::vector<Tensor> tensors, unsigned threads) {
  std::vector<Tensor*> parts;
  for (Tensor& tensor : tensors) {
    if (!tensor.sparse) {
      parts.push_back(&tensor);
      continue;
    }
    const auto sparse = std::make_shared<Sparse>(*tensor.sparse);
    tensor.sparse = sparse;
    parts.insert(parts.end(), {&sparse->values, &sparse->indices});
    if (sparse->starts) parts.push_back(&*sparse->starts);
  }
  StorageManager manager;
  for (const Tensor* part : parts) manager.add(*part);
  StoragePlan plan = manager.flush({.find_equal_bytes = false});

  std::vector<ScanItem> items;
  for (const PlannedStorage& storage : plan.storages) {
    const Block copy = allocate(storage.bytes->size());
    items.push_back(
        {parts[storage.users.front()]->name, {std::make_shared<Landing>(storage.bytes, false, copy.bytes)}});
    const StoragePtr copied = borrow_storage(copy.bytes, copy.owner);
    for (const std::size_t user : storage.users) plan.tensors[user].storage = copied;
  }
  land(items, threads);
  for (std::size_t index = 0; index < parts.size(); ++index) *parts[index] = std::move(plan.tensors[index]);
  return tensors;
}

}  // namespace tensorctl::python
