// The calls of os/ on Linux and macOS.
#include <fnmatch.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "os/pages.h"
#include "os/process.h"

namespace tensorctl::os {
namespace {

std::byte* pages_or_null(void* mapped) {
  return mapped == MAP_FAILED ? nullptr : static_cast<std::byte*>(mapped);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::byte* map_zeros(std::size_t byte_size) {
  return pages_or_null(::mmap(nullptr, byte_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

std::byte* map_file(int descriptor, std::uint64_t offset, std::size_t byte_size, bool is_writable) {
  const int access = is_writable ? PROT_READ | PROT_WRITE : PROT_READ;
  return pages_or_null(::mmap(nullptr, byte_size, access, MAP_PRIVATE, descriptor, static_cast<off_t>(offset)));
}

void unmap(void* start, std::size_t byte_size) { ::munmap(start, byte_size); }

bool make_writable(void* start, std::size_t byte_size) {
  return ::mprotect(start, byte_size, PROT_READ | PROT_WRITE) == 0;
}

void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t byte_size) {
#ifdef MADV_HUGEPAGE
  ::madvise(start, byte_size, MADV_HUGEPAGE);
#endif
}

void read_pages_ahead(std::span<const std::byte> memory) {
  if (memory.empty()) return;
  const std::size_t lead = offset_in_page(memory.data());
  ::posix_madvise(const_cast<std::byte*>(memory.data()) - lead, lead + memory.size(), POSIX_MADV_WILLNEED);
}

void drop_pages(std::span<const std::byte> memory) {
  const std::size_t lead = (page_bytes() - offset_in_page(memory.data())) % page_bytes();
  if (memory.size() < lead + page_bytes()) return;
  std::byte* first = const_cast<std::byte*>(memory.data()) + lead;
  const std::size_t length = (memory.size() - lead) / page_bytes() * page_bytes();
#ifdef MADV_DONTNEED
  // On Linux the POSIX call does nothing.
  ::madvise(first, length, MADV_DONTNEED);
#else
  ::posix_madvise(first, length, POSIX_MADV_DONTNEED);
#endif
}

std::int64_t process_id() { return ::getpid(); }

unsigned allowed_cpus() {
#ifdef __linux__
  if (cpu_set_t allowed; ::sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return static_cast<unsigned>(CPU_COUNT(&allowed));
#endif
  return std::thread::hardware_concurrency();
}

bool matches_shell_pattern(const char* pattern, const char* name) { return ::fnmatch(pattern, name, 0) == 0; }

}  // namespace tensorctl::os
