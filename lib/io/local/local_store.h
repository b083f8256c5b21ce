// The local disk as a store, with its pipes and devices.
#pragma once

#include "io/local/write/file_system.h"
#include "io/location.h"

namespace tensorctl {

/// Every change on disk goes through `file_system`, which must outlive the store.
[[nodiscard]] StorePtr local_store(FileSystem& file_system = real_file_system());

}  // namespace tensorctl
