#pragma once

#include "formats/kit/format.h"
#include "formats/tckpt/set_index.h"

namespace tensorctl::rank_set {

/// Reads the folder as one checkpoint of whole tensors.
extern const InputFormat input_format;

/// Opens the set as load() would if `index` were in the folder. Reads no weights. Throws Error.
void require_set_opens(const std::filesystem::path& folder, StoragePtr index);

// For a reader that opens only the files which it needs. All throw Error, and name the file at fault.

[[nodiscard]] SetIndex read_index(const std::filesystem::path& folder, const LoadOptions& options);
[[nodiscard]] Checkpoint open_rank_file(const std::filesystem::path& folder, const RankFile& file,
                                        const LoadOptions& options);
/// The tensor of an open rank file that the piece stands for.
[[nodiscard]] const Tensor& piece_in(const Checkpoint& rank, DType dtype, const SetPiece& piece);
[[nodiscard]] const Value& value_in(const Checkpoint& rank, std::string_view name);

}  // namespace tensorctl::rank_set
