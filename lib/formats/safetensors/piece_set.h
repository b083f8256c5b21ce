// The folders that torch.distributed.checkpoint writes with HuggingFaceStorageWriter(save_distributed=True):
// safetensors files from each rank, and no index.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::safetensors {

extern const InputFormat piece_set_format;

}  // namespace tensorctl::safetensors
