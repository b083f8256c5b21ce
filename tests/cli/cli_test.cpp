#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/demo.h"

namespace tensorctl::testing {
namespace {

using nlohmann::json;

TEST_CASE_FIXTURE(Demo, "cli: inspect folds layers and shows sharing") {
  const Outcome outcome = run("tensorctl inspect base.tckpt");
  CHECK(outcome.status == 0);
  CHECK(outcome.out ==
        R"(base.tckpt  tckpt  10 tensors in 9 storages  322.0 k parameters  629.0 KiB (500.0 KiB saved by sharing)
bf16 629.0 KiB in 10 tensors

NAME                  DTYPE  SHAPE             SIZE
embed.weight          bf16   [2000, 128]  500.0 KiB
head.weight           bf16   [2000, 128]             shares embed.weight
layers.{0..3}.bias    bf16   [128]          1.0 KiB  4 tensors
layers.{0..3}.weight  bf16   [128, 128]   128.0 KiB  4 tensors

graph  10 nodes: 5 Linear, 4 Relu, 1 Gather
  inputs: ids
  outputs: logits

metadata
  step: 1000
)");
}

TEST_CASE_FIXTURE(Demo, "cli: inspect prints valid JSON for anything, and no control character") {
  Checkpoint checkpoint = every_feature();
  checkpoint.add(make_tensor<int>("\x1b[2J\xc2\x9b", {}, {1}));
  checkpoint.metadata.set("\x1b]0;title", "\x07");
  checkpoint.graph->nodes[0].op = "\x1b[31m";
  save(checkpoint, folder / "odd.tckpt");
  const json report = json::parse(run("tensorctl inspect odd.tckpt --json --hash").out);
  CHECK(report["schema"] == 1);
  CHECK(report["tensors"][7]["storage"].is_null());
  CHECK(report["tensors"].back()["name"] == "\x1b[2J\xc2\x9b");
  CHECK(report["metadata"]["7"][3] == "nan");
  CHECK(report["metadata"]["largest"] == UINT64_MAX);
  CHECK(report["graph"]["nodes"] == 2);
  for (const char* command :
       {"inspect odd.tckpt --all", "inspect odd.tckpt --json", "diff odd.tckpt base.tckpt --all"}) {
    const std::string out = run(std::string("tensorctl ") + command).out;
    CHECK(contains(out, "2J"));
    CHECK(out.find_first_of("\x1b\x07\x9b\xff") == std::string::npos);
  }
}

TEST_CASE_FIXTURE(Demo, "cli: diff answers with its exit status") {
  CHECK(run("tensorctl diff base.tckpt base.tckpt").out == "equal: 10 tensors identical\n");
  const Outcome outcome = run("tensorctl diff base.tckpt tuned.tckpt --json");
  CHECK(outcome.status == 1);
  const json report = json::parse(outcome.out);
  CHECK(report["equal"] == false);
  CHECK(report["tensors"].size() == 2);
  CHECK(report["tensors"][0]["name"] == "layers.3.weight");
  CHECK(report["tensors"][0]["status"] == "changed");
  CHECK(run("tensorctl diff base.tckpt tuned.tckpt --atol 0.01").status == 0);
  CHECK(run("tensorctl diff --exclude 'layers.3.*' base.tckpt tuned.tckpt").status == 0);
  CHECK(run("tensorctl diff --allow added,changed base.tckpt tuned.tckpt").status == 0);
  CHECK(run("tensorctl diff base.tckpt tuned.tckpt --include 'e*' --include 'h*' --metadata -q").status == 1);
  check_fails("tensorctl diff base.tckpt none", "none: cannot open: No such file");
  check_fails("tensorctl diff base.tckpt base.tckpt --atol -1", "tolerance");
}

TEST_CASE_FIXTURE(Demo, "cli: verify tells sound, unchecked, damaged and missing apart") {
  REQUIRE(run("tensorctl convert base.tckpt plain.SafeTensors && head -c 5000 base.tckpt > cut.tckpt").status == 0);
  CHECK(run("tensorctl verify base.tckpt plain.SafeTensors").status == 0);
  CHECK(run("tensorctl verify base.tckpt cut.tckpt").status == 1);
  const Outcome outcome = run("tensorctl verify --json base.tckpt plain.SafeTensors cut.tckpt none");
  CHECK(outcome.status == 2);
  const json report = json::parse(outcome.out);
  std::vector<std::string> statuses;
  for (const json& file : report["files"]) statuses.push_back(file["status"]);
  CHECK(statuses == std::vector<std::string>{"ok", "unchecked", "damaged", "missing"});
  CHECK(run("tensorctl convert base.tckpt set --shard-size '0.5 MiB' && rm set/model-00001-* && tensorctl verify set")
            .status == 1);
}

TEST_CASE_FIXTURE(Demo, "cli: convert names what is lost, and works in a pipe and in place") {
  const Outcome outcome = run("tensorctl convert base.tckpt a.safetensors --json");
  CHECK(json::parse(outcome.out)["losses"].size() == 3);
  for (const char* loss : {"graph lost", "sharing lost", "metadata lost"}) CHECK(contains(outcome.err, loss));
  CHECK(run("cat a.safetensors | tensorctl convert - - --to tckpt --compress fast | tensorctl diff - base.tckpt")
            .status == 0);
  CHECK(run("cp base.tckpt b.tckpt && tensorctl convert b.tckpt b.tckpt --compress fast --force && tensorctl diff "
            "b.tckpt base.tckpt")
            .status == 0);
  CHECK(fs::file_size(folder / "b.tckpt") < fs::file_size(folder / "base.tckpt") * 7 / 10);
}

TEST_CASE_FIXTURE(Demo, "cli: a command that cannot do its job says why in one line") {
  check_fails("tensorctl convert base.tckpt tuned.tckpt", "tuned.tckpt: the output already exists");
  check_fails("tensorctl convert base.tckpt a.xyz", "use --to");
  check_fails("tensorctl convert base.tckpt base.tckpt/a.tckpt", "Not a directory");
  check_fails("tensorctl convert base.tckpt a.safetensors --compress fast", "cannot be compressed");
  check_fails("tensorctl convert base.tckpt a.safetensors --store-as f16", "--cast");
  check_fails("tensorctl convert base.tckpt a.safetensors --strict", "--allow graph");
  check_fails("tensorctl convert base.tckpt a.safetensors --cast i8", "cannot cast to i8");
  check_fails("tensorctl convert base.tckpt a.tckpt --store-as f64", "f16 or bf16");
  check_fails("tensorctl convert base.tckpt a --shard-size 2XB", "--shard-size takes a size");
  check_fails("tensorctl inspect base.tckpt --include typo", "\"typo\" matches no tensor");
  check_fails("tensorctl inspect", "FILE is required");
  check_fails("tensorctl inspect base.tckpt > /dev/full", "No space left");
}

TEST_CASE_FIXTURE(Demo, "cli: damage, a full disk or a kill leaves the old output whole") {
  const std::string old = read_file(folder / "tuned.tckpt");
  std::string damaged = read_file(folder / "base.tckpt");
  damaged[5000] ^= 1;
  write_file(folder / "damaged.tckpt", damaged);
  check_fails("tensorctl convert damaged.tckpt tuned.tckpt --force",
              "damaged.tckpt: tensor \"embed.weight\": checksum mismatch");
  check_fails("tensorctl convert damaged.tckpt shards --shard-size 100kB", "checksum mismatch");
  check_fails("ulimit -f 100; tensorctl convert base.tckpt tuned.tckpt --force",
              "tuned.tckpt: cannot write: File too large");

  // A broadcast makes a small file with far more to write than there is time for.
  save(checkpoint_of({view_of(make_tensor("w", {1000}, counting(1000)), "w", {1LL << 30, 1000}, {0, 1}, 0)}),
       folder / "endless.tckpt");
  const Outcome killed =
      run("tensorctl convert endless.tckpt tuned.tckpt --to safetensors --force --limit max_expansion=none & "
          "sleep 0.1; kill -9 $!; wait $!");
  CHECK(killed.status == 137);
  CHECK((read_file(folder / "tuned.tckpt") == old));
}

TEST_CASE("examples: they run, and the README shows the first as it is") {
  const TemporaryFolder folder;
  CHECK(run_shell(folder, "example_save_and_load").out == "6\n1\n");
  CHECK(run_shell(folder, "example_save_in_parts").out == "8 tensors saved\n");
  CHECK(read_values<float>(load(folder / "layers.tckpt").at("layers.5.weight")).back() == 5);
  CHECK(contains(read_file(TENSORCTL_SOURCE_DIR "/README.md"),
                 read_file(TENSORCTL_SOURCE_DIR "/docs/examples/save_and_load.cpp")));
}

}  // namespace
}  // namespace tensorctl::testing
