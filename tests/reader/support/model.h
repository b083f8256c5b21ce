// The model that the reader's tests open. Its files are written by another program, since the reader cannot write.
#pragma once

#include "support/support.h"
#include "tensorctl/reader.h"

namespace tensorctl::testing {

inline constexpr std::int64_t embedding_rows = 1536;
inline constexpr std::int64_t model_width = 1024;
inline constexpr std::size_t row_bytes = model_width * sizeof(float);

/// "embedding" of 6 MiB, "head" tied to it, "other" of 2 MiB, and small ones. f16 holds each of its floats exactly.
[[nodiscard]] const Checkpoint& model();

/// plain, compressed, f16 and f16_compressed hold model(). features and features_compressed hold every_feature().
[[nodiscard]] fs::path model_path(const std::string& name);

/// A folder with model() in safetensors shards, and their index.
[[nodiscard]] inline fs::path sharded_path() { return model_path("plain").parent_path() / "sharded"; }

[[nodiscard]] inline fs::path testdata(const std::string& name) {
  return fs::path(TENSORCTL_SOURCE_DIR) / "testdata" / name;
}

[[nodiscard]] inline Bytes bytes_in(std::string_view text) { return std::as_bytes(std::span<const char>(text)); }
[[nodiscard]] inline std::string_view text_in(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
[[nodiscard]] inline std::string copy_of(const TensorData& data) { return std::string(text_in(data.bytes())); }

}  // namespace tensorctl::testing
