// torch.distributed.checkpoint notes in a file's metadata where each tensor lies in a larger one:
// "DCP_SHARDING_INFO": "{\"w\": {\"saved_offsets\": [3, 0]}}". It records neither whole shapes nor the number of ranks.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/kit/input_format.h"

namespace tensorctl::safetensors {

using SavedOffsets = std::map<std::string, Shape>;

/// Takes the entry out of the metadata, since it is true of one file only. Nothing if there is none that parses.
[[nodiscard]] std::optional<SavedOffsets> take_saved_offsets(Value& metadata, const Limits& limits);

/// What "shard-00002-model-00001-of-00003.safetensors" says. All count from 1.
struct PieceName {
  unsigned rank = 0;
  unsigned file = 0;
  unsigned file_count = 0;
};

[[nodiscard]] std::optional<PieceName> parse_piece_name(std::string_view name);

/// For a file that is opened by itself. Throws Error (invalid_argument) if it is one rank's piece.
void require_whole_tensors(const Input& input, Checkpoint& checkpoint);

}  // namespace tensorctl::safetensors
