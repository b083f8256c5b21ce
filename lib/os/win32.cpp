// The calls of os/ on Windows, as far as the embedded reader needs them. A descriptor is one of the C runtime.
#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "os/files.h"
#include "os/pages.h"
#include "os/paths.h"
#include "os/process.h"

namespace tensorctl::os {
namespace {

// As elsewhere, an open file may be written, renamed or removed by others.
constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

struct Close {
  void operator()(HANDLE handle) const { ::CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, Close>;

int errno_of(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_INVALID_NAME:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME: return ENOENT;
    case ERROR_DIRECTORY: return ENOTDIR;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION: return EBUSY;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    case ERROR_TOO_MANY_OPEN_FILES: return EMFILE;
    case ERROR_INVALID_HANDLE: return EBADF;
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    default: return EIO;
  }
}

/// Puts the reason for the last call's failure into errno.
template <class Result>
Result failed(Result result) {
  errno = errno_of(::GetLastError());
  return result;
}

Handle owned(HANDLE handle) {
  return handle == nullptr || handle == INVALID_HANDLE_VALUE ? failed(Handle()) : Handle(handle);
}

HANDLE handle_of(int descriptor) {
  // The runtime would take a negative one for a bug, and end the process.
  return descriptor < 0 ? INVALID_HANDLE_VALUE : reinterpret_cast<HANDLE>(::_get_osfhandle(descriptor));
}

Descriptor descriptor_of(Handle handle) {
  if (!handle) return {};
  Descriptor file(::_open_osfhandle(reinterpret_cast<std::intptr_t>(handle.get()), _O_RDONLY | _O_NOINHERIT));
  if (file.is_open()) static_cast<void>(handle.release());
  return file;
}

/// For the calls that fill a buffer with a path, or return the size that it needs. Empty on failure.
template <class Fill>
std::wstring path_from(const Fill& fill) {
  std::wstring text(MAX_PATH, L'\0');
  for (;;) {
    const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
    const bool fits = length < text.size();
    text.resize(fits ? length : length + 1);
    if (fits) return text;
  }
}

constexpr std::wstring_view long_prefix = LR"(\\?\)";
constexpr std::wstring_view long_share_prefix = LR"(\\?\UNC\)";

/// Without the prefix, a path of MAX_PATH or more opens only in an app whose manifest allows it.
std::wstring system_name(const std::filesystem::path& path) {
  const std::wstring full =
      path_from([&](wchar_t* into, DWORD size) { return ::GetFullPathNameW(path.c_str(), size, into, nullptr); });
  if (full.size() < MAX_PATH || full.starts_with(long_prefix) || full.starts_with(LR"(\\.\)")) return path.native();
  return full.starts_with(LR"(\\)") ? std::wstring(long_share_prefix).append(full, 2)
                                    : std::wstring(long_prefix).append(full);
}

Handle open_handle(const std::filesystem::path& path, DWORD access, DWORD flags) {
  // The "backup semantics" let it open a folder.
  return owned(::CreateFileW(system_name(path).c_str(), access, share_all, nullptr, OPEN_EXISTING,
                             flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

constexpr std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32U | low; }
constexpr DWORD high_half(std::uint64_t number) { return static_cast<DWORD>(number >> 32U); }
constexpr DWORD low_half(std::uint64_t number) { return static_cast<DWORD>(number); }

/// A file that a cloud drive or deduplication keeps is a reparse point too, but stands for no other name.
bool is_link(HANDLE handle) {
  FILE_ATTRIBUTE_TAG_INFO tag{};
  return ::GetFileInformationByHandleEx(handle, FileAttributeTagInfo, &tag, sizeof tag) != 0 &&
         (tag.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && IsReparseTagNameSurrogate(tag.ReparseTag) != 0;
}

std::optional<FileFacts> facts_of(HANDLE handle) {
  if (handle == INVALID_HANDLE_VALUE) {
    errno = EBADF;
    return std::nullopt;
  }
  if (const DWORD type = ::GetFileType(handle); type == FILE_TYPE_PIPE || type == FILE_TYPE_CHAR)
    return FileFacts{.type = type == FILE_TYPE_PIPE ? FileType::pipe : FileType::device};
  BY_HANDLE_FILE_INFORMATION found{};
  if (::GetFileInformationByHandle(handle, &found) == 0) return failed(std::nullopt);
  constexpr std::uint64_t ticks_per_second = 10'000'000;
  constexpr std::int64_t seconds_from_1601_to_1970 = 11'644'473'600;
  const std::uint64_t ticks = joined(found.ftLastWriteTime.dwHighDateTime, found.ftLastWriteTime.dwLowDateTime);
  return FileFacts{.type = (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? FileType::folder : FileType::file,
                   .device = found.dwVolumeSerialNumber,
                   .inode = joined(found.nFileIndexHigh, found.nFileIndexLow),
                   .byte_size = joined(found.nFileSizeHigh, found.nFileSizeLow),
                   .seconds = static_cast<std::int64_t>(ticks / ticks_per_second) - seconds_from_1601_to_1970,
                   .nanoseconds = static_cast<std::int64_t>(ticks % ticks_per_second * 100)};
}

SYSTEM_INFO system_facts() {
  SYSTEM_INFO facts{};
  ::GetSystemInfo(&facts);
  return facts;
}

}  // namespace

std::filesystem::path path_from_utf8(std::string_view text) {
  // No byte becomes more than one unit.
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(std::min<std::size_t>(text.size(), INT_MAX));
  wide.resize(static_cast<std::size_t>(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
  return wide;
}

std::string utf8_of(const std::filesystem::path& path) {
  constexpr int most_bytes_per_unit = 3;
  const int size = static_cast<int>(std::min<std::size_t>(path.native().size(), INT_MAX / most_bytes_per_unit));
  const int room = size * most_bytes_per_unit;
  std::string text(static_cast<std::size_t>(room), '\0');
  text.resize(static_cast<std::size_t>(
      ::WideCharToMultiByte(CP_UTF8, 0, path.c_str(), size, text.data(), room, nullptr, nullptr)));
  return text;
}

std::optional<FileFacts> find_facts(int descriptor) { return facts_of(handle_of(descriptor)); }

std::optional<FileFacts> find_facts(const std::filesystem::path& path, bool follows_links) {
  const Handle file = open_handle(path, FILE_READ_ATTRIBUTES, follows_links ? 0 : FILE_FLAG_OPEN_REPARSE_POINT);
  std::optional<FileFacts> facts = file ? facts_of(file.get()) : std::nullopt;
  if (facts && !follows_links && is_link(file.get())) facts->type = FileType::link;
  return facts;
}

// On a handle that is not "overlapped", the reads of several threads take turns, and move the file's position.
Descriptor open_for_reading(const std::filesystem::path& path) {
  return descriptor_of(open_handle(path, GENERIC_READ, FILE_FLAG_OVERLAPPED));
}

Descriptor duplicate(int descriptor) {
  HANDLE theirs = handle_of(descriptor);
  const std::optional<FileFacts> facts = facts_of(theirs);
  if (!facts) return {};
  if (facts->type == FileType::file) {
    if (Handle own = owned(::ReOpenFile(theirs, GENERIC_READ, share_all, FILE_FLAG_OVERLAPPED)))
      return descriptor_of(std::move(own));
  }
  // The caller may have opened the file for itself alone.
  HANDLE copy = nullptr;
  ::DuplicateHandle(::GetCurrentProcess(), theirs, ::GetCurrentProcess(), &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
  return descriptor_of(owned(copy));
}

std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> into) {
  // Some network drives refuse more.
  constexpr std::size_t most_bytes = std::size_t{16} << 20;
  const Handle done = owned(::CreateEventW(nullptr, TRUE, FALSE, nullptr));
  if (!done) return -1;
  OVERLAPPED read{};
  read.Offset = low_half(offset);
  read.OffsetHigh = high_half(offset);
  read.hEvent = done.get();
  HANDLE file = handle_of(descriptor);
  const auto size = static_cast<DWORD>(std::min(into.size(), most_bytes));
  const bool has_started =
      ::ReadFile(file, into.data(), size, nullptr, &read) != 0 || ::GetLastError() == ERROR_IO_PENDING;
  if (DWORD count = 0; has_started && ::GetOverlappedResult(file, &read, &count, TRUE) != 0) return count;
  return ::GetLastError() == ERROR_HANDLE_EOF ? 0 : failed(-1);
}

std::optional<std::vector<std::string>> find_names_in(const std::filesystem::path& folder) {
  WIN32_FIND_DATAW entry{};
  HANDLE first = ::FindFirstFileW(system_name(folder / L"*").c_str(), &entry);
  std::vector<std::string> names;
  if (first == INVALID_HANDLE_VALUE) {
    // The root of an empty drive does not even have ".".
    if (::GetLastError() == ERROR_FILE_NOT_FOUND) return names;
    return failed(std::nullopt);
  }
  const auto close = [](HANDLE open) { ::FindClose(open); };
  const std::unique_ptr<void, decltype(close)> listing(first, close);
  do {
    if (std::string name = utf8_of(entry.cFileName); name != "." && name != "..") names.push_back(std::move(name));
  } while (::FindNextFileW(listing.get(), &entry) != 0);
  if (::GetLastError() == ERROR_NO_MORE_FILES) return names;
  return failed(std::nullopt);
}

std::optional<std::filesystem::path> find_real_path(const std::filesystem::path& path) {
  const Handle file = open_handle(path, FILE_READ_ATTRIBUTES, 0);
  if (!file) return std::nullopt;
  const std::wstring real = path_from(
      [&](wchar_t* into, DWORD size) { return ::GetFinalPathNameByHandleW(file.get(), into, size, VOLUME_NAME_DOS); });
  if (real.empty()) return failed(std::nullopt);
  // With the prefix, neither "/" nor ".." could be added to it.
  if (real.starts_with(long_share_prefix)) return std::wstring(LR"(\\)").append(real, long_share_prefix.size());
  return real.substr(real.starts_with(long_prefix) ? long_prefix.size() : 0);
}

// That of the old C runtime. The universal one has four times as many.
std::uint64_t descriptor_limit() { return 2048; }

std::size_t page_bytes() { return system_facts().dwPageSize; }

std::size_t mapping_step_bytes() { return system_facts().dwAllocationGranularity; }

std::byte* map_zeros(std::size_t byte_size) {
  return static_cast<std::byte*>(::VirtualAlloc(nullptr, byte_size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

std::byte* map_file(int descriptor, std::uint64_t offset, std::size_t byte_size, bool is_writable) {
  const Handle mapping = owned(::CreateFileMappingW(handle_of(descriptor), nullptr,
                                                    is_writable ? PAGE_WRITECOPY : PAGE_READONLY, 0, 0, nullptr));
  if (!mapping) return nullptr;
  void* view = ::MapViewOfFile(mapping.get(), is_writable ? FILE_MAP_COPY : FILE_MAP_READ, high_half(offset),
                               low_half(offset), byte_size);
  return view == nullptr ? failed(nullptr) : static_cast<std::byte*>(view);
}

void unmap(void* start, std::size_t /*byte_size*/) {
  MEMORY_BASIC_INFORMATION region{};
  if (::VirtualQuery(start, &region, sizeof region) != 0 && region.Type == MEM_PRIVATE) {
    ::VirtualFree(start, 0, MEM_RELEASE);
  } else {
    ::UnmapViewOfFile(start);
  }
}

// Large pages take a privilege that apps do not have.
void advise_huge_pages(void* /*start*/, std::size_t /*byte_size*/) {}

void read_pages_ahead(std::span<const std::byte> memory) {
  WIN32_MEMORY_RANGE_ENTRY range{const_cast<std::byte*>(memory.data()), memory.size()};
  if (!memory.empty()) ::PrefetchVirtualMemory(::GetCurrentProcess(), 1, &range, 0);
}

void drop_pages(std::span<const std::byte> memory) {
  const std::size_t lead = (page_bytes() - offset_in_page(memory.data())) % page_bytes();
  if (memory.size() < lead + page_bytes()) return;
  // For pages that are not locked, this takes them out of the working set.
  ::VirtualUnlock(const_cast<std::byte*>(memory.data()) + lead, (memory.size() - lead) / page_bytes() * page_bytes());
}

std::int64_t process_id() { return ::GetCurrentProcessId(); }

unsigned allowed_cpus() { return ::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS); }

}  // namespace tensorctl::os
