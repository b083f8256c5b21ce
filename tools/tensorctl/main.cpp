#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <new>

#include "commands.h"
#include "tensorctl/error.h"
#include "tensorctl/text.h"
#include "terminal.h"

namespace {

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

}  // namespace

int main(int argc, char** argv) {
  using namespace tensorctl;
  prepare_process();
  try {
    return cli::run_command_line({argv + std::min(argc, 1), argv + argc});
  } catch (const Error& error) {
    cli::print_error(to_string(error.code()), error.what() + cli::advice_for(error));
  } catch (const std::bad_alloc&) {
    cli::print_error("limit", "out of memory");
  } catch (const std::exception& error) {
    cli::print_error("internal error", printable(error.what()));
  }
  return cli::exit_failed;
}
