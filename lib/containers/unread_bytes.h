// Names the bytes of a file that its reader has no use for.
#pragma once

#include <optional>
#include <string_view>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// The bytes of `file` from `offset` on, which follow `what`. Nothing if there are none, or only zeros that pad it.
[[nodiscard]] std::optional<Unread> find_trailing_data(const Storage& file, std::uint64_t offset,
                                                       const std::string& label, std::string_view what);

/// Unread things of one kind, which are reported on one line however many they are.
class UnreadGroup {
 public:
  /// `byte_size` is 0 where that is not known.
  void add(std::string name, std::uint64_t byte_size);
  /// Adds a line such as `2 records ("a", "b"; 16 B) <why>`, unless the group is empty.
  void report(const std::string& label, std::string_view noun, std::string_view why, std::vector<Unread>& into) const;

 private:
  std::vector<std::string> names_;
  std::uint64_t byte_size_ = 0;
};

}  // namespace tensorctl
