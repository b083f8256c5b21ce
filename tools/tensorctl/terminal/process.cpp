// The system calls behind terminal/process.h.
#include "terminal/process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

namespace tensorctl::cli {

void prepare_process() {
  // Going past "ulimit -f" should be a failed write with a message, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // A closed pipe should end us quietly, even under a parent that ignores it.
  std::signal(SIGPIPE, SIG_DFL);
  // Every shard of a model stays open.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

bool is_standard_output_terminal() { return ::isatty(STDOUT_FILENO) != 0; }

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::string first_word_of_file(const std::string& path, int most_bytes) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return {};
  std::string word;
  std::ifstream file(path);
  file.width(most_bytes);
  file >> word;
  return word;
}

}  // namespace tensorctl::cli
