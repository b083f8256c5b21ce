// Merging LoRA adapters into the model that they were trained on.
#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "tensorctl/checkpoint.h"
#include "tensorctl/load_options.h"

namespace tensorctl {

struct LoraAdapter {
  /// A PEFT adapter's folder, or a single file as kohya's scripts, diffusers and ComfyUI write them.
  std::filesystem::path path{};
  /// Multiplies the change that its factors make. Tensors that it holds whole are taken as they are.
  double strength = 1;
};

struct LoraOptions {
  /// Of the weights that change or were quantized: f64, f32, f16 or bf16. By default each keeps its own, and quantized
  /// ones get that of dequantize().
  std::optional<DType> dtype{};
  /// For the adapters.
  LoadOptions load{};
};

/// The model with each adapter merged in turn, under the model's own names. A quantized model is dequantized first.
/// It is lazy, so convert() writes it in bounded memory: values are computed in f32 as they are read, and rounded once.
/// convert() also keeps a folder's config true to a resized vocabulary or an untied head.
/// origin.warnings says where the result is not the model that was trained.
/// Throws Error: invalid_argument (an adapter for another model), unsupported (one that is no plain sum), corrupt,
/// limit, and what load() and dequantize() throw.
[[nodiscard]] Checkpoint merge_lora(Checkpoint base, std::span<const LoraAdapter> adapters,
                                    const LoraOptions& options = {});

}  // namespace tensorctl
