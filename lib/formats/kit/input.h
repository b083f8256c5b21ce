// A file that is being opened, and a folder in which a format may find its entry.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/opener.h"

namespace tensorctl {

struct Input {
  StoragePtr file;
  /// What messages call it.
  std::string label;
  /// Nowhere for bytes from a pipe or from memory, which have no files beside them.
  Location place;
  /// Its first few KiB.
  std::string head;
  LoadOptions options;
  /// For a base, and for a path among the options. Null for a part of another file.
  const Opener* opener = nullptr;
  /// The user named a folder or a prefix, and this is the file that stands for it.
  bool stands_for_folder = false;
  /// That folder, which need not be the one that the file lies in.
  Location named_folder{};
  /// The user named a folder, and this is one of the files that lie beside its main part.
  bool is_folder_part = false;

  [[nodiscard]] SourceFile source_file(bool has_checksums) const {
    return {.path = label, .byte_size = file->size(), .has_checksums = has_checksums, .store = place.store()};
  }
  [[nodiscard]] Unread unread(std::string detail, std::uint64_t byte_size) const {
    return {label, std::move(detail), byte_size};
  }
  /// Another file of the same checkpoint. Throws Error: not_found, io.
  [[nodiscard]] Input open_other(const Location& other) const;
};

/// Throws Error: not_found, io.
[[nodiscard]] Input open_input(const Location& place, const LoadOptions& options, const Opener* opener = nullptr);
[[nodiscard]] Input make_input(StoragePtr file, std::string label, const LoadOptions& options,
                               const Opener* opener = nullptr);

/// For a file that holds one rank's pieces of larger tensors, which must never pass for whole ones. Throws Error
/// (invalid_argument) with `why`. When salvaging it returns instead, with the entry for Origin::unread.
/// `whole` is what the user should name instead, where that is known.
[[nodiscard]] Unread refuse_lone_piece(const Input& input, std::string_view why, const Location& whole = {});

/// What the user named where there is no file: a folder, or a prefix of file names. It is listed once for all formats.
struct Folder {
  Location place;
  /// False for a prefix.
  bool exists = false;
  /// Sorted.
  std::vector<std::string> names{};
  /// What the catalog knows of those names: one is that of weights that a folder may open as, one is a name that
  /// loaders look for, such as "model.safetensors", and one is that of a shard index.
  bool has_weights = false;
  bool has_conventional_weights = false;
  bool has_index = false;
  /// One is the name of weights of any kind, other than those of an optimizer and the like.
  bool has_model = false;

  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] bool has_file(std::string_view name) const { return has(name) && (place / name).is_file(); }
};

}  // namespace tensorctl
