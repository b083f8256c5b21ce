// The names of the kinds of loss.
#include "tensorctl/loss.h"

#include <algorithm>
#include <array>

namespace tensorctl {
namespace {

constexpr auto loss_names = std::to_array<std::string_view>({"graph", "sharing", "metadata", "unread", "files"});

}  // namespace

std::string_view to_string(LossKind kind) { return loss_names.at(static_cast<std::size_t>(kind)); }

std::optional<LossKind> find_loss_kind(std::string_view name) {
  const auto* found = std::find(loss_names.begin(), loss_names.end(), name);
  if (found == loss_names.end()) return std::nullopt;
  return static_cast<LossKind>(found - loss_names.begin());
}

}  // namespace tensorctl
