// Finds out which scheme a checkpoint declares, and which of its tensors belong to that.
#pragma once

#include <array>
#include <unordered_set>

#include "ops/quantized/layer.h"

namespace tensorctl::quantized {

/// The files beside a config that describe a quantization.
inline constexpr auto description_files = std::to_array<std::string_view>(
    {"quantize_config.json", "quant_config.json", "hf_quant_config.json", "recipe.yaml"});

/// The keys of a config that do, at its top or in its text_config.
inline constexpr auto description_keys =
    std::to_array<std::string_view>({"quantization_config", "compression_config", "quantization"});

/// It points into the checkpoint.
struct ScaledModel {
  /// Empty where none is declared. Then there are no layers.
  std::string scheme{};
  std::vector<Layer> layers{};
  /// The parts of all layers, the scales of activations, and marks.
  std::unordered_set<const Tensor*> used{};
};

/// Throws Error: unsupported, corrupt, limit, and what reading throws.
[[nodiscard]] ScaledModel find_scaled_model(const Checkpoint& checkpoint);

}  // namespace tensorctl::quantized
