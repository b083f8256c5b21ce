// Reading a TFLite model: the constants of all subgraphs, the graph, and the metadata.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl::tflite {

/// The first subgraph is the graph, and the others are its functions. Throws Error: corrupt, limit.
[[nodiscard]] Checkpoint read_tflite(const Input& input);

}  // namespace tensorctl::tflite
