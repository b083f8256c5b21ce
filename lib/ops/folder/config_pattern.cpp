// Compiles them within a budget.
#include "ops/folder/config_pattern.h"

#include <re2/re2.h>

#include "core/fail.h"

namespace tensorctl {

ConfigPattern::ConfigPattern(const std::string& pattern, std::size_t number) {
  if (number > most_config_patterns)
    fail(ErrorCode::limit, "the config has more patterns than the limit of {}", most_config_patterns);
  RE2::Options options(RE2::Quiet);
  // A few patterns may be long lists of names. Thousands of them are single names.
  options.set_max_mem(number <= 32 ? 2 << 20 : 16 << 10);
  expression_ = std::make_shared<const RE2>(pattern, options);
  if (!expression_->ok()) {
    fail(ErrorCode::unsupported, "the config's pattern {} cannot be used: {}", quote(pattern),
         printable(expression_->error(), 80));
  }
}

bool ConfigPattern::matches_whole(const std::string& name) const { return RE2::FullMatch(name, *expression_); }

}  // namespace tensorctl
