// The table of layouts.
#include "catalog/layouts/layout.h"

#include <array>

#include "catalog/layouts/shard_index.h"
#include "catalog/layouts/tar_archive.h"

namespace tensorctl {

std::span<const Layout* const> all_layouts() {
  static constexpr std::array layouts = {&shard_index_layout, &tar_archive_layout};
  return layouts;
}

}  // namespace tensorctl
