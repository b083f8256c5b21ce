#pragma once

#include <algorithm>

#include "support/support.h"

namespace tensorctl::testing {

/// A folder with the demo's base.tckpt and tuned.tckpt.
struct Demo {
  Demo() { REQUIRE(run("example_demo_models").status == 0); }

  [[nodiscard]] Outcome run(const std::string& command) const { return run_shell(folder, command); }

  /// Checks the status, and that standard output has each of the parts.
  void check_prints(const std::string& command, const std::vector<std::string_view>& parts, int status = 0) const {
    const Outcome outcome = run(command);
    INFO(command, " said: ", outcome.out, outcome.err);
    CHECK(outcome.status == status);
    for (const std::string_view part : parts) CHECK_MESSAGE(contains(outcome.out, part), part);
  }

  /// Checks for status 2 and one line that says why, and that nothing new is left.
  void check_fails(const std::string& command, std::string_view words) const {
    const std::vector<std::string> before = folder.names();
    const Outcome outcome = run(command);
    INFO(command, " said: ", outcome.err);
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    CHECK(std::count(outcome.err.begin(), outcome.err.end(), '\n') == 1);
    CHECK(contains(outcome.err, words));
    CHECK(folder.names() == before);
  }

  void write(const std::string& name, const std::vector<Tensor>& tensors) const {
    save(checkpoint_of(tensors), folder / name, {.sync = false});
  }

  TemporaryFolder folder;
};

}  // namespace tensorctl::testing
