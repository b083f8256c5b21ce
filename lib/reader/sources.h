// The places that the embedded reader takes a file from, and the formats that it knows.
#pragma once

#include "formats/kit/input_format.h"
#include "tensorctl/reader.h"

namespace tensorctl::embedded {

[[nodiscard]] Input path_input(const std::filesystem::path& path, const LoadOptions& options);
[[nodiscard]] Input descriptor_input(int descriptor, std::uint64_t offset, std::uint64_t byte_size,
                                     const std::string& label, const LoadOptions& options);
[[nodiscard]] Input callback_input(std::uint64_t byte_size, ReadFunction read, const std::string& label,
                                   const LoadOptions& options);

/// Reads the index of a .tckpt or safetensors file.
[[nodiscard]] Checkpoint read_index(const Input& input);

}  // namespace tensorctl::embedded
