#include <cmath>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

template <class T>
bool same_pointee(const std::shared_ptr<const T>& left, const std::shared_ptr<const T>& right) {
  return left && right ? *left == *right : left == right;
}

void check_same_graph(const Graph& found, const Graph& expected);

void check_same_graphs(const std::vector<Graph>& found, const std::vector<Graph>& expected) {
  REQUIRE(found.size() == expected.size());
  for (std::size_t index = 0; index < found.size(); ++index) check_same_graph(found[index], expected[index]);
}

void check_same_graph(const Graph& found, const Graph& expected) {
  CHECK(std::tie(found.name, found.inputs, found.outputs, found.tensors, found.residue) ==
        std::tie(expected.name, expected.inputs, expected.outputs, expected.tensors, expected.residue));
  check_same_graphs(found.functions, expected.functions);
  REQUIRE(found.nodes.size() == expected.nodes.size());
  for (std::size_t index = 0; index < found.nodes.size(); ++index) {
    const Node& a = found.nodes[index];
    const Node& b = expected.nodes[index];
    CHECK(std::tie(a.op, a.inputs, a.outputs, a.name, a.domain, a.residue) ==
          std::tie(b.op, b.inputs, b.outputs, b.name, b.domain, b.residue));
    REQUIRE(a.attributes.size() == b.attributes.size());
    for (std::size_t place = 0; place < a.attributes.size(); ++place) {
      const Attribute& x = a.attributes[place];
      const Attribute& y = b.attributes[place];
      CHECK(std::tie(x.name, x.value, x.residue) == std::tie(y.name, y.value, y.residue));
      check_same_graphs(x.graphs, y.graphs);
    }
  }
}

Graph nested_graph() {
  Graph branch{.name = "then", .outputs = {"t"}, .nodes = {{"Identity", {"bias"}, {"t"}}}};
  Graph graph{
      .name = "main", .inputs = {"x"}, .outputs = {"z"}, .tensors = {"weight", "bias"}, .residue = {"onnx", "g"}};
  graph.nodes.push_back({"MatMul",
                         {"x", "weight", ""},
                         {"y"},
                         "first",
                         "ai.example",
                         {{"alpha", 0.5}, {"axes", List{{0, -1}}}},
                         {"onnx", "n"}});
  graph.nodes.push_back(
      {.op = "If",
       .inputs = {"y"},
       .outputs = {"z"},
       .attributes = {{"branches", {}, {branch, branch}, {"onnx", "a"}}, {"constant", TensorRef{"scalar"}}}});
  graph.functions.push_back(branch);
  return graph;
}

Value nested_metadata() {
  Value seen = List{{1, 2}};
  seen.exact_type = "set";
  return Map{
      {{"epoch", 3},
       {7, Tuple{{true, Value(), -0.0, NAN, std::string("caf\xe9\0", 5), Blob{"\x01\xff"}}}},
       {Tuple{{1, "key"}}, BigInteger{"-340282366920938463463374607431768211456"}},
       {"largest", UINT64_MAX},
       {"seen", seen},
       {"empty", Map{}},
       {"args", Object{"argparse.Namespace", {"x"}, std::make_shared<Value>(Map{{{"w", TensorRef{"weight"}}}})}}}};
}

}  // namespace

Checkpoint every_feature() {
  const Tensor weight = make_tensor("weight", {4, 6}, counting(24));
  Checkpoint checkpoint = checkpoint_of({
      weight,
      weight.tied_as("tied"),
      view_of(weight, "transposed", {6, 4}, {1, 6}, 0),
      view_of(weight, "reversed", {4}, {-6}, 18),
      make_tensor<float>("bias", {2}, {1, 2}),
      make_tensor<float>("equal_bias", {2}, {1, 2}),
      make_tensor<double>("scalar", {}, {2.5}),
      make_tensor<std::int64_t>("empty", {0, 3}, {}),
      make_tensor("\xff odd \n name", DType::i4, {3}, mapped("\x21\x0f")),
      make_tensor("blocks", DType::q8_0, {32}, mapped(std::string("\x00\x3c", 2) + std::string(32, '\x02'))),
      make_string_tensor("strings", {2}, std::vector<std::string>{"a", ""}),
      make_tensor("zeros", {300}, std::vector<float>(300)),
  });

  Tensor flagged = make_tensor<std::complex<float>>("flagged", {1}, {{1, 2}});
  flagged.conjugate = flagged.negate = true;
  flagged.placement = std::make_shared<Placement>(Placement{{5}, {4}});
  flagged.original_name = "";
  flagged.residue = {"pytorch", "p"};
  checkpoint.add(flagged);

  Tensor quantized = make_tensor("quantized", DType::qint8, {2, 1}, mapped("\x01\xfe"));
  quantized.quantization = std::make_shared<Quantization>(Quantization{{0.5, 0.25}, {0, -3}, 0});
  checkpoint.add(quantized);

  const Tensor values = make_tensor<float>("", {2}, {7, 8});
  const Tensor indices = make_tensor<std::int64_t>("", {1, 2}, {3, 1});
  checkpoint.add({.name = "coo",
                  .shape = {4},
                  .sparse = std::make_shared<Sparse>(Sparse{SparseLayout::coo, values, indices, {}, false})});
  const Sparse rows{SparseLayout::csr, values, view_of(indices, "", {2}, {}, 0),
                    make_tensor<std::int32_t>("", {3}, {0, 1, 2}), true};
  checkpoint.add({.name = "csr", .shape = {2, 4}, .sparse = std::make_shared<Sparse>(rows)});

  checkpoint.graph = nested_graph();
  checkpoint.metadata = nested_metadata();
  checkpoint.residue = {"onnx", std::string("\0m", 2)};
  return checkpoint;
}

void check_same(const Checkpoint& found, const Checkpoint& expected) {
  REQUIRE(found.tensors().size() == expected.tensors().size());
  for (std::size_t index = 0; index < found.tensors().size(); ++index) {
    const Tensor& a = found.tensors()[index];
    const Tensor& b = expected.tensors()[index];
    INFO("tensor ", printable(b.name));
    CHECK(std::tie(a.name, a.dtype, a.shape, a.original_name, a.residue) ==
          std::tie(b.name, b.dtype, b.shape, b.original_name, b.residue));
    CHECK((bytes_of(a) == bytes_of(b)));
    CHECK(same_pointee(a.quantization, b.quantization));
    CHECK(same_pointee(a.placement, b.placement));
    REQUIRE((a.sparse == nullptr) == (b.sparse == nullptr));
    if (a.sparse)
      CHECK(std::tie(a.sparse->layout, a.sparse->coalesced) == std::tie(b.sparse->layout, b.sparse->coalesced));
  }
  CHECK(found.storage_ids() == expected.storage_ids());
  CHECK(found.metadata == expected.metadata);
  CHECK(found.residue == expected.residue);
  REQUIRE(found.graph.has_value() == expected.graph.has_value());
  if (found.graph) check_same_graph(*found.graph, *expected.graph);
}

}  // namespace tensorctl::testing
