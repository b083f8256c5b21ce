#include "reader/support/model.h"

namespace tensorctl::testing {
namespace {

// The distributions of <random> differ between standard libraries, and the files are read on other platforms.
Tensor matrix(std::string name, std::int64_t rows, std::uint32_t state) {
  std::vector<float> values(static_cast<std::size_t>(rows * model_width));
  for (float& value : values) {
    state = state * 1664525U + 1013904223U;
    value = static_cast<float>(state >> 24U) / 256 - 0.5F;
  }
  return make_tensor(std::move(name), {rows, model_width}, std::move(values));
}

Checkpoint make_model() {
  const Tensor embedding = matrix("embedding", embedding_rows, 1);
  const std::vector<std::uint16_t> one_and_minus_two = {0x3f80, 0xc000};
  return checkpoint_of({embedding, embedding.tied_as("head"), matrix("other", 512, 2),
                        make_tensor<float>("bias", {4}, {1, 2, 3, 4}), make_tensor<std::int64_t>("ids", {2}, {5, 6}),
                        make_tensor("brain", DType::bf16, {2}, make_storage(one_and_minus_two))});
}

}  // namespace

const Checkpoint& model() {
  static const Checkpoint checkpoint = make_model();
  return checkpoint;
}

fs::path model_path(const std::string& name) { return fs::path(TENSORCTL_READER_FILES) / (name + ".tckpt"); }

}  // namespace tensorctl::testing
