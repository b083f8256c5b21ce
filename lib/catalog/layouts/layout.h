// A layout composes one checkpoint from others, each of which may be in any format.
#pragma once

#include <span>

#include "formats/kit/input.h"

namespace tensorctl {

/// Opens a file in whichever format it has, but as no layout.
using OpenPart = Checkpoint (*)(const Input& part);

struct Layout {
  /// Asked about a file that no format has claimed.
  bool (*probe)(const Input& entry);
  Checkpoint (*open)(const Input& entry, OpenPart open_part);
};

[[nodiscard]] std::span<const Layout* const> all_layouts();

}  // namespace tensorctl
