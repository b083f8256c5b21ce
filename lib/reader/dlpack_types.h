// What the reader's own code needs of DLPack.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "tensorctl/dtype.h"

struct DLManagedTensorVersioned;

namespace tensorctl::embedded {

/// The layout of DLManagedTensorVersioned, which the DLPack headers of Debian 12 are too old to have.
struct VersionedTensor {
  static constexpr std::uint32_t known_major_version = 1;
  static constexpr std::uint64_t read_only_flag = 1;

  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

/// Throws Error: unsupported.
[[nodiscard]] DType dtype_from_dlpack(DLDataType type);

}  // namespace tensorctl::embedded
