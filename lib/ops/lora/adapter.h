// What an adapter does to a model, whichever way it was saved.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl::lora {

/// The low-rank update of one module. `down` is [rank, inputs...], and `up` [outputs, rank...].
struct Factors {
  /// As the adapter names it.
  std::string module{};
  /// The model's name for the weight.
  std::string target{};
  const Tensor* down = nullptr;
  const Tensor* up = nullptr;
  /// For DoRA.
  const Tensor* magnitudes = nullptr;
  /// Is scaled, and added to the module's bias.
  const Tensor* bias = nullptr;
  double scale = 1;
  /// The weight is [inputs, outputs].
  bool is_embedding = false;
};

/// A tensor that takes the place of the model's, or is new to it.
struct WholeTensor {
  std::string target{};
  const Tensor* values = nullptr;
};

/// New values for some rows of an embedding.
struct TokenRows {
  std::string target{};
  const Tensor* values = nullptr;
  std::vector<std::uint64_t> rows{};
};

/// It points into the adapter's checkpoint.
struct Changes {
  std::vector<Factors> factors{};
  std::vector<WholeTensor> whole{};
  std::vector<TokenRows> tokens{};
  /// Linear weights may be [inputs, outputs], and those that are square are.
  bool has_transposed_layers = false;
  /// The two ends of a tied embedding were trained as one.
  bool keeps_ends_tied = false;
  /// The last steps of the modules that were trained whole.
  std::vector<std::string> saved_modules{};
  std::vector<std::string> warnings{};
};

/// What the names of a PEFT adapter start with.
inline constexpr std::string_view peft_prefix = "base_model.model.";

/// Both throw Error: unsupported (no plain sum), invalid_argument (it names what the model lacks), corrupt.
[[nodiscard]] Changes read_peft_adapter(const Checkpoint& adapter, const Value& config, const Checkpoint& model);
[[nodiscard]] Changes read_single_file(const Checkpoint& adapter, const Checkpoint& model);

/// Checks that both factors are there, and returns the rank that they share. Throws Error: corrupt.
std::uint64_t rank_of(const Factors& factors);

}  // namespace tensorctl::lora
