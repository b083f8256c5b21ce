// Decodes the manifest without the protobuf runtime. Field numbers are those of checkpoint.proto.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "native/layout.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::native {

/// The manifest's fields, still encoded.
struct ManifestParts {
  std::vector<std::string_view> streams;
  std::vector<std::string_view> storages;
  std::vector<std::string_view> tensors;
  std::vector<std::string_view> metadata;
  std::vector<std::string_view> graphs;
  std::string_view residue;
  std::string_view base;
};

/// Throws Error (unsupported), saying that `what` needs a newer reader.
[[noreturn]] void fail_newer(std::string_view what);
[[nodiscard]] DType decode_dtype(std::uint64_t number);

/// Throws Error: unsupported (for a required feature), corrupt, limit.
[[nodiscard]] ManifestParts split_manifest(std::string_view manifest, const Limits& limits);

/// Checks that the chunks follow each other from the header to `data_end`, and that storages lie inside streams.
[[nodiscard]] Layout decode_layout(const ManifestParts& parts, std::uint64_t data_end, const Limits& limits);

/// `storages` are by id.
[[nodiscard]] Tensor decode_tensor(std::string_view message, std::span<const StoragePtr> storages,
                                   const Limits& limits);

}  // namespace tensorctl::native
