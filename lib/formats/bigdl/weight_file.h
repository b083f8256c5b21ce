// The separate weight file, all big-endian: i32 3721, i32 count, for each storage its i32 id, type and element count
// and its elements, then i32 16 and the MD5 of what comes before that.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "formats/bigdl/bigdl_schema.h"
#include "formats/kit/input_format.h"
#include "tensorctl/sink.h"

namespace tensorctl::bigdl {

/// The values of one storage.
struct StoredValues {
  const ElementType* type = nullptr;
  /// Little-endian. Null for strings.
  StoragePtr numbers{};
  std::vector<std::string> strings{};
  /// Of a quantized storage: its other fields.
  std::string kept{};
  /// When writing: a tensor on it, to name in errors.
  std::string tensor_name{};
};

using Storages = std::map<std::int32_t, StoredValues>;

/// The one that the options name, or one beside the model. Throws Error: not_found.
[[nodiscard]] Location find_weight_file(const Input& model);

/// The digest is checked by Storage::confirm_reads(). Throws Error: not_found, corrupt, limit.
[[nodiscard]] Storages read_weight_file(const Location& place, const LoadOptions& options, Origin& origin);

void write_weight_file(const Storages& storages, Sink& sink, unsigned threads);

}  // namespace tensorctl::bigdl
