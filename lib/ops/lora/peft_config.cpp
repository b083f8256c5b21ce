// Refuses the variants that a sum does not merge, and finds each module's alpha.
#include "ops/lora/peft_config.h"

#include <cmath>

#include "core/fail.h"

namespace tensorctl::lora {
namespace {

SettingsView require_plain_sum(SettingsView settings) {
  if (settings.word({"peft_type"}, "lora") != "lora")
    fail(ErrorCode::unsupported, "its peft_type is {}, and only LORA can be merged",
         to_string(*settings.find("peft_type")));
  for (const std::string_view key : {"alora_invocation_tokens", "arrow_config", "use_qalora", "use_bdlora",
                                     "kasa_config", "layer_replication", "target_parameters"}) {
    if (settings.is_set(key))
      fail(ErrorCode::unsupported, "it has {}, so it is no plain sum of a weight and a product", key);
  }
  const Value* start = settings.find("init_lora_weights");
  if (start == nullptr || start->get_if<std::string>() == nullptr) return settings;
  const std::string method = settings.word({"init_lora_weights"});
  for (const std::string_view changing : {"pissa", "corda", "astra", "olora", "loftq", "lora_ga"}) {
    if (!method.starts_with(changing)) continue;
    fail(ErrorCode::unsupported,
         "its init_lora_weights is {}, which changed the base before training; have PEFT convert it to a plain LoRA",
         quote(method));
  }
  return settings;
}

}  // namespace

PeftConfig::ByModule::ByModule(SettingsView settings, std::string_view key, std::string_view pattern_key) {
  const auto number = [](SettingsView from, std::string_view name) {
    const std::optional<double> found = from.find_number(name);
    if (!found) fail(ErrorCode::corrupt, "its config has no number for {}", quote(name));
    return *found;
  };
  usual = number(settings, key);
  const SettingsView patterns = settings.under(pattern_key);
  for (const MapEntry& entry : patterns.entries()) {
    const std::string pattern = key_text(entry.key);
    exceptions.emplace_back(ConfigPattern(text(R"((?:.*\.)?(?:{}))", pattern), exceptions.size() + 1),
                            number(patterns, pattern));
  }
}

double PeftConfig::ByModule::of(const std::string& module) const {
  for (const auto& [pattern, value] : exceptions) {
    if (pattern.matches_whole(module)) return value;
  }
  return usual;
}

PeftConfig::PeftConfig(SettingsView settings)
    : rank_(require_plain_sum(settings), "r", "rank_pattern"),
      alpha_(settings, "lora_alpha", "alpha_pattern"),
      is_rank_stabilized_(settings.flag("use_rslora", false)) {}

double PeftConfig::scale_of(const std::string& module, std::uint64_t rank) const {
  const double stated = rank_.of(module);
  if (stated != static_cast<double>(rank))
    fail(ErrorCode::corrupt, "the factors of {} have the rank {}, but its config says {}", quote(module), rank, stated);
  return alpha_.of(module) / (is_rank_stabilized_ ? std::sqrt(stated) : stated);
}

}  // namespace tensorctl::lora
