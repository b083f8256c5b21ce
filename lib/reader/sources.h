// The places that the embedded reader takes a model from, and the formats that it knows.
#pragma once

#include "formats/kit/input_format.h"
#include "tensorctl/reader.h"

namespace tensorctl {

struct ReaderFormat {
  InputFormat input;
  /// For bases, which may be in this format too.
  Opener opener;
};

}  // namespace tensorctl

namespace tensorctl::embedded {

[[nodiscard]] Location regular_file_at(const std::filesystem::path& path);

/// For a folder, the file that stands for it.
[[nodiscard]] Input input_at(const Location& place, const LoadOptions& options);
[[nodiscard]] Input descriptor_input(int descriptor, std::uint64_t offset, std::uint64_t byte_size,
                                     const std::string& label, const LoadOptions& options);
[[nodiscard]] Input callback_input(std::uint64_t byte_size, ReadFunction read, const std::string& label,
                                   const LoadOptions& options);

/// Reads the index of a .tckpt or safetensors file, of one in the `extra` format, or of all that a shard index names.
/// `extra` may be null.
[[nodiscard]] Checkpoint read_index(const Input& input, const ReaderFormat* extra);

}  // namespace tensorctl::embedded
