#include "containers/json_tree/json_tree.h"
#include "support/expected.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("tflite: the constants are those of the interpreter, and the graph has its options") {
  for (const std::string name : {"tflite/float.tflite", "tflite/offsets.tflite"}) {
    Checkpoint model = check_fixture(name, "tflite", VerifyStatus::unchecked);
    Graph graph = model.graph.value_or(Graph());
    Node& convolution = graph.nodes.at(0);
    CHECK(convolution.op == "CONV_2D");
    CHECK(convolution.inputs.at(0) == graph.inputs.at(0));
    CHECK(model.at(convolution.inputs.at(1)).shape == Shape{4, 3, 3, 2});
    CHECK(attribute_named(convolution, "stride_w").value == Value(2));
    CHECK(attribute_named(convolution, "dilation_w_factor").value == Value(1));
    CHECK(attribute_named(convolution, "padding").value == Value("VALID"));
    CHECK(attribute_named(convolution, "fused_activation_function").value == Value("RELU"));
    CHECK(graph.nodes.back().op == "SOFTMAX");
    CHECK(graph.nodes.back().outputs == graph.outputs);
    check_same(through_native(model), model);
  }
}

TEST_CASE("tflite: quantized tensors have the interpreter's scales") {
  const Checkpoint model = check_fixture("tflite/int8.tflite", "tflite", VerifyStatus::unchecked);
  const Value expected = parse_json_tree(read_file(fixture("tflite/int8.tflite.scales")), {});
  REQUIRE(expected.get_if<Map>()->entries.size() == 3);
  for (const MapEntry& entry : expected.get_if<Map>()->entries) {
    const Quantization& found = *model.at(key_text(entry.key)).quantization;
    CHECK(Value(List{std::vector<Value>(found.scales.begin(), found.scales.end())}) == entry.value);
    CHECK(found.axis.has_value() == (found.scales.size() > 1));
  }
  Graph graph = model.graph.value_or(Graph());
  CHECK(attribute_named(graph.nodes.at(0), "output_quantization").value.find(graph.nodes.at(0).outputs.at(0)) !=
        nullptr);
}

TEST_CASE("tflite: a cut is named, and other data after the model is unread") {
  for (const std::string name : {"tflite/float.tflite", "tflite/offsets.tflite"}) {
    const std::string file = read_file(fixture(name));
    // The converter pads the end of a file.
    for (std::size_t size = 8; size + 64 < file.size(); size += 37)
      check_error(ErrorCode::corrupt, "incomplete download", [&] { std::ignore = loaded(file.substr(0, size)); });
    CHECK(loaded(file + file).origin.unread.size() == 1);
  }
}

TEST_CASE("tflite: a buffer that does not fit its shape blocks only that tensor") {
  const std::string file = read_file(fixture("tflite/float.tflite"));
  const Checkpoint model =
      loaded(with_replaced(file, raw<std::int32_t>({4, 4, 3, 3, 2}), raw<std::int32_t>({4, 5, 3, 3, 2})));
  const Node convolution = model.graph.value_or(Graph()).nodes.at(0);
  check_blocked(model, convolution.inputs.at(1), ErrorCode::corrupt, "its buffer has 288 bytes");
  CHECK(bytes_of(model.at(convolution.inputs.at(2))).size() == 16);
}

}  // namespace
}  // namespace tensorctl::testing
