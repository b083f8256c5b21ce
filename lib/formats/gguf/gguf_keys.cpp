// The table of defined keys.
#include "formats/gguf/gguf_keys.h"

#include <array>
#include <map>
#include <string>

#include "formats/gguf/gguf_types.h"

namespace tensorctl::gguf {
namespace {

struct KeysOfType {
  std::string_view type;
  /// Each has a space after it. One that starts with a dot follows the name of the architecture.
  std::string_view keys;
};

// As the writer of the gguf package 0.19 types them.
constexpr auto defined_keys = std::to_array<KeysOfType>({
    {"u32",
     ".altup.active_idx .altup.num_inputs .attention.decay_lora_rank .attention.gate_lora_rank "
     ".attention.group_norm_groups .attention.head_count .attention.head_count_kv .attention.iclr_lora_rank "
     ".attention.indexer.head_count .attention.indexer.key_length .attention.indexer.top_k .attention.key_length "
     ".attention.key_length_mla .attention.key_length_swa .attention.kv_lora_rank .attention.q_lora_rank "
     ".attention.relative_buckets_count .attention.shared_kv_layers .attention.sliding_window "
     ".attention.sliding_window_pattern .attention.temperature_length .attention.value_length "
     ".attention.value_length_mla .attention.value_length_swa .attention.value_residual_mix_lora_rank .block_count "
     ".context_length .convnext.block_count .convnext.embedding_length .decoder_block_count .decoder_start_token_id "
     ".dense_2_feat_in .dense_2_feat_out .dense_3_feat_in .dense_3_feat_out .embedding_length .embedding_length_out "
     ".embedding_length_per_layer_input .expert_chunk_feed_forward_length .expert_count .expert_feed_forward_length "
     ".expert_gating_func .expert_group_count .expert_group_used_count .expert_shared_count "
     ".expert_shared_feed_forward_length .expert_used_count .experts_per_group .features_length .feed_forward_length "
     ".full_attention_interval .interleave_moe_layer_step .kda.head_dim .leading_dense_block_count "
     ".moe_every_n_layers .moe_latent_size .n_deepstack_layers .nextn_predict_layers .pooling_type "
     ".posnet.block_count .posnet.embedding_length .rescale_every_n_layers .rope.dimension_count "
     ".rope.dimension_count_swa .rope.scaling.original_context_length .shortconv.l_cache .ssm.conv_kernel "
     ".ssm.group_count .ssm.inner_size .ssm.state_size .ssm.time_step_rank .time_decay_extra_dim .time_mix_extra_dim "
     ".token_shift_count .vocab_size .wkv.head_size clip.audio.attention.head_count clip.audio.block_count "
     "clip.audio.chunk_size clip.audio.conv_kernel_size clip.audio.embedding_length clip.audio.feed_forward_length "
     "clip.audio.max_pos_emb clip.audio.num_mel_bins clip.audio.projection_dim clip.audio.projector.downsample_rate "
     "clip.audio.projector.head_count clip.audio.projector.stack_factor clip.audio.projector.window_size "
     "clip.vision.attention.head_count clip.vision.block_count clip.vision.embedding_length "
     "clip.vision.feed_forward_length clip.vision.image_max_pixels clip.vision.image_min_pixels "
     "clip.vision.image_size clip.vision.n_wa_pattern clip.vision.patch_size clip.vision.preproc_image_size "
     "clip.vision.preproc_max_tiles clip.vision.preproc_min_tiles clip.vision.projection_dim "
     "clip.vision.projector.scale_factor clip.vision.sam.block_count clip.vision.sam.embedding_length "
     "clip.vision.sam.head_count clip.vision.spatial_merge_size clip.vision.window_size general.base_model.count "
     "general.dataset.count general.file_type general.quantization_version tokenizer.ggml.token_type_count "},
    {"i32", "general.sampling.mirostat general.sampling.penalty_last_n general.sampling.top_k "},
    {"f32",
     ".attention.clamp_kqv .attention.group_norm_epsilon .attention.layer_norm_epsilon "
     ".attention.layer_norm_rms_epsilon .attention.max_alibi_bias .attention.output_scale .attention.scale "
     ".attention.temperature_scale .attn_logit_softcapping .embedding_scale .expert_group_scale "
     ".expert_weights_scale .final_logit_softcapping .logit_scale .residual_scale .rope.freq_base "
     ".rope.freq_base_swa .rope.scale_linear .rope.scaling.alpha .rope.scaling.attn_factor .rope.scaling.factor "
     ".rope.scaling.yarn_attn_factor .rope.scaling.yarn_beta_fast .rope.scaling.yarn_beta_slow "
     ".rope.scaling.yarn_ext_factor .rope.scaling.yarn_log_multiplier .router_logit_softcapping adapter.lora.alpha "
     "clip.audio.attention.layer_norm_epsilon clip.vision.attention.layer_norm_epsilon general.sampling.min_p "
     "general.sampling.mirostat_eta general.sampling.mirostat_tau general.sampling.penalty_repeat "
     "general.sampling.temp general.sampling.top_p general.sampling.xtc_probability general.sampling.xtc_threshold "},
    {"bool",
     ".attention.causal .expert_weights_norm .rope.scaling.finetuned .ssm.dt_b_c_rms .swin_norm "
     ".use_parallel_residual clip.has_audio_encoder clip.has_vision_encoder clip.use_gelu clip.use_silu "
     "diffusion.shift_logits tokenizer.ggml.add_bos_token tokenizer.ggml.add_eos_token tokenizer.ggml.add_sep_token "
     "tokenizer.ggml.add_space_prefix tokenizer.ggml.remove_extra_whitespaces "},
    {"string[]",
     ".classifier.output_labels general.languages general.tags tokenizer.chat_templates tokenizer.ggml.merges "
     "tokenizer.ggml.tokens "},
    {"f32[]",
     ".activation_sparsity_scale .swiglu_clamp_exp .swiglu_clamp_shexp clip.vision.image_mean clip.vision.image_std "
     "tokenizer.ggml.scores xielu.alpha_n xielu.alpha_p xielu.beta xielu.eps "},
    {"i32[]", ".rope.dimension_sections clip.vision.wa_layer_indexes tokenizer.ggml.token_type "},
    {"bool[]", "clip.vision.is_deepstack_layers "},
});

std::string_view find_listed_type(std::string_view key) {
  static const auto types = [] {
    std::map<std::string_view, std::string_view> by_key;
    for (auto [type, keys] : defined_keys) {
      for (std::size_t end = 0; !keys.empty(); keys.remove_prefix(end + 1)) {
        end = keys.find(' ');
        by_key.emplace(keys.substr(0, end), type);
      }
    }
    return by_key;
  }();
  const auto found = types.find(key);
  return found == types.end() ? "" : found->second;
}

}  // namespace

std::string_view defined_type(std::string_view key, std::string_view architecture) {
  if (key.starts_with("tokenizer.ggml.") && key.ends_with("_token_id")) return "u32";
  if (key.starts_with('.')) return {};
  const std::string_view type = find_listed_type(key);
  const bool is_hyperparameter = key.starts_with(architecture) && key.substr(architecture.size()).starts_with('.');
  return type.empty() && is_hyperparameter ? find_listed_type(key.substr(architecture.size())) : type;
}

std::string architecture_of(const Value& metadata) {
  const Value* name = metadata.find(architecture_key);
  return name != nullptr ? key_text(*name) : "";
}

}  // namespace tensorctl::gguf
