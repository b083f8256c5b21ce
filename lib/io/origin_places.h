// The locations behind the paths that an Origin reports.
#pragma once

#include "io/local/local_store.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl {

[[nodiscard]] inline Location location_in(const StorePtr& store, std::string_view label) {
  return Location(store ? store : local_store(), {}).labelled(label);
}

[[nodiscard]] inline Location location_of(const SourceFile& file) { return location_in(file.store, file.path); }
[[nodiscard]] inline Location location_of(const BaseLink& base) { return location_in(base.store, base.path); }

/// Nowhere unless a folder or a shard index was opened.
[[nodiscard]] inline Location folder_of(const Origin& origin) {
  if (origin.folder.empty()) return {};
  return location_in(origin.files.empty() ? nullptr : origin.files.front().store, origin.folder);
}

}  // namespace tensorctl
