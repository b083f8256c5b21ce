// Outputs other than checkpoints, and ending a process that has unfinished ones.
#pragma once

#include <filesystem>
#include <string_view>

namespace tensorctl {

/// Writes a small file, such as a report, as atomically as a checkpoint. "-" is standard output.
/// Throws Error: invalid_argument, not_found, io.
void replace_file(const std::filesystem::path& path, std::string_view content);

/// For a process that is about to end on a signal: lets any commit that has begun finish, and removes the temporary
/// files and new folders of every other write. Threads that go on writing then block for good.
/// Call it from a thread that waits for the signal, not from a signal handler.
void abandon_outputs();

}  // namespace tensorctl
