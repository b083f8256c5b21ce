// What the command asks of its own process and of the files that the user names, apart from checkpoints.
#pragma once

#include <string>

namespace tensorctl::cli {

/// Sets how signals end us, and raises the limit on open files.
void prepare_process();

[[nodiscard]] bool is_standard_output_terminal();
[[nodiscard]] bool path_exists(const std::string& path);

/// At most `most_bytes` of it. Empty for what is no regular file.
[[nodiscard]] std::string first_word_of_file(const std::string& path, int most_bytes);

}  // namespace tensorctl::cli
