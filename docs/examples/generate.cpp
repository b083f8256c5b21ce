// Greedy generation with a GPT-2 model, such as distilbert/distilgpt2: generate FILE COUNT TOKEN...
// The weights come from the embedded reader, and every activation lives in a TensorResources.
#include <tensorctl/reader.h>
#include <tensorctl/tensor_resources.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using tensorctl::TensorData;
using tensorctl::TensorResources;
using Floats = std::span<float>;
using ConstFloats = std::span<const float>;

// The same in every size of GPT-2.
constexpr std::size_t head_width = 64;
constexpr float norm_epsilon = 1e-5F;

std::size_t row_count(const TensorData& matrix) { return static_cast<std::size_t>(matrix.shape().front()); }

ConstFloats row(const TensorData& matrix, std::size_t index) {
  const auto width = static_cast<std::size_t>(matrix.shape().back());
  return matrix.values<float>().subspan(index * width, width);
}

/// Gets tensors as f32, however they are stored, and checks their shapes.
class Weights {
 public:
  explicit Weights(const std::string& path)
      : reader_(tensorctl::Reader::open(path, {.threads = 0})),
        prefix_(reader_.checkpoint().find("wte.weight") == nullptr ? "transformer." : "") {}

  static constexpr std::int64_t any_size = -1;

  [[nodiscard]] bool has(const std::string& name) const { return reader_.checkpoint().find(prefix_ + name) != nullptr; }

  [[nodiscard]] TensorData get(const std::string& name, const tensorctl::Shape& shape) const {
    TensorData tensor = reader_.get(prefix_ + name, {.as = tensorctl::ReadAs::f32});
    const auto fits = [](std::int64_t wanted, std::int64_t found) { return wanted == any_size || wanted == found; };
    if (!std::equal(shape.begin(), shape.end(), tensor.shape().begin(), tensor.shape().end(), fits)) {
      throw std::runtime_error(name + " does not have the shape that GPT-2 needs");
    }
    return tensor;
  }

 private:
  tensorctl::Reader reader_;
  std::string prefix_;
};

/// A linear layer with the weight shape [inputs, outputs], or a layer norm.
struct Affine {
  Affine(const Weights& weights, const std::string& name, const tensorctl::Shape& shape)
      : weight(weights.get(name + ".weight", shape)), bias(weights.get(name + ".bias", {shape.back()})) {}

  TensorData weight;
  TensorData bias;
};

struct Block {
  Block(const Weights& weights, const std::string& name, std::int64_t width)
      : attention_norm(weights, name + ".ln_1", {width}),
        query_key_value(weights, name + ".attn.c_attn", {width, 3 * width}),
        attention_output(weights, name + ".attn.c_proj", {width, width}),
        mlp_norm(weights, name + ".ln_2", {width}),
        mlp_up(weights, name + ".mlp.c_fc", {width, 4 * width}),
        mlp_down(weights, name + ".mlp.c_proj", {4 * width, width}) {}

  Affine attention_norm;
  Affine query_key_value;
  Affine attention_output;
  Affine mlp_norm;
  Affine mlp_up;
  Affine mlp_down;
};

struct Model {
  explicit Model(const Weights& weights)
      : tokens(weights.get("wte.weight", {Weights::any_size, Weights::any_size})),
        positions(weights.get("wpe.weight", {Weights::any_size, tokens.shape()[1]})),
        final_norm(weights, "ln_f", {tokens.shape()[1]}) {
    if (width() % head_width != 0) throw std::runtime_error("the model's width is not a multiple of 64");
    while (weights.has(next_block_name() + ".ln_1.weight")) {
      blocks.emplace_back(weights, next_block_name(), tokens.shape()[1]);
    }
  }

  [[nodiscard]] std::size_t width() const { return static_cast<std::size_t>(tokens.shape()[1]); }
  [[nodiscard]] std::string next_block_name() const { return "h." + std::to_string(blocks.size()); }

  TensorData tokens;
  TensorData positions;
  Affine final_norm;
  std::vector<Block> blocks;
};

float dot(ConstFloats left, ConstFloats right) {
  // Separate sums let the compiler use vectors. Every width here is a multiple of their number.
  std::array<float, 16> sums{};
  for (std::size_t start = 0; start < left.size(); start += sums.size()) {
    for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += left[start + lane] * right[start + lane];
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

void add_scaled(Floats sum, ConstFloats addend, float scale = 1) {
  for (std::size_t index = 0; index < sum.size(); ++index) sum[index] += scale * addend[index];
}

Floats linear(const Affine& layer, ConstFloats input, TensorResources& step) {
  const Floats output = step.make_buffer<float>(row_count(layer.bias));
  add_scaled(output, layer.bias.values<float>());
  for (std::size_t index = 0; index < input.size(); ++index) add_scaled(output, row(layer.weight, index), input[index]);
  return output;
}

Floats normalize(const Affine& layer, ConstFloats input, TensorResources& step) {
  const auto count = static_cast<float>(input.size());
  const float mean = std::accumulate(input.begin(), input.end(), 0.0F) / count;
  const Floats output = step.make_buffer<float>(input.size());
  std::transform(input.begin(), input.end(), output.begin(), [&](float value) { return value - mean; });
  const float scale = 1 / std::sqrt(dot(output, output) / count + norm_epsilon);
  const ConstFloats weight = layer.weight.values<float>();
  for (std::size_t index = 0; index < output.size(); ++index) output[index] *= scale * weight[index];
  add_scaled(output, layer.bias.values<float>());
  return output;
}

Floats gelu(Floats values) {
  for (float& x : values) x = 0.5F * x * (1 + std::tanh(0.7978845608F * (x + 0.044715F * x * x * x)));
  return values;
}

void softmax(Floats scores) {
  const float largest = *std::max_element(scores.begin(), scores.end());
  for (float& score : scores) score = std::exp(score - largest);
  const float sum = std::accumulate(scores.begin(), scores.end(), 0.0F);
  for (float& score : scores) score /= sum;
}

/// `history` holds the key and then the value of each position, up to and including this one.
Floats attend(ConstFloats query, ConstFloats history, TensorResources& step) {
  const std::size_t width = query.size();
  const Floats output = step.make_buffer<float>(width);
  const Floats scores = step.make_buffer<float>(history.size() / (2 * width));
  for (std::size_t head = 0; head < width; head += head_width) {
    for (std::size_t past = 0; past < scores.size(); ++past) {
      const ConstFloats key = history.subspan(2 * past * width + head, head_width);
      scores[past] = dot(query.subspan(head, head_width), key) / std::sqrt(float{head_width});
    }
    softmax(scores);
    for (std::size_t past = 0; past < scores.size(); ++past) {
      const ConstFloats value = history.subspan((2 * past + 1) * width + head, head_width);
      add_scaled(output.subspan(head, head_width), value, scores[past]);
    }
  }
  return output;
}

/// Runs one token through the blocks. `cache` has the shape [blocks, positions, 2, width].
Floats run_blocks(const Model& model, std::size_t token, std::size_t position,
                  const tensorctl::MutableTensorView& cache, TensorResources& step) {
  const std::size_t width = model.width();
  const Floats state = step.make_buffer<float>(width);
  add_scaled(state, row(model.tokens, token));
  add_scaled(state, row(model.positions, position));
  Floats rest_of_cache = cache.values<float>();
  for (const Block& block : model.blocks) {
    const Floats history = rest_of_cache.first((position + 1) * 2 * width);
    rest_of_cache = rest_of_cache.subspan(static_cast<std::size_t>(cache.shape[1]) * 2 * width);
    const Floats projected = linear(block.query_key_value, normalize(block.attention_norm, state, step), step);
    std::copy_n(&projected[width], 2 * width, history.last(2 * width).begin());
    add_scaled(state, linear(block.attention_output, attend(projected.first(width), history, step), step));
    const Floats hidden = gelu(linear(block.mlp_up, normalize(block.mlp_norm, state, step), step));
    add_scaled(state, linear(block.mlp_down, hidden, step));
  }
  return state;
}

std::size_t likeliest_token(const Model& model, ConstFloats state, TensorResources& step) {
  const Floats normalized = normalize(model.final_norm, state, step);
  // The output layer is tied to the token embedding.
  const Floats logits = step.make_buffer<float>(row_count(model.tokens));
  for (std::size_t token = 0; token < logits.size(); ++token) logits[token] = dot(normalized, row(model.tokens, token));
  return static_cast<std::size_t>(std::max_element(logits.begin(), logits.end()) - logits.begin());
}

void generate(const Model& model, std::vector<std::size_t> tokens, std::size_t count) {
  if (count > row_count(model.positions) || tokens.size() + count > row_count(model.positions)) {
    throw std::runtime_error("the text would be longer than the model allows");
  }
  if (*std::max_element(tokens.begin(), tokens.end()) >= row_count(model.tokens)) {
    throw std::runtime_error("a token is outside the vocabulary");
  }
  const std::size_t length = tokens.size() + count;
  TensorResources request;
  TensorResources step;
  const auto size = [](std::size_t number) { return static_cast<std::int64_t>(number); };
  const tensorctl::MutableTensorView cache =
      request.make_tensor(tensorctl::DType::f32, {size(model.blocks.size()), size(length), 2, size(model.width())});
  for (std::size_t position = 0; tokens.size() < length; ++position) {
    const Floats state = run_blocks(model, tokens[position], position, cache, step);
    if (position + 1 == tokens.size()) {
      tokens.push_back(likeliest_token(model, state, step));
      std::cout << tokens.back() << (tokens.size() < length ? ' ' : '\n') << std::flush;
    }
    // The next token reuses this memory.
    step.clear_tensors();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: generate FILE COUNT TOKEN...");
  std::vector<std::size_t> prompt;
  for (int index = 3; index < argc; ++index) prompt.push_back(std::stoul(argv[index]));
  generate(Model(Weights(argv[1])), prompt, std::stoul(argv[2]));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
