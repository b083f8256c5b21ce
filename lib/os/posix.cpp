// The calls of os/ on Linux and macOS.
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <thread>

#include "os/file_stamp.h"
#include "os/files.h"
#include "os/pages.h"
#include "os/paths.h"
#include "os/process.h"

namespace tensorctl::os {
namespace {

std::byte* pages_or_null(void* mapped) {
  return mapped == MAP_FAILED ? nullptr : static_cast<std::byte*>(mapped);  // NOLINT(performance-no-int-to-ptr)
}

FileType type_of(mode_t mode) {
  if (S_ISREG(mode)) return FileType::file;
  if (S_ISDIR(mode)) return FileType::folder;
  if (S_ISLNK(mode)) return FileType::link;
  return S_ISFIFO(mode) ? FileType::pipe : FileType::device;
}

FileFacts facts_from(const struct stat& status) {
  const FileStamp stamp(status);
  return {.type = type_of(status.st_mode),
          .device = stamp.device,
          .inode = stamp.inode,
          .byte_size = static_cast<std::uint64_t>(stamp.byte_size),
          .seconds = stamp.seconds,
          .nanoseconds = stamp.nanoseconds,
          .is_public = (status.st_mode & S_ISVTX) != 0};
}

}  // namespace

std::filesystem::path path_from_utf8(std::string_view text) { return text; }

std::string utf8_of(const std::filesystem::path& path) { return path.native(); }

std::optional<FileFacts> find_facts(int descriptor) {
  struct stat status {};
  return ::fstat(descriptor, &status) == 0 ? std::optional(facts_from(status)) : std::nullopt;
}

std::optional<FileFacts> find_facts(const std::filesystem::path& path, bool follows_links) {
  struct stat status {};
  while ((follows_links ? ::stat(path.c_str(), &status) : ::lstat(path.c_str(), &status)) != 0) {
    if (errno != EINTR) return std::nullopt;
  }
  return facts_from(status);
}

Descriptor open_for_reading(const std::filesystem::path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor duplicate(int descriptor) { return Descriptor(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)); }

std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> into) {
  // macOS refuses to read 2 GiB at once.
  constexpr std::size_t most_bytes = std::size_t{1} << 30;
  for (;;) {
    const ssize_t count =
        ::pread(descriptor, into.data(), std::min(into.size(), most_bytes), static_cast<off_t>(offset));
    if (count >= 0 || errno != EINTR) return count;
  }
}

std::optional<std::vector<std::string>> find_names_in(const std::filesystem::path& folder) {
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> listing(::opendir(folder.c_str()), close);
  if (!listing) return std::nullopt;
  std::vector<std::string> names;
  for (;;) {
    errno = 0;
    const dirent* entry = ::readdir(listing.get());  // NOLINT(concurrency-mt-unsafe): the listing is ours alone
    if (entry == nullptr) return errno == 0 ? std::optional(std::move(names)) : std::nullopt;
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
}

std::optional<std::filesystem::path> find_real_path(const std::filesystem::path& path) {
  const auto free = [](char* text) { std::free(text); };
  const std::unique_ptr<char, decltype(free)> real(::realpath(path.c_str(), nullptr), free);
  return real ? std::optional(path_from_utf8(real.get())) : std::nullopt;
}

std::uint64_t descriptor_limit() {
  rlimit files{};
  return ::getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur : UINT64_MAX;
}

std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::size_t mapping_step_bytes() { return page_bytes(); }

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

void offer_pages([[maybe_unused]] std::span<std::byte> memory) {
#ifdef MADV_WIPEONFORK
  ::madvise(memory.data(), memory.size(), MADV_WIPEONFORK);
#endif
#ifdef MADV_FREE
  ::madvise(memory.data(), memory.size(), MADV_FREE);
#endif
}

void withdraw_pages([[maybe_unused]] std::span<std::byte> memory) {
  // Writing to a page is what ends MADV_FREE.
#ifdef MADV_KEEPONFORK
  ::madvise(memory.data(), memory.size(), MADV_KEEPONFORK);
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
