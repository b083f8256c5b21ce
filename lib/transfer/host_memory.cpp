// Allocates large blocks as huge pages, and hands out a file's pages as copy-on-write memory.
#include "transfer/host_memory.h"

#include "core/buffer.h"
#include "os/pages.h"

namespace tensorctl {
namespace {

/// Less is cheaper to copy, and a process may have only some 65,000 mappings.
constexpr std::size_t least_remapped_bytes = 64 << 10;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// The block starts `lead` bytes into the pages.
MemoryBlock block_of_pages(std::byte* pages, std::size_t lead, std::size_t byte_size) {
  return {{pages + lead, byte_size},
          std::shared_ptr<void>(pages, [length = lead + byte_size](void* start) { os::unmap(start, length); })};
}

}  // namespace

std::shared_ptr<Mappings> make_mappings() { return std::make_shared<Mappings>(); }

MemoryBlock allocate_block(std::size_t byte_size) {
  if (byte_size < least_bytes_in_pages) {
    const auto buffer = std::make_shared<Buffer>();
    return {buffer->resize(byte_size), buffer};
  }
  std::byte* pages = os::map_zeros(byte_size);
  if (pages == nullptr) throw std::bad_alloc();
  // Faulting in small pages would take longer than filling them.
  os::advise_huge_pages(pages, byte_size);
  return block_of_pages(pages, 0, byte_size);
}

MappedPages::MappedPages(const MaterializeOptions& options) : is_last_use_(options.is_last_use) {
  if (options.mappings == nullptr) return;
  for (const FileMapping* mapping : options.mappings->all()) {
    const std::shared_ptr<void> pages = mapping->pages.lock();
    if (!pages) continue;
    mappings_[address_of(pages.get())] = mapping;
    // All of it is about to be used, and is then read from the disk and mapped in far fewer steps.
    if (is_last_use_) prefer_huge_pages(pages.get(), mapping->byte_size);
  }
}

std::optional<MemoryBlock> MappedPages::hand_out(Bytes bytes) {
  const auto after = mappings_.upper_bound(address_of(bytes.data()));
  if (after == mappings_.begin()) return std::nullopt;
  const FileMapping& mapping = *std::prev(after)->second;
  const std::size_t offset = address_of(bytes.data()) - std::prev(after)->first;
  if (offset + bytes.size() > mapping.byte_size) return std::nullopt;
  const std::size_t lead = os::offset_in_page(bytes.data());
  auto* first = const_cast<std::byte*>(bytes.data());
  if (is_last_use_ && claim(bytes) && (is_writable(mapping) || os::make_writable(first - lead, lead + bytes.size())))
    return MemoryBlock{{first, bytes.size()}, mapping.pages.lock()};
  if (bytes.size() < least_remapped_bytes || !mapping.file.is_open()) return std::nullopt;
  std::byte* pages = os::map_file(mapping.file.get(), mapping.file_offset + offset - lead, lead + bytes.size(), true);
  return pages != nullptr ? std::optional(block_of_pages(pages, lead, bytes.size())) : std::nullopt;
}

/// All at once, which keeps its huge pages whole. The system refuses that for a file larger than memory.
bool MappedPages::is_writable(const FileMapping& mapping) {
  const auto [entry, is_new] = is_writable_.try_emplace(&mapping);
  if (is_new) entry->second = os::make_writable(mapping.pages.lock().get(), mapping.byte_size);
  return entry->second;
}

/// Equal tensors lie on the same bytes of a file, and only one of them can have those.
bool MappedPages::claim(Bytes bytes) {
  const std::uintptr_t begin = address_of(bytes.data());
  const auto first_ending_later = begin_of_claim_ending_at_.upper_bound(begin);
  if (first_ending_later != begin_of_claim_ending_at_.end() && first_ending_later->second < begin + bytes.size())
    return false;
  begin_of_claim_ending_at_.emplace(begin + bytes.size(), begin);
  return true;
}

}  // namespace tensorctl
