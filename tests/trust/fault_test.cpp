// Replaces an old checkpoint with a new one in every format, while each call fails in turn or the power goes.
#include <map>
#include <set>

#include "catalog/open.h"
#include "formats/bigdl/bigdl_writer.h"
#include "io/local/local_store.h"
#include "io/local/write/local_transaction.h"
#include "ops/convert/conversion.h"
#include "support/fixtures.h"
#include "support/rank_sets.h"
#include "trust/disks.h"

namespace tensorctl::testing {
namespace {

struct Scenario {
  std::string output;
  /// A fixture to take the structure from.
  std::string model{};
  std::optional<std::uint64_t> old_shard_bytes{};
  std::optional<std::uint64_t> shard_bytes{};
  bool is_set = false;
  bool is_incremental = false;
};

std::vector<Scenario> scenarios() {
  return {{"m.tckpt"},
          {.output = "m.tckpt", .is_incremental = true},
          {"m.safetensors"},
          {"m.pt"},
          {"m.npz"},
          {"m.npy"},
          {"m.gguf"},
          {"m.onnx", "onnx/typed_fields.onnx"},
          {"m.bigdl", "bigdl/sequential.bigdl"},
          {.output = "m.onnx", .model = "onnx/external.onnx", .is_set = true},
          {.output = "m.bigdl", .model = "bigdl/sequential.bigdl", .is_set = true},
          {.output = "m.index", .is_set = true},
          {.output = "", .old_shard_bytes = 1500, .shard_bytes = 1500, .is_set = true},
          {.output = "", .shard_bytes = 1500, .is_set = true},
          {.output = "", .old_shard_bytes = 1500},
          {.output = "m.gguf", .old_shard_bytes = 1500, .shard_bytes = 1500, .is_set = true}};
}

/// Every version has the same structure and sizes, so that a mix of two would open.
Checkpoint version_of(const Scenario& scenario, float version) {
  Checkpoint checkpoint =
      scenario.model.empty() ? checkpoint_of({make_tensor("a", {300}, counting(300))}) : load(fixture(scenario.model));
  if (scenario.model.empty() && scenario.output != "m.npy") checkpoint.add(make_tensor("b", {300}, counting(300)));
  // Ties are kept, since they are what gives a small ONNX model its data file.
  std::map<StoragePtr, StoragePtr> successors;
  std::uint64_t seed = 0;
  for (Tensor& tensor : checkpoint.take_tensors()) {
    if (tensor.dtype == DType::f32 && tensor.storage) {
      std::vector<float> values = random_weights(tensor.storage->size() / sizeof(float), ++seed);
      values.at(tensor.byte_offset / sizeof(float)) = version;
      tensor.storage = successors.try_emplace(tensor.storage, make_storage(std::move(values))).first->second;
    }
    checkpoint.add(std::move(tensor));
  }
  return checkpoint;
}

/// A replacement, with what lies on disk before it and after it.
class Replacement {
 public:
  explicit Replacement(Scenario scenario) : scenario_(std::move(scenario)), next_(version_of(scenario_, 2)) {
    const TemporaryFolder folder;
    if (scenario_.is_incremental) write_as(version_of(scenario_, 0), folder / "base.tckpt");
    FailingDisk sound(INT32_MAX, 0, true);
    write(sound, version_of(scenario_, 1), folder, scenario_.old_shard_bytes);
    before = files_in(folder);
    old_values_ = values_in(folder).value();
    run(sound, folder);
    after = files_in(folder);
    new_values_ = values_in(folder).value();
    REQUIRE((old_values_ != new_values_));
    if (scenario_.is_incremental) REQUIRE(load(folder / scenario_.output).origin.bases.size() == 1);
    REQUIRE((after.size() > 1) == (scenario_.is_set || scenario_.is_incremental));
  }

  void run(FileSystem& file_system, const TemporaryFolder& folder) const {
    write(file_system, next_, folder, scenario_.shard_bytes);
  }

  /// Holds the folder to the promise. Returns whether the new checkpoint is the one that opens.
  [[nodiscard]] bool judge(const TemporaryFolder& folder) const {
    const std::optional<std::string> values = values_in(folder);
    if (values) {
      CHECK((*values == old_values_ || *values == new_values_));
      return *values == new_values_;
    }
    CHECK_MESSAGE(scenario_.is_set, "a single file must always open");
    std::set<std::string> present;
    for (const auto& [name, bytes] : files_in(folder)) present.insert(bytes);
    for (const auto& file : after)
      CHECK_MESSAGE(present.contains(file.second), "the staged part is lost: ", file.first);
    return false;
  }

  Files before;
  Files after;

 private:
  void write(FileSystem& file_system, const Checkpoint& checkpoint, const TemporaryFolder& folder,
             std::optional<std::uint64_t> shard_bytes) const {
    const SaveOptions options{.base = scenario_.is_incremental ? folder / "base.tckpt" : "", .threads = 1};
    if (scenario_.is_set && scenario_.output == "m.bigdl") {
      // Through convert(), only a model of over 2 GiB gets a weight file.
      LocalTransaction transaction({.overwrite = true}, file_system);
      bigdl::write_model(checkpoint, {transaction, folder / scenario_.output, options, {}, false, catalog_opener}, 0);
      return transaction.commit();
    }
    convert(checkpoint, Location(local_store(file_system), folder / scenario_.output),
            {.save = options, .shard_bytes = shard_bytes});
  }

  /// Empty where it refuses to open. One that opens must read.
  [[nodiscard]] std::optional<std::string> values_in(const TemporaryFolder& folder) const {
    Checkpoint checkpoint;
    try {
      checkpoint = load(
          folder / (scenario_.output == "m.gguf" && scenario_.is_set ? "m-00001-of-00002.gguf" : scenario_.output));
    } catch (const Error&) {
      return std::nullopt;
    }
    std::string values;
    for (const Tensor& tensor : checkpoint.tensors()) values += bytes_of(tensor);
    return values;
  }

  Scenario scenario_;
  Checkpoint next_;
  std::string old_values_;
  std::string new_values_;
};

TEST_CASE("faults: the scenarios cover every format that is written") {
  std::set<std::string> formats;
  for (const Scenario& scenario : scenarios()) {
    const TemporaryFolder folder;
    formats.insert(write_as(version_of(scenario, 1), folder / scenario.output).output_format);
  }
  for (const std::string_view format : output_formats()) CHECK_MESSAGE(formats.contains(std::string(format)), format);
}

TEST_CASE("faults: whichever call fails, the old checkpoint or the new one is whole") {
  for (const Scenario& scenario : scenarios()) {
    INFO("output ", scenario.output, ", shards ", scenario.old_shard_bytes.value_or(0), " to ",
         scenario.shard_bytes.value_or(0));
    const Replacement replacement(scenario);
    for (const int error : {ENOSPC, EIO}) {
      for (int call = 0;; ++call) {
        CAPTURE(call);
        const TemporaryFolder folder;
        lay_out(replacement.before, folder);
        FailingDisk disk(call, error, error == ENOSPC);
        try {
          replacement.run(disk, folder);
          CHECK_MESSAGE(!disk.has_failed(), "a failure was not reported");
          CHECK((files_in(folder) == replacement.after));
          CHECK(call >= 5);
          break;
        } catch (const Error& thrown) {
          REQUIRE_MESSAGE(contains(thrown.what(), std::generic_category().message(error)), std::string(thrown.what()));
        }
        const bool is_new = replacement.judge(folder);
        if (!is_new && !scenario.is_set) CHECK((files_in(folder) == replacement.before));

        // The next save clears up whatever had to be kept.
        FailingDisk sound(INT32_MAX, 0, true);
        replacement.run(sound, folder);
        CHECK((files_in(folder) == replacement.after));
      }
    }
  }
}

TEST_CASE("faults: whenever the power goes, the old checkpoint or the new one is whole") {
  for (const Scenario& scenario : scenarios()) {
    INFO("output ", scenario.output, ", shards ", scenario.old_shard_bytes.value_or(0), " to ",
         scenario.shard_bytes.value_or(0));
    const Replacement replacement(scenario);
    const TemporaryFolder live;
    lay_out(replacement.before, live);
    VolatileDisk disk(replacement.before);
    replacement.run(disk, live);
    CHECK((disk.states_after_a_cut_now() == std::set{replacement.after}));
    std::set<bool> outcomes;
    for (const Files& state : disk.all_states) {
      std::string names;
      for (const auto& file : state) names += file.first + " ";
      CAPTURE(names);
      const TemporaryFolder folder;
      lay_out(state, folder);
      outcomes.insert(replacement.judge(folder));
    }
    CHECK(outcomes.size() == 2);
  }
}

/// The first value of the set of rank files in the folder, which must be whole.
float first_of_rank_set(const TemporaryFolder& folder) {
  const std::vector<float> values = read_values<float>(load(folder.path()).at("model.w"));
  CHECK(values == std::vector<float>{values[0], values[0] + 1, values[0] + 2, values[0] + 3});
  return values[0];
}

void replace_rank_set(const TemporaryFolder& folder, FileSystem& disk) {
  rank_set::commit({local_store(disk), folder.path()}, write_ranks(folder.path(), 10, disk), true, catalog_opener);
}

TEST_CASE("faults: a set of rank files always opens, as the old one or the new one") {
  const TemporaryFolder live;
  copy_fixtures("golden/rank_set", live);
  const Files before = files_in(live);
  std::set<float> outcomes;

  SUBCASE("whichever call fails") {
    for (int call = 0;; ++call) {
      CAPTURE(call);
      const TemporaryFolder folder;
      lay_out(before, folder);
      FailingDisk disk(call, EIO, call % 2 == 0);
      try {
        replace_rank_set(folder, disk);
        CHECK(first_of_rank_set(folder) == 10);
        if (!disk.has_failed()) break;
      } catch (const Error& thrown) {
        REQUIRE(thrown.code() == ErrorCode::io);
      }
      outcomes.insert(first_of_rank_set(folder));
      FailingDisk sound(INT32_MAX, 0, true);
      replace_rank_set(folder, sound);
      CHECK(folder.names().size() == before.size());
    }
  }
  SUBCASE("whenever the power goes") {
    VolatileDisk disk(before);
    replace_rank_set(live, disk);
    const std::set<Files> final_states = disk.states_after_a_cut_now();
    for (const Files& state : disk.all_states) {
      const TemporaryFolder folder;
      lay_out(state, folder);
      outcomes.insert(first_of_rank_set(folder));
      if (final_states.contains(state)) CHECK(first_of_rank_set(folder) == 10);
    }
  }
  CHECK(outcomes == std::set<float>{0, 10});
}

}  // namespace
}  // namespace tensorctl::testing
