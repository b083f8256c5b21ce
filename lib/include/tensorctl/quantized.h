// Weights that are stored as codes with scales: fp8, compressed-tensors, GPTQ, AWQ, MXFP4, NVFP4, bitsandbytes, MLX
// and ComfyUI's files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

struct DequantizeOptions {
  /// Of the weights that were quantized: f64, f32, f16 or bf16. By default it is the dtype that the model's config
  /// names, or else that of most of its plain weights.
  std::optional<DType> dtype{};
};

/// The checkpoint with plain weights, under their usual names, in the place of codes, scales and zero points. The
/// scales of activations are left out, and convert() takes the quantization out of a folder's config. GGUF's block
/// types, and 8-bit floats without any scale, are widened. A checkpoint without quantized weights stays as it is.
/// It is lazy: values are computed in f32 as they are read, and rounded once. Reading throws Error (lossy) for a value
/// that overflows f16.
/// The scheme comes from the config or from marks in the file, and is never guessed. So load the model's folder, and
/// call this before select().
/// Throws Error: unsupported (an unknown scheme or layout), corrupt (a missing or misshapen part), invalid_argument,
/// limit, and what reading throws.
[[nodiscard]] Checkpoint dequantize(Checkpoint checkpoint, const DequantizeOptions& options = {});

/// The weights of a model that are quantized in one way.
struct QuantizedGroup {
  /// The config's quant_method, such as "gptq", or else "mlx" or "comfyui".
  std::string scheme{};
  /// Such as "int4 in groups of 128".
  std::string codes{};
  std::uint64_t weights = 0;
  /// The values that they stand for.
  std::uint64_t parameters = 0;
  /// Of their codes, scales and all other parts.
  std::uint64_t bytes = 0;

  [[nodiscard]] double bits_per_weight() const {
    return 8 * static_cast<double>(bytes) / static_cast<double>(parameters);
  }
};

struct QuantizationSummary {
  /// In order of first use. Empty if there is a problem.
  std::vector<QuantizedGroup> groups{};
  /// Those of the whole model, as dequantize() gives it.
  std::uint64_t parameters = 0;
  /// Why dequantize() would refuse. One printable line, or empty.
  std::string problem{};
};

/// Nothing unless the checkpoint declares a scheme. It reads only the few bytes in which some
/// schemes keep shapes. Throws Error: io.
[[nodiscard]] std::optional<QuantizationSummary> summarise_quantization(const Checkpoint& checkpoint);

}  // namespace tensorctl
