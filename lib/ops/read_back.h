#pragma once

#include <filesystem>

#include "tensorctl/writer.h"

namespace tensorctl {

/// Opens what was just written, and holds every tensor against `expected`, bit for bit. `output` names it in errors.
/// Throws Error: corrupt, and what reading throws.
void read_back(const std::filesystem::path& written, const std::filesystem::path& output, const Checkpoint& expected,
               const SaveOptions& options);

/// Only opens it. Throws what loading throws.
void require_it_opens(const std::filesystem::path& written, const std::filesystem::path& output);

}  // namespace tensorctl
