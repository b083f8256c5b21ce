// Finds storages that hold the same bytes.
#pragma once

#include "tensorctl/storage_manager.h"

namespace tensorctl::native {

/// Sets same_bytes_as throughout the plan. Sizes, then a hash of the first bytes, rule out nearly every pair without
/// a second pass over the weights. What remains is hashed whole, and then compared.
void mark_equal_bytes(StoragePlan& plan, unsigned threads);

}  // namespace tensorctl::native
