// The settings of PEFT's LoraConfig that decide a merge.
#pragma once

#include <vector>

#include "ops/folder/config_pattern.h"
#include "ops/folder/settings.h"

namespace tensorctl::lora {

class PeftConfig {
 public:
  /// Throws Error: unsupported for an adapter that is no plain sum, corrupt, limit.
  explicit PeftConfig(SettingsView settings);

  /// What the product of the module's factors is multiplied by. Throws Error (corrupt) if the config has another rank.
  [[nodiscard]] double scale_of(const std::string& module, std::uint64_t rank) const;

 private:
  /// A number with exceptions for some modules, of which the first that matches counts.
  struct ByModule {
    double usual = 0;
    std::vector<std::pair<ConfigPattern, double>> exceptions{};

    ByModule(SettingsView settings, std::string_view key, std::string_view pattern_key);
    [[nodiscard]] double of(const std::string& module) const;
  };

  ByModule rank_;
  ByModule alpha_;
  bool is_rank_stabilized_;
};

}  // namespace tensorctl::lora
