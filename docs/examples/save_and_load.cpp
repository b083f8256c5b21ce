#include <tensorctl/tensorctl.h>

#include <iostream>

int main() {
  tensorctl::Checkpoint model;
  const auto embedding = tensorctl::make_tensor<float>("embedding", {2, 3}, {1, 2, 3, 4, 5, 6});
  model.add(embedding);
  model.add(embedding.tied_as("head"));  // The same memory, stored once.
  model.graph.emplace().nodes = {{"Gather", {"embedding", "ids"}, {"x"}}, {"Linear", {"x", "head"}, {"logits"}}};
  tensorctl::save(model, "model.tckpt");

  const tensorctl::Checkpoint loaded = tensorctl::load("model.tckpt");
  std::cout << tensorctl::read_values<float>(loaded.at("head"))[5] << '\n';            // 6
  std::cout << (loaded.at("head").storage == loaded.at("embedding").storage) << '\n';  // 1: still tied
}
