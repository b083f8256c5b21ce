// What a format must provide to be read. formats/table.cpp lists them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "tensorctl/load.h"

namespace tensorctl {

/// A file that is being opened.
struct Input {
  StoragePtr file;
  /// What messages call it.
  std::string label;
  /// Empty where the bytes have no place on disk, and so no files beside them.
  std::filesystem::path path;
  /// Its first few KiB.
  std::string head;
  LoadOptions options;
  /// The user named a folder or a prefix, and this is the file that stands for it.
  bool stands_for_folder = false;

  [[nodiscard]] SourceFile source_file(bool has_checksums) const { return {label, file->size(), has_checksums}; }
  [[nodiscard]] Unread unread(std::string detail, std::uint64_t byte_size) const {
    return {label, std::move(detail), byte_size};
  }
};

/// Throws Error: not_found, io.
[[nodiscard]] Input open_input(const std::filesystem::path& path, const LoadOptions& options);
[[nodiscard]] Input make_input(StoragePtr file, std::string label, const LoadOptions& options);

/// For a file that holds one rank's pieces of larger tensors, which must never pass for whole ones. Throws Error
/// (invalid_argument) with `why`. When salvaging it returns instead, with the entry for Origin::unread.
[[nodiscard]] Unread refuse_lone_piece(const Input& input, std::string_view why);

struct InputFormat {
  std::string_view name;
  /// True if the file is meant to be in this format, even if it is damaged or cut off.
  bool (*probe)(const Input& input);
  /// Describes the tensors and fills in origin.files. Whatever else in the file holds data goes in origin.unread.
  /// Reads no weights. The caller adds the file's name to errors.
  Checkpoint (*open)(const Input& input);
  /// For formats that users name by a folder, or by a prefix at which there is no file: the file to open, if the path
  /// is one of theirs. May be null.
  std::optional<std::filesystem::path> (*find_entry)(const std::filesystem::path& path) = nullptr;
};

}  // namespace tensorctl
