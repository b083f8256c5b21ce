// What a format must provide to be read.
#pragma once

#include <map>
#include <optional>

#include "formats/kit/input.h"

namespace tensorctl {

/// What a probe goes by. Probes are tried in this order, so that a surer one wins.
enum class Evidence : std::uint8_t {
  /// The name, of a file that may hold any bytes at all, also those of another format.
  name_of_raw_data,
  magic_number,
  /// The name, of a file that another format would open as something else.
  name,
  /// A header that has no magic number.
  header,
  /// What a container, such as a zip archive or a pickle, holds.
  contents,
  /// The container alone.
  container,
  /// The fields of a protobuf message.
  fields,
  /// So few of them that another message might have the same.
  few_fields,
  /// The last bytes, with which the data of any other format could happen to end.
  last_bytes,
};

/// What lies in a subfolder, to the format that has claimed the folder around it.
enum class SubfolderKind : std::uint8_t {
  /// A part of what the folder opens as. The reader accounts for all that is in it.
  own,
  /// Another step of the same run.
  other_save,
  /// A save that was never committed, and is nothing to read or to verify.
  unfinished_save,
};

using SubfolderKinds = std::map<std::string, SubfolderKind>;

struct InputFormat {
  std::string_view name;
  Evidence evidence;
  /// True if the file is meant to be in this format, even if it is damaged or cut off.
  bool (*probe)(const Input& input);
  /// Describes the tensors and fills in origin.files. Whatever else in the file holds data goes in origin.unread.
  /// Reads no weights. The caller adds the file's name to errors.
  Checkpoint (*open)(const Input& input);
  /// For formats that users name by a folder or a prefix: the file to open, if this is one of theirs. May be null.
  std::optional<Location> (*find_entry)(const Folder& folder) = nullptr;
  /// For a folder in which `find_entry` has found one: those of its subfolders that the format knows. May be null.
  SubfolderKinds (*sort_subfolders)(const Folder& folder) = nullptr;
};

}  // namespace tensorctl
