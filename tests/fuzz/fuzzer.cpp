// libFuzzer's entry point. TENSORCTL_FUZZ_TARGET names the parser, and TENSORCTL_FUZZ_SCRATCH a folder that it may
// empty.
#include <cstdio>
#include <cstdlib>

#include "fuzz/targets.h"

namespace {

[[noreturn]] void fail_setting(const char* name) {
  std::fprintf(stderr, "%s is missing or wrong; tests/fuzz/run sets it\n", name);
  std::_Exit(2);
}

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread
  if (value == nullptr) fail_setting(name);
  return value;
}

const tensorctl::fuzz::Target& chosen_target() {
  for (const auto& target : tensorctl::fuzz::targets) {
    if (target.name == setting("TENSORCTL_FUZZ_TARGET")) return target;
  }
  fail_setting("TENSORCTL_FUZZ_TARGET");
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const tensorctl::fuzz::Target& target = chosen_target();
  static const std::filesystem::path scratch = setting("TENSORCTL_FUZZ_SCRATCH");
  tensorctl::fuzz::run(target, std::string(data, data + size), scratch);
  return 0;
}
