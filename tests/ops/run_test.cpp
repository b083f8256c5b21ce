// The manager, log_run() and prune() from C++. The peer tests hold them to a reference, and to real training loops.
#include <cmath>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

Checkpoint state_with_head(float head) {
  constexpr std::int64_t count = 50'000;
  return checkpoint_of({make_tensor<float>("frozen.weight", {count}, random_weights(count, 1)),
                        make_tensor<float>("head.weight", {1}, {head})});
}

TEST_CASE("runs: a manager keeps its steps and their base, and the commands understand its folder") {
  const TemporaryFolder folder;
  const fs::path run = folder / "runs/a";
  CheckpointManager manager(run,
                            {.retention = {.keep_last = 2, .keep_best = 1, .metric = "loss"}, .incremental = true});
  CHECK_FALSE(manager.latest_step());
  for (int step = 1; step <= 6; ++step) {
    const float head = step == 6 ? NAN : static_cast<float>(step);
    const SaveReport report = manager.save(step, state_with_head(head), {{"loss", std::abs(head - 3)}});
    CHECK(report.base == (step == 1 ? "" : "step-1.tckpt"));
  }
  CHECK(manager.all_steps() == std::vector<std::int64_t>{3, 5, 6});
  CHECK(manager.best_step() == 3);
  check_error(ErrorCode::invalid_argument, "rewind", [&] { manager.save(6, {}); });
  check_error(ErrorCode::exists, "another writer", [&] { CheckpointManager(run, {}).save(7, {}); });

  const LogReport log = log_run(run);
  REQUIRE(log.first_bad() == &log.steps.at(3));
  CHECK(log.steps.at(3).bad_layers == std::vector<std::string>{"head"});
  CHECK(log.steps.at(2).layers.at(1).relative_l2.value_or(0) == doctest::Approx(0.4));

  const PruneReport pruned = prune(run, {.retention = {.keep_last = 2}});
  CHECK(pruned.removed == std::vector{manager.path_of(3), manager.path_of(1)});
  CHECK(pruned.made_standalone.size() == 2);

  write_file(manager.path_of(6), "");
  std::vector<float> head;
  CHECK(manager.restore(
            {}, [&](const std::string& path) { head = read_values<float>(load(path).at("head.weight")); }) == 5);
  CHECK(head == std::vector<float>{5});
  CHECK(manager.take_warnings().size() == 1);
}

}  // namespace
}  // namespace tensorctl::testing
