#include <algorithm>
#include <cmath>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

template <class A, class B>
DiffReport diff_of(const std::vector<A>& a, const std::vector<B>& b, std::optional<Tolerance> tolerance = {}) {
  const Shape shape = {static_cast<std::int64_t>(a.size())};
  return diff(checkpoint_of({make_tensor("t", shape, a)}), checkpoint_of({make_tensor("t", shape, b)}),
              {.tolerance = tolerance});
}

TEST_CASE("diff: without a tolerance, bits decide") {
  CHECK(diff(every_feature(), loaded(saved(every_feature())), {.metadata = true}).equal);
  CHECK(diff_of<float, float>({NAN, 1}, {NAN, 1}).equal);
  const TensorDiff zeros = diff_of<float, float>({0, NAN, 1}, {-0.0F, -NAN, 1}).tensors.at(0);
  CHECK(zeros.mismatched == 2U);
  CHECK(zeros.distance->max_abs == 0);
  CHECK(diff_of<float, double>({1}, {1}).tensors.at(0).status == DiffStatus::dtype);
}

TEST_CASE("diff: with a tolerance, values decide across dtypes") {
  CHECK(diff_of<float, double>({0, NAN, INFINITY, 10.5}, {-0.0, -NAN, INFINITY, 10}, Tolerance{0.25, 0.025}).equal);
  CHECK_FALSE(diff_of<float, double>({10.5}, {10}, Tolerance{0.25, 0.0249}).equal);
  CHECK(diff_of<float, float>({NAN, INFINITY, 1e38F}, {1, -INFINITY, INFINITY}, Tolerance{INFINITY, 1})
            .tensors.at(0)
            .mismatched == 3U);
  CHECK(std::isnan(diff_of<float, float>({NAN, 5}, {1, 1}).tensors.at(0).distance->max_abs));
  CHECK(diff_of<double, double>({1e200}, {1.01e200}, Tolerance{0, 0.1}).equal);
  CHECK(diff_of<std::complex<float>, double>({{3, 4}}, {0}, Tolerance{4.9, 0}).tensors.at(0).distance->max_abs == 5);
}

TEST_CASE("diff: integers are compared exactly") {
  CHECK(diff_of<int, std::uint8_t>({200}, {200}, Tolerance{}).equal);
  CHECK_FALSE(diff_of<int, int>({5}, {6}, Tolerance{10, 10}).equal);
  CHECK(
      diff_of<std::int64_t, std::int64_t>({INT64_MAX}, {INT64_MAX - 1}, Tolerance{}).tensors.at(0).distance->max_abs ==
      1);
  CHECK_FALSE(diff_of<std::int64_t, std::uint64_t>({-1}, {UINT64_MAX}, Tolerance{}).equal);
  CHECK_FALSE(diff_of<std::int64_t, double>({(1LL << 53) + 1}, {0x1p53}, Tolerance{}).equal);
}

TEST_CASE("diff: statistics cover the whole tensor and say where the peaks are") {
  std::vector<float> a(600'000, 2);
  std::vector<float> b = a;
  a[300'007] = 5;
  b[599'999] = 0.5;
  const DiffReport report =
      diff(checkpoint_of({make_tensor("t", {600, 1000}, a)}), checkpoint_of({make_tensor("t", {600, 1000}, b)}));
  const Distance distance = report.tensors.at(0).distance.value();
  CHECK(report.tensors[0].mismatched == 2U);
  CHECK(distance.max_abs == 3);
  CHECK(distance.max_abs_at == Shape{300, 7});
  CHECK(distance.max_rel == 3);
  CHECK(distance.max_rel_at == Shape{599, 999});
  CHECK(distance.relative_l2 == doctest::Approx(std::sqrt(11.25 / 2399996.25)).epsilon(1e-12));
  CHECK(distance.cosine == doctest::Approx(2400003 / std::sqrt(2400021 * 2399996.25)).epsilon(1e-12));
}

TEST_CASE("diff: each status") {
  const Tensor wide = make_tensor("wide", {2, 3}, counting(6));
  const Tensor square = make_tensor("square", {2, 2}, counting(4));
  const Checkpoint a = checkpoint_of({wide, square, make_tensor("flat", {2, 3}, counting(6)),
                                      make_tensor<int>("old", {}, {1}), make_tensor<int>("gone", {}, {2}),
                                      make_string_tensor("text", {2}, std::vector<std::string>{"a", "b"}),
                                      make_tensor("bits", DType::u4, {3}, mapped("\x21\x03"))});
  const Checkpoint b = checkpoint_of(
      {view_of(wide, "wide", {3, 2}, {1, 3}, 0), view_of(square, "square", {2, 2}, {1, 2}, 0),
       make_tensor("flat", {3, 2}, counting(6)), make_tensor<int>("new", {}, {1}), make_tensor<int>("fresh", {}, {3}),
       make_string_tensor("text", {2}, std::vector<std::string>{"a", "bc"}),
       make_tensor("bits", DType::u4, {3}, mapped("\x51\xf3"))});
  std::string found;
  for (const TensorDiff& tensor : diff(a, b).tensors) {
    found += tensor.name + " " + std::string(to_string(tensor.status)) + tensor.new_name.value_or("") +
             (tensor.mismatched ? std::to_string(*tensor.mismatched) : "") + ", ";
  }
  CHECK(found ==
        "wide transposed, square transposed, flat shape, old renamednew, gone removed, text changed1, bits changed1, "
        "fresh added, ");
  CHECK(diff(a, b, {.allow = {DiffStatus::added, DiffStatus::removed}, .selection = {{"gone", "fresh"}}}).equal);
  check_error(ErrorCode::not_found, "matches no tensor", [&] { (void)diff(a, b, {.selection = {{"typo"}}}); });
}

TEST_CASE("diff: equal integers with other scales are a change") {
  Tensor other = every_feature().at("quantized");
  other.quantization = std::make_shared<Quantization>(Quantization{{0.5, 0.5}, {0, -3}, 0});
  CHECK_FALSE(diff(checkpoint_of({every_feature().at("quantized")}), checkpoint_of({other})).equal);
}

TEST_CASE("diff: graphs count where both have one, whatever the order of their nodes") {
  Checkpoint changed = every_feature();
  std::vector<Node>& nodes = changed.graph->nodes;
  std::reverse(nodes.begin(), nodes.end());
  CHECK(diff(every_feature(), changed).equal);
  nodes[1].attributes[0].value = 0.25;
  nodes[0].attributes[0].graphs[1].nodes[0].inputs = {"weight"};
  nodes.push_back({"Relu", {"z"}, {"r"}});
  const DiffReport report = diff(every_feature(), changed);
  CHECK_FALSE(report.equal);
  CHECK(report.graph_changes ==
        std::vector<std::string>{
            R"(changed node "first" attribute "alpha": 0.5 -> 0.25)",
            R"(changed node "z" attribute "branches" graph #2 node "t" inputs: ["bias"] -> ["weight"])",
            R"(added node "r": "Relu")"});
  changed.graph.reset();
  CHECK(diff(every_feature(), changed).equal);
}

TEST_CASE("diff: sharing and metadata are reported, and count on request") {
  const Tensor weight = make_tensor<float>("a", {}, {1});
  Checkpoint tied = checkpoint_of({weight, weight.tied_as("b")});
  const Checkpoint untied = checkpoint_of({weight, make_tensor<float>("b", {}, {1})});
  CHECK(diff(tied, untied).equal);
  CHECK(diff(tied, untied).sharing_changes == std::vector<std::string>{R"("b" no longer shares memory with "a")"});
  CHECK_FALSE(diff(untied, tied, {.metadata = true}).equal);
  tied.metadata.set("step", 2);
  CHECK(diff(untied, tied).metadata_changes == std::vector<std::string>{"added step: 2"});
}

}  // namespace
}  // namespace tensorctl::testing
