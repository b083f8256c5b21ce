// Outputs other than checkpoints, URLs, and ending a process that has unfinished ones.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// Writes a small file, such as a report, as atomically as a checkpoint. "-" is standard output.
/// Throws Error: invalid_argument, not_found, io.
void replace_file(const std::filesystem::path& path, std::string_view content);

/// True for what starts with http://, https://, hf://, s3:// or gs://. A local path that does is spelled with "./".
[[nodiscard]] bool is_url(std::string_view path);

/// Without the name, the password and the query of each http or https URL in it. For echoing what a user typed.
[[nodiscard]] std::string without_secrets(std::string_view message);

/// For a process that is about to end on a signal: lets any commit that has begun finish, and removes the temporary
/// files, new folders and unfinished uploads of every other write. Threads that go on writing then block for good.
/// Call it from a thread that waits for the signal, not from a signal handler.
void abandon_outputs();

}  // namespace tensorctl
