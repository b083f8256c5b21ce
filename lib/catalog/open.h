// Opens whatever a location holds. The public load() is these, one after the other.
#pragma once

#include <optional>

#include "formats/kit/input_format.h"

namespace tensorctl {

/// The store and the key of a path as the user gave it.
[[nodiscard]] Location locate(const std::filesystem::path& given);

[[nodiscard]] Checkpoint load(const Location& place, const LoadOptions& options = {});

/// One file with the files that it names, and no regard for the folder around them.
[[nodiscard]] Checkpoint open_file_entry(const Location& entry, const LoadOptions& options);

/// A file or a subfolder beside a folder's main part. One rank's file opens with those of the other ranks.
[[nodiscard]] Checkpoint open_folder_part(const Location& part, const LoadOptions& options);

/// Lists a folder. Throws Error: io.
[[nodiscard]] Folder list_folder(const Location& place);

/// The entry of a checkpoint that is the whole folder, such as a set of rank files, or that a prefix names.
[[nodiscard]] std::optional<Location> find_whole_entry(const Folder& folder);

/// What the format of such a checkpoint says of the subfolders. Nothing for a folder that is not one.
[[nodiscard]] std::optional<SubfolderKinds> find_subfolders_of_whole(const Folder& folder);

inline constexpr Opener catalog_opener{locate, load};

}  // namespace tensorctl
