// One range of a rank's file: a whole torch.save archive, of a box of a tensor or of any other value.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::pytorch {

struct SavedPiece {
  StoragePtr bytes;
  std::string file_label;
  bool is_compressed = false;
};

/// The archive. A compressed one is unpacked into memory, and may have at most `most_bytes`.
[[nodiscard]] Input open_piece(const SavedPiece& piece, std::uint64_t most_bytes, const LoadOptions& options);

/// The row-major values of the tensor that the piece holds. The piece is opened on the first read.
[[nodiscard]] StoragePtr piece_values(SavedPiece piece, DType dtype, const Shape& shape, const LoadOptions& options);

}  // namespace tensorctl::pytorch
