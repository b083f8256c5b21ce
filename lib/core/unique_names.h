// Gives repeated names a number.
#pragma once

#include <string>
#include <unordered_map>

namespace tensorctl {

/// Numbers the repeats of a name as Checkpoint::add_with_unique_name() does, for readers that need the result first.
class UniqueNames {
 public:
  /// `name` if it is free, else the next free one of "name#2", "name#3" ...
  template <class IsTaken>
  [[nodiscard]] std::string next_free(const std::string& name, const IsTaken& is_taken) {
    std::string candidate = name;
    while (is_taken(candidate))
      candidate = name + "#" + std::to_string(++last_numbers_.try_emplace(name, 1).first->second);
    return candidate;
  }

 private:
  std::unordered_map<std::string, std::size_t> last_numbers_;
};

}  // namespace tensorctl
