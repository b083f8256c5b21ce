// The two kinds of B-tree. Nothing is ever looked up, so they are only walked from end to end.
#pragma once

#include <functional>

#include "formats/hdf5/hdf5_file.h"

namespace tensorctl::hdf5 {

/// Visits each entry of the lowest level, with the key before it. Both throw Error: corrupt, limit.
void walk_old_btree(File& file, Address root, std::uint64_t key_bytes,
                    const std::function<void(Fields key, Address child)>& visit);

/// Visits each record, in no particular order.
void walk_btree(File& file, Address header, const std::function<void(Fields record)>& visit);

}  // namespace tensorctl::hdf5
