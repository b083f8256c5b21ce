// The attributes of an object, as metadata.
#pragma once

#include "containers/unread_bytes.h"
#include "formats/hdf5/heaps.h"
#include "formats/hdf5/object_header.h"
#include "tensorctl/value.h"

namespace tensorctl::hdf5 {

/// Sorted by name. An array becomes nested lists. One of a type that we lack goes to `unread`, under `path`.
/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Map read_attributes(File& file, GlobalHeaps& heaps, const ObjectHeader& object, const std::string& path,
                                  UnreadGroup& unread);

}  // namespace tensorctl::hdf5
