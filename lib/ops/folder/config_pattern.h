// Regular expressions that come from a config, where they pick modules.
#pragma once

#include <memory>
#include <string>

namespace re2 {
class RE2;
}

namespace tensorctl {

/// Each module is held against each pattern, so a config may have only this many.
inline constexpr std::size_t most_config_patterns = 16384;

/// They are written for Python. RE2 takes the usual ones, in linear time and bounded memory.
class ConfigPattern {
 public:
  /// `number` counts the config's patterns from 1. Throws Error: unsupported, limit.
  ConfigPattern(const std::string& pattern, std::size_t number);

  [[nodiscard]] bool matches_whole(const std::string& name) const;

 private:
  std::shared_ptr<const re2::RE2> expression_;
};

}  // namespace tensorctl
