#include "support/expected.h"

namespace tensorctl::testing {
namespace {

/// The largest file in a folder.
fs::path largest_in(const fs::path& folder) {
  fs::path largest;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (largest.empty() || entry.file_size() > fs::file_size(largest)) largest = entry.path();
  }
  return largest;
}

TEST_CASE("orbax: items and runs give what Orbax restores") {
  for (const std::string name : {"jax/ocdbt_zarr2", "jax/plain_zarr3"}) {
    const Checkpoint item = check_fixture(name, "orbax", VerifyStatus::unchecked);
    CHECK(*item.metadata.find("step") == Value(7));
    CHECK(*item.metadata.find("name") == Value("größe"));
  }
  const Checkpoint run = check_fixture("jax/run", "orbax", VerifyStatus::unchecked);
  CHECK(*run.metadata.find("config")->find("width") == Value(20));
  check_expected(load(fixture("jax/run/10")), "jax/run");
  CHECK(bytes_of(load(fixture("jax/run/10/state")).at("w")) == bytes_of(run.at("state.w")));
  CHECK(verify(fixture("jax/run")).tensors == 4);
  check_error(ErrorCode::invalid_argument, "name the folder",
              [] { std::ignore = load(fixture("jax/ocdbt_zarr2/manifest.ocdbt")); });
}

TEST_CASE("orbax: an unfinished step is passed over in a run, and refused when it is named") {
  const TemporaryFolder folder;
  copy_fixtures("jax/run", folder);
  fs::path unfinished = folder / "10";
  SUBCASE("by its name") { fs::rename(folder / "10", unfinished += ".orbax-checkpoint-tmp"); }
  SUBCASE("as on an object store") {
    fs::remove(unfinished / "commit_success.txt");
    write_file(unfinished / "_CHECKPOINT_METADATA", R"({"commit_timestamp_nsecs": null})");
  }
  const Checkpoint run = load(folder.path());
  CHECK(diff(run, load(folder / "9")).equal);
  CHECK(contains(run.origin.notes.at(0), "unfinished"));
  check_refused(unfinished, ErrorCode::not_found, "unfinished");
  check_expected(load(unfinished, {.salvage = true}), "jax/run");
  CHECK(contains(log_run(folder.path()).steps.at(1).problem, "unfinished"));
  CHECK(prune(folder.path(), {.retention = {.keep_last = 1}}).removed.empty());
  fs::remove_all(folder / "9");
  check_refused(folder.path(), ErrorCode::not_found, "unfinished");
}

TEST_CASE("orbax: steps are those of a run, with their metrics") {
  const TemporaryFolder folder;
  copy_fixtures("jax/run", folder);
  const LogReport log = log_run(folder.path());
  REQUIRE(log.steps.size() == 2);
  CHECK(log.steps[1].step == 10);
  CHECK(log.steps[1].metrics.at("loss") == 0.1);
  CHECK(log.steps[1].relative_l2.value_or(0) > 0);
  CHECK(names_of_kept(prune(folder.path(), {.retention = {.keep_last = 1}})) == "10 ");
  CHECK(folder.names() == std::vector<std::string>{"10"});
}

TEST_CASE("orbax: a fault of the store is named") {
  const TemporaryFolder folder;
  copy_fixtures("jax/run/10/state", folder);
  SUBCASE("a damaged node") {
    flip_byte(largest_in(folder / "d"), 40);
    check_refused(folder.path(), ErrorCode::corrupt, "CRC");
  }
  SUBCASE("a cut-off manifest") {
    cut_file(folder / "manifest.ocdbt");
    check_refused(folder.path(), ErrorCode::corrupt, "incomplete");
  }
  SUBCASE("a missing tree") {
    fs::remove(folder / "_METADATA");
    check_refused(folder.path(), ErrorCode::not_found, "_METADATA");
  }
  SUBCASE("a missing data file blocks only its arrays") {
    fs::remove_all(folder / "ocdbt.process_0");
    const Checkpoint checkpoint = load(folder.path());
    check_blocked(checkpoint, "w", ErrorCode::not_found, "is missing");
    CHECK(bytes_of(checkpoint.at("b")).size() == 3 * sizeof(float));
  }
  SUBCASE("the limit of the index") {
    check_error(ErrorCode::limit, "OCDBT index",
                [&] { std::ignore = load(folder.path(), {.limits = {.max_index_bytes = 1000}}); });
  }
}

TEST_CASE("orbax: a fault of one array blocks only that") {
  const TemporaryFolder folder;
  copy_fixtures("jax/plain_zarr3", folder);
  SUBCASE("a missing chunk") {
    fs::remove(folder / "grid/c/1/0");
    check_blocked(load(folder.path()), "grid", ErrorCode::not_found, "chunk [1, 0] is missing");
  }
  SUBCASE("a codec that we lack") {
    replace_in_file(folder / "grid/zarr.json", "zstd", "blosc");
    check_blocked(load(folder.path()), "grid", ErrorCode::unsupported, "blosc");
  }
  SUBCASE("a cut-off chunk") {
    cut_file(folder / "grid/c/1/0");
    check_refused(folder.path(), ErrorCode::corrupt, "cut off");
  }
  SUBCASE("an array that the tree does not have") {
    fs::copy(folder / "grid", folder / "other", fs::copy_options::recursive);
    CHECK((verify(folder.path()).status == VerifyStatus::incomplete));
  }
  SUBCASE("a chunk of zeros that an older Orbax left out") {
    replace_in_file(folder / "_METADATA", "store_array_data", "other");
    fs::remove(folder / "grid/c/0/0");
    const std::vector<float> values = read_values<float>(load(folder.path()).at("grid"));
    CHECK((values[8] == 0 && values[9] != 0));
  }
  CHECK(bytes_of(load(folder.path()).at("layers.0.w")).size() == 48);
}

}  // namespace
}  // namespace tensorctl::testing
