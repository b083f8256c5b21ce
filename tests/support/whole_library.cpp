// The helpers that need more than the embedded reader, or a shell.
#include <sys/wait.h>

#include <cstdlib>

#include "support/support.h"

namespace tensorctl::testing {

std::string saved(const Checkpoint& checkpoint, const SaveOptions& options) {
  StringSink sink;
  save(checkpoint, sink, options);
  return std::move(sink.text);
}

Checkpoint loaded(std::string file, const LoadOptions& options) {
  return load(options.map ? mapped(std::move(file)) : unmapped(std::move(file)), "test", options);
}

Outcome run_shell(const TemporaryFolder& folder, const std::string& command) {
  const TemporaryFolder capture;
  const std::string script = "cd '" + folder.path().string() + "' && PATH='" TENSORCTL_BIN_DIR "':\"$PATH\" && { " +
                             command + "\n} </dev/null >'" + (capture / "out").string() + "' 2>'" +
                             (capture / "err").string() + "'";
  const int status = std::system(script.c_str());  // NOLINT(concurrency-mt-unsafe): tests run one at a time
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(capture / "out"), read_file(capture / "err")};
}

}  // namespace tensorctl::testing
