// The schemes. Each has a file in schemes/, and a line in the table of declared_scheme.cpp.
#pragma once

#include "ops/folder/settings.h"
#include "ops/quantized/layer.h"

namespace tensorctl::quantized {

/// Is asked about every tensor, and gives the layer of those that hold codes.
using LayerFinder = std::function<std::optional<Layer>(const Tensor& tensor)>;

/// Each throws Error (unsupported) for settings that it does not know. Its arguments must outlive the result.
[[nodiscard]] LayerFinder open_awq(const Checkpoint& checkpoint, SettingsView settings);
[[nodiscard]] LayerFinder open_bitsandbytes(const Checkpoint& checkpoint, SettingsView settings);
[[nodiscard]] LayerFinder open_comfyui(const Checkpoint& checkpoint, SettingsView settings);
[[nodiscard]] LayerFinder open_compressed_tensors(const Checkpoint& checkpoint, SettingsView settings);
[[nodiscard]] LayerFinder open_fp8(const Checkpoint& checkpoint, SettingsView settings);
[[nodiscard]] LayerFinder open_gptq(const Checkpoint& checkpoint, SettingsView settings);
[[nodiscard]] LayerFinder open_mlx(const Checkpoint& checkpoint, SettingsView settings);
[[nodiscard]] LayerFinder open_modelopt(const Checkpoint& checkpoint, SettingsView settings);
[[nodiscard]] LayerFinder open_mxfp4(const Checkpoint& checkpoint, SettingsView settings);

/// The marks by which a file without a config declares its scheme.
[[nodiscard]] bool is_bitsandbytes_state(const Tensor& tensor);
[[nodiscard]] bool is_comfyui_mark(const Tensor& tensor);
inline constexpr std::string_view comfyui_metadata_key = "_quantization_metadata";

/// Throws Error (unsupported) unless `found` is among `known`.
void require_known(std::string_view key, std::string_view found, std::initializer_list<std::string_view> known);
/// The two sides under `key`. Throws Error: corrupt.
[[nodiscard]] Blocks blocks_under(SettingsView settings, std::string_view key);
/// The object in a tensor of bytes. Throws Error: corrupt, limit.
[[nodiscard]] Value json_in(const Tensor& part);

}  // namespace tensorctl::quantized
