#include <cmath>

#include "cli/demo.h"

namespace tensorctl::testing {
namespace {

/// {"state_dict": {"module.a": ..., "module.b": ...}, "optimizer": {"moments": [...], "lr": 0.1}, "epoch": 3}
Checkpoint training_checkpoint() {
  Checkpoint checkpoint = checkpoint_of({make_tensor<float>("state_dict.module.a", {1}, {1}),
                                         make_tensor<float>("state_dict.module.b", {1}, {2}),
                                         make_tensor<float>("optimizer.moments.0", {1}, {3})});
  Value epoch = 3;
  epoch.exact_type = "u32";
  checkpoint.metadata =
      Map{{{"state_dict",
            Map{{{"module.a", TensorRef{"state_dict.module.a"}}, {"module.b", TensorRef{"state_dict.module.b"}}}}},
           {"optimizer", Map{{{"moments", List{{TensorRef{"optimizer.moments.0"}}}}, {"lr", 0.1}}}},
           {"epoch", epoch}}};
  return checkpoint;
}

TEST_CASE_FIXTURE(Demo, "convert: --select and --rename reshape the metadata tree") {
  save(training_checkpoint(), folder / "train.tckpt");
  const auto tree_after = [&](const std::string& flags) {
    REQUIRE(run("tensorctl convert train.tckpt out.tckpt --force --no-sync " + flags).status == 0);
    return load(folder / "out.tckpt").metadata;
  };
  const Value flat = Map{{{"a", TensorRef{"a"}}, {"b", TensorRef{"b"}}}};
  CHECK(tree_after(R"(--select state_dict --rename '^module\.=')") == flat);
  CHECK(tree_after("--select state_dict.module") == flat);
  CHECK(tree_after(R"(--select state_dict --include '*.a' --rename '(\w+)\.(\w+)=\2.\1')") ==
        Value(Map{{{"a.module", TensorRef{"a.module"}}}}));
  CHECK(*tree_after("--rename module=net").find("state_dict")->find("net.a") == Value(TensorRef{"state_dict.net.a"}));
  const Value moved = tree_after("--rename '^state_dict=ema'");
  CHECK(moved.find("state_dict") == nullptr);
  REQUIRE(moved.find("ema") != nullptr);
  CHECK(*moved.find("ema")->find("module.b") == Value(TensorRef{"ema.module.b"}));
  CHECK(*tree_after("--rename '^state_dict.module.b=b'").find("b") == Value(TensorRef{"b"}));
  check_prints("tensorctl convert train.tckpt a.safetensors --select state_dict --strict", {"2 tensors"});
  check_prints("tensorctl diff train.tckpt a.safetensors --select state_dict", {"equal"});

  check_fails("tensorctl convert train.tckpt x.tckpt --rename '[ab]$=c'",
              R"("state_dict.module.a" and "state_dict.module.b" would collide)");
  check_fails("tensorctl convert train.tckpt x.tckpt --rename '^optimizer.*=epoch'", "collides with a key");
  check_fails("tensorctl convert train.tckpt x.tckpt --rename zzz=y", "\"zzz\" matches no tensor");
  check_fails("tensorctl convert train.tckpt x.tckpt --rename '(=y'", "not a regular expression");
  check_fails("tensorctl convert train.tckpt x.tckpt --rename '(a)=$1'", "not $1");
  check_fails("tensorctl convert train.tckpt x.tckpt --rename a", "REGEX=TEXT");
  check_fails("tensorctl convert train.tckpt x.tckpt --select weights",
              "the top level has \"optimizer\", \"state_dict\"");
}

TEST_CASE_FIXTURE(Demo, "convert: --rename reaches every part of the graph") {
  const auto model = [](const std::string& name) {
    Checkpoint checkpoint = checkpoint_of({make_tensor<float>(name, {1}, {1})});
    const Graph inner{"inner",
                      {name},
                      {name},
                      {{"Constant", {name, "x"}, {name}, "w", "", {{"value", List{{TensorRef{name}}}}}}},
                      {name}};
    checkpoint.graph = inner;
    checkpoint.graph->nodes[0].attributes.push_back({"body", {}, {inner}});
    checkpoint.graph->functions = {inner};
    return checkpoint;
  };
  save(model("w"), folder / "w.tckpt");
  REQUIRE(run("tensorctl convert w.tckpt v.tckpt --rename w=v").status == 0);
  CHECK((read_file(folder / "v.tckpt") == saved(model("v"))));
  check_fails("tensorctl convert w.tckpt x.tckpt --rename w=x", "would collide in the graph");
}

TEST_CASE_FIXTURE(Demo, "convert: --set keeps the type of what it replaces") {
  save(training_checkpoint(), folder / "train.tckpt");
  REQUIRE(run("tensorctl convert train.tckpt out.tckpt --set epoch=4 --set optimizer.lr=1e-3 --set optimizer.name=a=b "
              "--set x.y=7")
              .status == 0);
  const Value metadata = load(folder / "out.tckpt").metadata;
  CHECK(*metadata.find("epoch")->get_if<std::int64_t>() == 4);
  CHECK(metadata.find("epoch")->exact_type == "u32");
  CHECK(*metadata.find("optimizer")->find("lr") == Value(1e-3));
  CHECK(*metadata.find("optimizer")->find("name") == Value("a=b"));
  CHECK(*metadata.find("x.y") == Value("7"));
  check_fails("tensorctl convert train.tckpt x.tckpt --set epoch=last", "is an integer");
  check_fails("tensorctl convert train.tckpt x.tckpt --set state_dict.module.a=0", "it is a tensor");
}

TEST_CASE_FIXTURE(Demo, "convert: the rounding mode decides --cast and --store-as") {
  write("w.tckpt", {make_tensor<float>("w", {2}, {1.0009F, -1.0009F})});
  for (const std::string how : {"--cast f16", "--store-as f16"}) {
    const std::string command = "tensorctl convert w.tckpt out.tckpt -qf --check " + how;
    const auto result = [&] { return read_values<float>(cast(load(folder / "out.tckpt").at("w"), DType::f32)); };
    REQUIRE(run(command).status == 0);
    CHECK(result() == std::vector{1 + 0x1p-10F, -1 - 0x1p-10F});
    REQUIRE(run(command + " --rounding toward-zero").status == 0);
    CHECK(result() == std::vector{1.0F, -1.0F});
  }
  check_fails("tensorctl convert w.tckpt x.tckpt --rounding toward-zero", "--cast");
}

TEST_CASE_FIXTURE(Demo, "convert: --cast dequantizes blocks, which the other commands read as numbers too") {
  // Each q8_0 block is an f16 scale, here 0.5 and 2, and 32 codes.
  const std::string blocks =
      std::string("\0\x38", 2) + std::string(32, 3) + std::string("\0\x40", 2) + std::string(32, -1);
  const Tensor whole = make_tensor("q", DType::q8_0, {2, 32}, mapped(blocks));
  write("q.tckpt",
        {whole, {.name = "row", .dtype = DType::q8_0, .shape = {32}, .storage = whole.storage, .byte_offset = 34}});
  REQUIRE(run("tensorctl convert q.tckpt f.tckpt --cast f32 --check").status == 0);
  CHECK(read_values<float>(load(folder / "f.tckpt").at("q"))[31] == 1.5);
  CHECK(read_values<float>(load(folder / "f.tckpt").at("row")) == std::vector<float>(32, -2));
  check_prints("tensorctl diff q.tckpt f.tckpt --atol 0", {"equal"});
  check_prints("tensorctl show q.tckpt q --slice :,7", {"[ 1.5 -2. ]"});
  check_prints("tensorctl inspect q.tckpt --stats --json", {R"("min": -2.0, "max": 1.5, "mean": -0.25)"});

  write("iq.tckpt", {make_tensor("iq", DType::iq1_s, {256}, mapped(std::string(50, 'a')))});
  check_fails("tensorctl convert iq.tckpt x.tckpt --cast f32", "iq1_s cannot be decoded");
  const auto undecoded = run("tensorctl verify iq.tckpt --finite");
  CHECK(undecoded.status == 1);
  CHECK(contains(undecoded.out + undecoded.err, "not checked for NaNs"));
}

TEST_CASE_FIXTURE(Demo, "convert: a format's extension names a file, also where the input is a folder") {
  REQUIRE(run("tensorctl convert base.tckpt model/ && tensorctl convert model out.index").status == 0);
  CHECK(fs::is_regular_file(folder / "out.index"));
}

TEST_CASE_FIXTURE(Demo, "convert: a dry run tells the exact size and writes nothing") {
  for (const std::string target : {"a.tckpt --compress fast", "shards --shard-size 500m"}) {
    const std::string command = "tensorctl convert base.tckpt " + target + " --json";
    const std::vector<std::string> before = folder.names();
    const std::string planned = run(command + " --dry-run | grep output_bytes").out;
    CHECK(folder.names() == before);
    CHECK(contains(planned, "output_bytes"));
    CHECK(planned == run(command + " | grep output_bytes").out);
  }
  check_prints("tensorctl convert base.tckpt tuned.tckpt --dry-run --force", {"nothing written"});
  CHECK(run("tensorctl diff base.tckpt tuned.tckpt").status == 1);
  check_fails("tensorctl convert base.tckpt tuned.tckpt --dry-run", "already exists");
  CHECK(run("tensorctl convert base.tckpt no/a.tckpt --dry-run && ! test -e no").status == 0);
}

TEST_CASE_FIXTURE(Demo, "convert: --check reads files and sets back, and leaves nothing else behind") {
  save(every_feature(), folder / "every.tckpt");
  check_prints("tensorctl convert every.tckpt every.tckpt --force --check --store-as bf16 --compress fast",
               {"checked\n"});
  check_prints("tensorctl convert base.tckpt set --check --shard-size 600kB --cast f16 --allow graph", {"checked\n"});
  CHECK(folder.names("set") == std::vector<std::string>{"model-00001-of-00002.safetensors",
                                                        "model-00002-of-00002.safetensors",
                                                        "model.safetensors.index.json"});
  check_fails("tensorctl convert base.tckpt - --to tckpt --check", "cannot read a pipe back");
}

TEST_CASE_FIXTURE(Demo, "average: floats are averaged, ties kept, and integers taken from the first") {
  const auto model = [](float value, int step, float head) {
    const Tensor weight = make_tensor<float>("w", {2}, {value, -INFINITY});
    return std::vector{weight,
                       head == value ? weight.tied_as("head") : make_tensor<float>("head", {2}, {head, -INFINITY}),
                       make_tensor<int>("step", {}, {step})};
  };
  write("a.tckpt", model(1, 10, 1));
  write("b.tckpt", model(3, 20, 3));
  write("untied.tckpt", model(3, 20, 5));
  REQUIRE(run("tensorctl convert b.tckpt b.safetensors --cast f16").status == 0);
  const auto mean_of = [&](const std::string& inputs) {
    REQUIRE(run("tensorctl average -f -o mean.tckpt --check " + inputs).status == 0);
    return load(folder / "mean.tckpt");
  };
  const Checkpoint mean = mean_of("a.tckpt b.safetensors");
  CHECK(read_values<float>(mean.at("w")) == std::vector{2.0F, -INFINITY});
  CHECK(mean.at("head").storage == mean.at("w").storage);
  CHECK(read_values<int>(mean.at("step")) == std::vector{10});
  CHECK(read_values<float>(mean_of("a.tckpt b.tckpt --weights 1,3").at("w"))[0] == 2.5);
  CHECK(read_values<float>(mean_of("a.tckpt b.tckpt --weights 0,1").at("w")) == std::vector{3.0F, -INFINITY});
  CHECK(read_values<float>(mean_of("a.tckpt untied.tckpt").at("head"))[0] == 3);

  check_fails("tensorctl average a.tckpt b.tckpt -o x.tckpt --weights 1", "1 weight cannot go with 2");
  check_fails("tensorctl average a.tckpt b.tckpt -o x.tckpt --weights -1,1", "add up to zero");
  check_fails("tensorctl average a.tckpt base.tckpt -o x.tckpt", "base.tckpt: tensor \"embed.weight\"");
  check_fails("tensorctl average b.safetensors a.tckpt -o x.tckpt --weights 100001,-100000", "would overflow f16");
  write("quantized.tckpt", {make_tensor("q", DType::q8_0, {32}, mapped(std::string(34, 'a')))});
  check_fails("tensorctl average quantized.tckpt quantized.tckpt -o x.tckpt", "quantized weights cannot");
}

}  // namespace
}  // namespace tensorctl::testing
