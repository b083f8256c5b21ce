#include <cmath>

#include "cli/demo.h"

namespace tensorctl::testing {
namespace {

TEST_CASE_FIXTURE(Demo, "inspect: the tree sums modules and folds layers") {
  check_prints("tensorctl inspect base.tckpt --tree", {R"(
MODULE        TENSORS  PARAMETERS       SIZE  SHARE
embed.weight        1     256.0 k  500.0 KiB  79.5%
head.weight         1           0        0 B   0.0%
layers              8      66.0 k  129.0 KiB  20.5%
  {0..3}            8      66.0 k  129.0 KiB  20.5%
    bias            4         512    1.0 KiB   0.2%
    weight          4      65.5 k  128.0 KiB  20.3%
)"});
  check_prints("tensorctl inspect base.tckpt --tree --json",
               {R"({"name": "layers", "tensors": 8, "parameters": 66048)"});
}

TEST_CASE_FIXTURE(Demo, "inspect: many tensors fit a screen, and --all lists them in natural order") {
  std::vector<Tensor> numbered;
  std::vector<Tensor> unlike;
  std::vector<Tensor> hashed;
  std::mt19937_64 random(1);
  for (std::size_t index = 0; index < 300; ++index) {
    numbered.push_back(make_tensor<float>("conv2d_" + std::to_string(index) + "/kernel", {1}, {1}));
    unlike.push_back(make_tensor("t" + std::to_string(index), {static_cast<std::int64_t>(index)}, counting(index)));
    std::string hash(12, ' ');
    for (char& digit : hash) digit = "0123456789abcdef"[random() % 16];
    hashed.push_back(make_tensor<float>(hash, {1}, {1}));
  }
  write("hashed.tckpt", hashed);
  CHECK_FALSE(contains(run("tensorctl inspect hashed.tckpt").out, "{"));
  write("numbered.tckpt", numbered);
  write("unlike.tckpt", unlike);
  check_prints("tensorctl inspect numbered.tckpt", {"conv2d_{0..299}/kernel  f32"});
  check_prints("tensorctl inspect unlike.tckpt", {"SIZE\nt220 ", "and 220 more tensors"});
  check_prints("tensorctl inspect unlike.tckpt --all | cut -d ' ' -f 1 | xargs", {"t8 t9 t10 t11", "t99 t100"});
}

TEST_CASE_FIXTURE(Demo, "inspect: unused bytes, and a tie between later views, are found") {
  const Tensor whole = make_tensor("whole", {1024}, counting(1024));
  write("views.tckpt",
        {view_of(whole, "a", {128}, {}, 0), view_of(whole, "b", {128}, {}, 896), view_of(whole, "c", {128}, {}, 896)});
  check_prints("tensorctl inspect views.tckpt",
               {"256 parameters  1.0 KiB (512 B saved", "3.0 KiB of the storages is unused", "shares b"});
}

TEST_CASE_FIXTURE(Demo, "inspect: the fingerprint ignores format, order, ties and shards, and nothing else") {
  const auto fingerprint = [&](const std::string& input) {
    return run("tensorctl inspect --hash -q " + input).out.substr(0, 32);
  };
  std::vector<Tensor> tensors = load(folder / "base.tckpt").take_tensors();
  std::reverse(tensors.begin(), tensors.end());
  write("reversed.tckpt", tensors);
  tensors[1].shape = {2, 64};
  write("reshaped.tckpt", tensors);
  REQUIRE(run("tensorctl convert base.tckpt shards --shard-size 100k").status == 0);
  const std::string expected = fingerprint("base.tckpt");
  REQUIRE(expected.size() == 32);
  CHECK(fingerprint("reversed.tckpt") == expected);
  CHECK(fingerprint("shards") == expected);
  for (const char* other : {"tuned.tckpt", "reshaped.tckpt", "base.tckpt --rename embed=e"})
    CHECK(fingerprint(other) != expected);
}

TEST_CASE_FIXTURE(Demo, "inspect: statistics name the tensors with NaNs, and cope with every kind of tensor") {
  write("nan.tckpt", {make_tensor<float>("w", {5}, {0, 2, 4, NAN, INFINITY})});
  check_prints("tensorctl inspect nan.tckpt --stats", {"NaNs in \"w\"", "0    4     2  1.63  20.0%    1    1"});
  save(every_feature(), folder / "every.tckpt");
  check_prints("tensorctl inspect every.tckpt --stats --hash --tree --html page.html",
               {"HISTOGRAM", "XXH128", "MODULE"});
}

TEST_CASE_FIXTURE(Demo, "inspect: the graph as text and as DOT") {
  check_prints("tensorctl inspect --graph base.tckpt", {"graph(ids) -> (logits)\n  x0 = Gather(embed.weight, ids)\n"});
  check_prints("tensorctl inspect base.tckpt --graph dot",
               {"digraph {", R"(n1 [label="Gather\nembed.weight")", "n0 -> n1;"});
  write("bare.tckpt", {});
  check_fails("tensorctl inspect bare.tckpt --graph", "it has no graph");
}

TEST_CASE_FIXTURE(Demo, "cli: text from a file stays text everywhere") {
  const std::string odd = "</script><b a=\"\\\">&lt;\x1b[2J\xc2\x9b";
  Checkpoint checkpoint = checkpoint_of({make_string_tensor(odd, {1}, {&odd, 1})});
  checkpoint.metadata.set(odd, odd);
  checkpoint.graph =
      Graph{odd, {odd}, {odd}, {{odd, {odd + "w"}, {odd}, odd, odd, {{odd, odd}, {odd, {}, {Graph{odd}}}}}}};
  save(checkpoint, folder / "odd.tckpt");
  for (const std::string command :
       {"inspect odd.tckpt --tree --stats", "inspect odd.tckpt --graph text", "inspect odd.tckpt --graph dot",
        "inspect odd.tckpt --html -", "diff odd.tckpt base.tckpt --html -", "show odd.tckpt t --rename '.+=t'",
        "show odd.tckpt script"}) {
    const Outcome outcome = run("tensorctl " + command + " 2>&1");
    INFO(command);
    CHECK(contains(outcome.out, "[2J"));
    CHECK(outcome.out.find_first_of("\x1b\x9b") == std::string::npos);
    if (command.ends_with("dot") || command.ends_with("-")) CHECK_FALSE(contains(outcome.out, "<b a"));
  }
  check_fails("tensorctl inspect base.tckpt --html tuned.tckpt", "not a web page");
}

TEST_CASE_FIXTURE(Demo, "show: a slice, as text and as JSON") {
  const Tensor matrix = make_tensor("matrix", {3, 4}, counting(12));
  write("m.tckpt", {matrix, view_of(matrix, "turned", {4, 3}, {1, 4}, 0)});
  CHECK(run("tensorctl show m.tckpt matrix --slice 1:,::-2").out ==
        "matrix  f32 [3, 4]  slice 1:,::-2 is [2, 2]\n[[ 7.  5.]\n [11.  9.]]\n");
  check_prints("tensorctl show m.tckpt turned --slice -1 --json", {"\"values\": [3.0, 7.0, 11.0]"});
  check_fails("tensorctl show m.tckpt matirx", "(did you mean \"matrix\"?)");
  check_fails("tensorctl show m.tckpt matrix --slice 3", "outside axis 0");
  check_fails("tensorctl show m.tckpt matrix --slice 0,0,0", "more axes");
  check_fails("tensorctl show m.tckpt matrix --slice ::0", "not an index or a range");
}

TEST_CASE_FIXTURE(Demo, "diff: the furthest come first, and a prefix gets the rename that removes it") {
  check_prints("tensorctl diff base.tckpt tuned.tckpt | cut -d ' ' -f 1 | xargs",
               {"CHANGED layers.3.bias layers.3.weight"});
  REQUIRE(run("tensorctl convert tuned.tckpt wrapped.tckpt --rename '^=module.'").status == 0);
  for (const std::string sides : {"base.tckpt wrapped.tckpt", "wrapped.tckpt base.tckpt"}) {
    check_prints("tensorctl diff " + sides, {R"(--rename '^module\.=')", "8 renamed"}, 1);
    check_prints("tensorctl diff " + sides + R"( --rename '^module\.=')", {"8 tensors identical, 2 changed\n"}, 1);
  }
  CHECK_FALSE(contains(run("tensorctl diff base.tckpt tuned.tckpt").out, "--rename"));
}

TEST_CASE_FIXTURE(Demo, "diff: matching by content finds renamed, transposed and merged tensors, and no changed one") {
  const Tensor weight = make_tensor("fc.weight", {8, 8}, random_weights(64, 1));
  const Tensor bias = make_tensor("fc.bias", {8}, random_weights(8, 2));
  const Tensor turned = view_of(weight, "MatMul_7", {8, 8}, {1, 8}, 0);
  const Tensor constant = make_tensor<std::int64_t>("shape", {1}, {8});
  write("model.tckpt", {weight, bias, bias.tied_as("other.bias")});
  write("export.tckpt", {turned, view_of(bias, "b", {1, 8}, {}, 0), constant});
  write("half.tckpt", {cast(turned, DType::f16), cast(bias, DType::f16)});
  std::vector<float> shuffled = random_weights(64, 1);
  std::swap(shuffled[1], shuffled[2]);
  write("wrong.tckpt", {make_tensor("MatMul_7", {8, 8}, shuffled), bias});
  write("stale.tckpt", {weight, bias, make_tensor("other.bias", {8}, counting(8))});

  const std::string gate = "tensorctl diff --match content --allow added model.tckpt ";
  check_prints(gate + "export.tckpt", {"3 tensors of A found in B, identical (1 as a transpose), 1 added"});
  check_prints(gate + "export.tckpt --json", {R"({"a": "fc.weight", "b": "MatMul_7", "transposed": true})"});
  check_prints(gate + "half.tckpt --atol 1e-4", {"3 tensors of A found"});
  check_prints(gate + "half.tckpt --atol 1e-9", {"different"}, 1);
  check_prints(gate + "wrong.tckpt", {"removed  fc.weight"}, 1);
  check_prints(gate + "stale.tckpt", {"1 changed"}, 1);
}

TEST_CASE_FIXTURE(Demo, "verify: --finite and --against report every tensor at fault") {
  write("nan.tckpt", {make_tensor<float>("a", {2}, {1, NAN}), make_tensor<double>("b", {1}, {-HUGE_VAL}),
                      make_tensor<int>("c", {1}, {1})});
  check_prints("tensorctl verify nan.tckpt", {"ok"});
  check_prints("tensorctl verify nan.tckpt --finite", {"\"a\": it is not finite: 1 NaN", "\"b\": it is not finite"}, 1);

  REQUIRE(run("tensorctl inspect base.tckpt --json --hash > hashes.json && tensorctl convert base.tckpt "
              "base.safetensors && "
              "tensorctl convert base.tckpt other.safetensors --rename head=tail && tensorctl inspect base.tckpt "
              "--json > bare.json")
              .status == 0);
  check_prints("tensorctl verify base.safetensors --against hashes.json --finite", {": ok"});
  check_prints("tensorctl verify tuned.tckpt --against hashes.json",
               {"\"layers.3.weight\": its hash", "\"layers.3.bias\": its hash"}, 1);
  check_prints("tensorctl verify tuned.tckpt --against hashes.json --exclude 'layers.3.*'", {": ok"});
  check_prints("tensorctl verify other.safetensors --against hashes.json",
               {"\"tail.weight\": it is not among", "\"head.weight\": it is among the hashes, but"}, 1);
  check_fails("tensorctl verify base.tckpt --against bare.json", "it has no hashes");

  save(every_feature(), folder / "every.tckpt");
  check_prints("tensorctl inspect every.tckpt --json --hash | tensorctl verify every.tckpt --against -", {": ok"});
}

TEST_CASE_FIXTURE(Demo, "verify: a tensor that breaks off halfway does not spoil the next one's hash") {
  write("long.tckpt",
        {make_tensor("a", {600'000}, random_weights(600'000, 1)), make_tensor("b", {600'000}, counting(600'000))});
  REQUIRE(run("tensorctl inspect long.tckpt --json --hash > hashes.json").status == 0);
  std::string file = read_file(folder / "long.tckpt");
  file[1'500'000] ^= 1;
  write_file(folder / "long.tckpt", file);
  const Outcome outcome = run("tensorctl verify long.tckpt --against hashes.json");
  CHECK(contains(outcome.out, "\"a\": checksum mismatch"));
  CHECK(std::count(outcome.out.begin(), outcome.out.end(), '\n') == 1);
}

TEST_CASE_FIXTURE(Demo, "cli: mistakes get a suggestion, and help has examples") {
  check_fails("tensorctl inpsect base.tckpt", "(did you mean \"inspect\"?)");
  check_fails("tensorctl base.tckpt", "(did you mean \"inspect base.tckpt\"?)");
  check_fails("tensorctl inspect base.tckpt --stat", "(did you mean \"--stats\"?)");
  check_fails("tensorctl inspect base.tckpt --include layers", "(did you mean \"layers.*\"?)");
  check_fails("tensorctl inspect base.tckpt --select layer", "(did you mean \"layers\"?)");
  check_fails("tensorctl diff base.tckpt tuned.tckpt --match values", "--match takes name or content");
  check_fails("tensorctl diff base.tckpt tuned.tckpt --atol small", "--atol takes a number");
  for (const std::string command : {"inspect", "show", "convert", "diff", "verify", "average"})
    check_prints("tensorctl help " + command, {"Examples:\n  tensorctl " + command, "--weights-file"});
}

}  // namespace
}  // namespace tensorctl::testing
