// Writes the demo's checkpoints: a small language model with a graph and tied weights, and a fine-tuned copy.
#include <tensorctl/tensorctl.h>

#include <random>

namespace {

using namespace tensorctl;

constexpr std::int64_t vocabulary = 2000;
constexpr std::int64_t width = 128;
constexpr int layers = 4;

/// `drift` is how far training has moved the weights from where they started.
Tensor weights(std::mt19937& random, const std::string& name, const Shape& shape, float drift) {
  std::normal_distribution<float> normal(0, 0.02F);
  std::vector<float> values(element_count(shape));
  for (float& value : values) {
    value = normal(random);
    value += drift * normal(random);
  }
  return cast(make_tensor(name, shape, std::move(values)), DType::bf16);
}

Checkpoint language_model(int step, float drift) {
  std::mt19937 random(1);
  Checkpoint model;
  Graph& graph = model.graph.emplace();
  graph.inputs = {"ids"};
  graph.outputs = {"logits"};

  model.add(weights(random, "embed.weight", {vocabulary, width}, 0));
  graph.nodes.push_back({"Gather", {"embed.weight", "ids"}, {"x0"}});
  for (int layer = 0; layer < layers; ++layer) {
    const std::string name = "layers." + std::to_string(layer);
    const float layer_drift = layer == layers - 1 ? drift : 0;
    model.add(weights(random, name + ".weight", {width, width}, layer_drift));
    model.add(weights(random, name + ".bias", {width}, 3 * layer_drift));
    graph.nodes.push_back({"Linear", {"x" + std::to_string(layer), name + ".weight", name + ".bias"}, {name}});
    graph.nodes.push_back({"Relu", {name}, {"x" + std::to_string(layer + 1)}});
  }
  model.add(model.at("embed.weight").tied_as("head.weight"));
  graph.nodes.push_back({"Linear", {"x" + std::to_string(layers), "head.weight"}, {"logits"}});
  model.metadata.set("step", step);
  return model;
}

}  // namespace

int main() {
  save(language_model(1000, 0), "base.tckpt");
  save(language_model(1200, 0.01F), "tuned.tckpt");
}
