// The containers that torch.save has written: a zip archive, before that a run of pickles, and first a tar archive.
#pragma once

#include "formats/kit/input_format.h"
#include "formats/pytorch/tree_builder.h"

namespace tensorctl::pytorch {

struct TorchFile {
  Value tree;
  SourceFile source;
};

[[nodiscard]] bool starts_as_torch_file(std::string_view head);

/// Reads any of them, or a plain pickle, and adds the tensors to `into` below `path`.
/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] TorchFile read_torch_file(const Input& input, const std::string& path, Unpickled& into);

/// The same for a plain pickle that is a part of a file in another format.
[[nodiscard]] Value read_pickle(const StoragePtr& bytes, const Input& input, const std::string& path, Unpickled& into);

/// The same where the file is all there is: its tree becomes the metadata, and it the first of the files.
[[nodiscard]] Unpickled read_whole_file(const Input& input);

/// All of one file as a checkpoint. Throws as above, and invalid_argument for a file that holds only one rank's pieces.
[[nodiscard]] Checkpoint open_torch_file(const Input& input);

}  // namespace tensorctl::pytorch
