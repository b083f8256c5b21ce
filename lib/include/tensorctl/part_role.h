// What each part of a model folder is to the model.
#pragma once

#include <cstdint>
#include <string_view>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

enum class PartRole : std::uint8_t {
  /// The weights that the folder opens as.
  main,
  /// Further weights that the model needs, such as `2_Dense/` or `vae/`.
  component,
  /// What only resuming a training needs, such as `optimizer.pt`.
  training_state,
  /// The same model in another format or precision, such as `onnx/` or `model.fp16.safetensors`.
  alternative,
  /// The config, the tokenizer, and any other file.
  companion,
};

[[nodiscard]] std::string_view to_string(PartRole role);

}  // namespace tensorctl
