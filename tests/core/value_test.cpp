#include "core/names.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("value: integers of any size keep their value") {
  CHECK(Value(UINT64_MAX) == Value(BigInteger{"18446744073709551615"}));
  CHECK(Value(5U) == Value(5));
  CHECK(Value(1) != Value(1.0));
  CHECK(Value(0.0) != Value(-0.0));
}

TEST_CASE("value: taking out tensors keeps the settings where they were") {
  const Value tree =
      Map{{{"model", Map{{{"w", TensorRef{"model.w"}}}}}, {"mixed", List{{TensorRef{"mixed.0"}, 5}}}, {"none", Map{}}}};
  CHECK(to_string(without_tensors(tree)) == R"({"mixed": [null, 5], "none": {}})");
  CHECK(without_tensors(Map{{{"w", TensorRef{"w"}}}}).is_null());
}

TEST_CASE("value: leaves are named by their path") {
  std::vector<std::string> paths;
  const Value tree =
      Map{{{"", Map{{{3, 1}}}}, {"o", Object{"C", {}, std::make_shared<Value>(Map{{{"b", Tuple{{1, 2}}}}})}}}};
  for_each_leaf(tree, [&](const std::string& path, const Value& /*leaf*/) { paths.push_back(path); });
  CHECK(paths == std::vector<std::string>{".3", "o.b.0", "o.b.1"});
}

TEST_CASE("text: nothing from a file can steer a terminal") {
  CHECK(printable("a\x1b[2J\n\xc2\x9b\xff") == "a\\x1b[2J\\n\\u009b\\xff");
  CHECK(printable("größe 权重") == "größe 权重");
  CHECK(printable("ééé", 2) == "éé...");
  for (const char* invalid : {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"})
    CHECK_FALSE(is_utf8(invalid));
  CHECK(size_text(154389504) == "147.2 MiB");
  CHECK(size_text(1048575) == "1.0 MiB");
}

TEST_CASE("names: globs, and the scales of quantized weights") {
  CHECK(matches_glob("h.*.bias", "h.10.attn.bias"));
  CHECK(matches_glob("w[0]", "w[0]"));
  CHECK_FALSE(matches_glob("h.?.bias", "h.10.bias"));

  ScaleFinder scales;
  scales.notice({.name = "attn.k_proj.weight", .dtype = DType::f8_e4m3});
  scales.notice({.name = "norm.weight", .dtype = DType::f32});
  for (const char* name : {"attn.k_proj.weight_scale_inv", "attn.k_proj.weight.scale", "attn.k_scale"})
    CHECK(scales.is_scale(name));
  for (const char* name : {"attn.k_proj.bias", "norm.scale", "logit_scale"}) CHECK_FALSE(scales.is_scale(name));
}

}  // namespace
}  // namespace tensorctl::testing
