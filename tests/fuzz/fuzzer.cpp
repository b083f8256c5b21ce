// libFuzzer's entry point. TENSORCTL_FUZZ_TARGET names the parser.
#include <cstdio>
#include <cstdlib>

#include "fuzz/targets.h"

namespace {

const tensorctl::fuzz::Target& chosen_target() {
  const char* name = std::getenv("TENSORCTL_FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe): there is one thread
  for (const auto& target : tensorctl::fuzz::targets) {
    if (name != nullptr && target.name == name) return target;
  }
  std::fputs("TENSORCTL_FUZZ_TARGET must name one of the targets in tests/fuzz/targets.h\n", stderr);
  std::_Exit(2);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const tensorctl::fuzz::Target& target = chosen_target();
  tensorctl::fuzz::run(target, std::string(data, data + size));
  return 0;
}
