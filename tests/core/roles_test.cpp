// What names tell of a tensor: its role in a training, and its part in a quantized weight.
#include "core/quantization_state.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

/// Each name starts with the initial of its role and a space. One that ends in "!" is a scalar.
void check_roles(const std::vector<std::string>& marked_names) {
  std::vector<Tensor> tensors;
  for (const std::string& marked : marked_names) {
    const bool is_scalar = marked.ends_with('!');
    tensors.push_back(
        {.name = marked.substr(2, marked.size() - (is_scalar ? 3 : 2)), .shape = is_scalar ? Shape{} : Shape{4}});
  }
  const std::vector<Role> roles = roles_of(tensors);
  for (std::size_t index = 0; index < roles.size(); ++index)
    CHECK_MESSAGE(to_string(roles[index]).front() == marked_names[index].front(), marked_names[index]);
}

TEST_CASE("roles: the layouts of training frameworks") {
  check_roles({"w state_dict.l.weight", "w state_dict.logit_scale!", "o optimizer_states.0.state.0.exp_avg",
               "o optimizer_states.0.state.1.exp_avg!", "b optimizer_states.0.state.0.step!",
               "b callbacks.ModelCheckpoint{'mode': 'min'}.kth_value!"});
  check_roles({"o state.0.exp_avg", "o state.0.anything", "b state.0.step!"});
  check_roles({"w app.model.up.weight", "o app.optim.state.up.weight.exp_avg", "b app.optim.state.up.weight.step!"});
  check_roles(
      {"w G.fc.weight", "w ema.fc.weight", "o optimizerG.m", "o d_optim.m", "b best_loss!", "b AMPScaler.scale"});
  check_roles(
      {"w conv1/weights", "o conv1/weights/Adam", "o conv1/weights/Adam_1", "b beta1_power!", "b global_step!"});
  check_roles({"w model/kernel/.ATTRIBUTES/VARIABLE_VALUE",
               "o model/kernel/.OPTIMIZER_SLOT/opt/m/.ATTRIBUTES/VARIABLE_VALUE",
               "o model/optimizer/_variables/2/.ATTRIBUTES/VARIABLE_VALUE",
               "b optimizer/beta_1/.ATTRIBUTES/VARIABLE_VALUE!", "b save_counter/.ATTRIBUTES/VARIABLE_VALUE!"});
}

TEST_CASE("roles: a model whose modules have such names is all weights") {
  check_roles({"w model.layers.0.weight", "w logit_scale!", "w scaler.mean", "w opt_model.embed", "w step!",
               "w classifier.filter_optimizer.log_step_length!", "w state.0.weight", "w Adam.embedding",
               "w noise_scheduler.betas", "w optimized.kernel", "w net.optimizer.0.weight"});
}

TEST_CASE("quantization state: each scheme's is found, and ordinary weights beside it are not") {
  const auto matrix = [](const char* name, DType dtype = DType::f32) {
    return Tensor{.name = name, .dtype = dtype, .shape = {4, 4}};
  };
  const std::vector<Tensor> codes = {matrix("gptq.qweight", DType::i32),     matrix("mlx.weight", DType::u32),
                                     matrix("int8.weight", DType::i8),       matrix("nf4.weight", DType::bf16),
                                     matrix("fp8.weight", DType::f8_e4m3),   matrix("aqlm.codes", DType::i16),
                                     matrix("experts.up_blocks", DType::u8), matrix("w_quantized", DType::i8)};
  std::vector<Tensor> state = {matrix("gptq.qzeros", DType::i32), matrix("experts.up_scales", DType::u8)};
  for (const char* name : {"gptq.scales", "mlx.scales", "mlx.biases", "int8.SCB", "nf4.weight.quant_map",
                           "nf4.weight.nested_absmax", "fp8.weight_scale_inv", "aqlm.codebooks", "w_scale",
                           "in_another_shard.weight_scale", "observer.scale", "observer.zero_point"}) {
    state.push_back(matrix(name));
  }
  state.push_back({.name = "attention.k_scale"});
  std::vector<Tensor> plain = {matrix("attn.bias", DType::u8), matrix("attn.relative_position_index", DType::i64)};
  for (const char* name : {"gptq.bias", "mlx.bias", "nf4.bias", "experts.up_bias", "key_norm.scale", "logit_scale",
                           "attn.masked_bias", "attn.scale", "qk_norm.k_scale", "conv.biases"}) {
    plain.push_back(matrix(name));
  }

  QuantizationFinder finder;
  for (const std::vector<Tensor>& group : {codes, state, plain}) {
    for (const Tensor& tensor : group) finder.notice(tensor);
  }
  for (const Tensor& tensor : codes) CHECK_MESSAGE(finder.is_codes(tensor), tensor.name);
  for (const Tensor& tensor : state) CHECK_MESSAGE((finder.is_state(tensor) && !finder.is_codes(tensor)), tensor.name);
  for (const Tensor& tensor : plain) CHECK_MESSAGE(finder.reason_to_keep(tensor).empty(), tensor.name);
}

}  // namespace
}  // namespace tensorctl::testing
