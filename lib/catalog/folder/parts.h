// Everything below a model folder, as parts with roles.
#pragma once

#include <optional>

#include "catalog/folder/open_folder.h"
#include "io/folder_files.h"
#include "tensorctl/error.h"
#include "tensorctl/part_role.h"

namespace tensorctl {

struct Part {
  /// The path from the model's folder: of a subfolder that opens as the part, or else of its file.
  std::string name;
  PartRole role = PartRole::companion;
  bool is_folder = false;
  /// False for a file that is not meant to hold tensors.
  bool is_checkpoint = false;
  /// True if it is in the variant that LoadOptions::variant names.
  bool is_asked_variant = false;
  /// True for training state that lies in the main part's files, and is verified with those.
  bool shares_main_files = false;
  /// By their paths from the model's folder.
  std::vector<FolderFile> files{};
  /// Set once it is open. The main part's is the caller's own.
  std::optional<Checkpoint> checkpoint{};
  /// Why it does not open, is missing, or is a link that leads nowhere.
  std::optional<Error> problem{};

  [[nodiscard]] std::uint64_t byte_size() const;
  /// True if the problem is only that we do not know the file's format, which need not be one for tensors at all.
  [[nodiscard]] bool is_of_unknown_format() const;
};

enum class Opening : std::uint8_t { components, components_and_training_state, all };

/// Sorted by role and name. Hidden files are no parts, and links are followed. `main` is the origin of the main part,
/// or null. `skipped` is a subfolder to leave out. Throws Error: io, limit.
[[nodiscard]] std::vector<Part> list_parts(const ModelFolder& model, const Origin* main, Opening opening,
                                           const Location& skipped = {});

/// The same for the folder that a checkpoint came from. None where it came from no folder.
[[nodiscard]] std::vector<Part> parts_of(const Origin& origin, Opening opening, const Location& skipped = {});

}  // namespace tensorctl
