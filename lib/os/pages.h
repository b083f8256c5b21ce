// Memory by the page: mapping it, and hints about its use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tensorctl::os {

[[nodiscard]] std::size_t page_bytes();

/// What the offset of a mapping in its file must be a multiple of: a page, or 64 KiB on Windows.
[[nodiscard]] std::size_t mapping_step_bytes();

/// How far an address lies into its page.
[[nodiscard]] inline std::size_t offset_in_page(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % page_bytes();
}

/// Writable zeros. Null where the system refuses.
[[nodiscard]] std::byte* map_zeros(std::size_t byte_size);
/// A part of a file, from a multiple of mapping_step_bytes(). Writing copies a page, and never reaches the file.
/// Null where the system refuses, and errno says why.
[[nodiscard]] std::byte* map_file(int descriptor, std::uint64_t offset, std::size_t byte_size, bool is_writable);
void unmap(void* start, std::size_t byte_size);
/// For pages of a mapping. False where the system refuses. Not on Windows.
[[nodiscard]] bool make_writable(void* start, std::size_t byte_size);

/// A hint that large pages would suit this memory, which starts at a page.
void advise_huge_pages(void* start, std::size_t byte_size);
/// A hint that these mapped bytes will soon be read.
void read_pages_ahead(std::span<const std::byte> memory);
/// Gives the whole pages inside `memory` back to the system. A mapped file's come back when they are read. The content
/// of any other memory is lost.
void drop_pages(std::span<const std::byte> memory);
/// For memory from map_zeros() that will be written again. Its content is lost, the system takes it back when it runs
/// short, and a forked process does not share it. Not on Windows.
void offer_pages(std::span<std::byte> memory);
/// Ends the offer, before the memory is written.
void withdraw_pages(std::span<std::byte> memory);

}  // namespace tensorctl::os
