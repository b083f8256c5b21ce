// What a format cannot keep of a checkpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

enum class LossKind : std::uint8_t {
  graph,
  sharing,
  metadata,
  /// Data in the input that was not read: see Origin::unread.
  unread,
  /// Files of a model folder that the output lacks, or has in another version.
  files,
};

[[nodiscard]] std::string_view to_string(LossKind kind);
[[nodiscard]] std::optional<LossKind> find_loss_kind(std::string_view name);

/// Something that the output does not keep. The values of a tensor that was read are never among these.
struct Loss {
  LossKind kind = LossKind::metadata;
  /// One printable line.
  std::string detail{};
};

}  // namespace tensorctl
