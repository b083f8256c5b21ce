// Files that are only read. Whatever fails leaves the reason in errno, also on Windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "os/descriptor.h"

namespace tensorctl::os {

enum class FileType : std::uint8_t { file, folder, link, pipe, device };

struct FileFacts {
  FileType type = FileType::file;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t byte_size = 0;
  /// When it was last written.
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;
  /// A folder in which anyone may write, such as /tmp.
  bool is_public = false;
};

[[nodiscard]] std::optional<FileFacts> find_facts(int descriptor);
[[nodiscard]] std::optional<FileFacts> find_facts(const std::filesystem::path& path, bool follows_links);

/// Opens a folder too, and never waits for the writer of a pipe. A child process inherits neither result.
[[nodiscard]] Descriptor open_for_reading(const std::filesystem::path& path);
[[nodiscard]] Descriptor duplicate(int descriptor);

/// Reads some of `into`, and returns how much: 0 at the end of the file, and -1 on failure. Safe from many threads.
[[nodiscard]] std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> into);

/// In UTF-8, in no particular order, and without "." and "..".
[[nodiscard]] std::optional<std::vector<std::string>> find_names_in(const std::filesystem::path& folder);

/// The same file from the root, with no link on the way.
[[nodiscard]] std::optional<std::filesystem::path> find_real_path(const std::filesystem::path& path);

/// How many descriptors the process may have open.
[[nodiscard]] std::uint64_t descriptor_limit();

}  // namespace tensorctl::os
