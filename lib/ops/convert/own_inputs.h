// Keeps a conversion from removing or replacing what it reads.
#pragma once

#include <optional>

#include "io/file_set.h"
#include "ops/convert/destination.h"

namespace tensorctl {

/// Looks at the disk only once it is asked about a file. Both arguments must outlive it.
class OwnInputs {
 public:
  OwnInputs(const Origin& origin, const Destination& destination) : origin_(origin), destination_(destination) {}

  [[nodiscard]] bool is_input(const Location& path) { return known().inputs.contains(path); }
  /// True for a file in the chain behind an input.
  [[nodiscard]] bool is_base(const Location& path) { return known().bases.contains(path); }
  /// True for either, unless it belongs to the very checkpoint that the output names.
  [[nodiscard]] bool must_stay(const Location& path);

  /// Throws Error (invalid_argument) if one of the files that the commit removes or replaces must stay.
  void require_not_among(const FileSet& old_files);

 private:
  struct Known {
    FileSet inputs;
    FileSet bases;
  };

  const Known& known();
  [[nodiscard]] FileSet find_named_files();

  const Origin& origin_;
  const Destination& destination_;
  std::optional<Known> known_;
  std::optional<FileSet> named_;
};

}  // namespace tensorctl
