// Folds the repeated layers of a model into one row each.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl::cli {

/// Compares runs of digits as numbers, so that "h.2" comes before "h.10".
[[nodiscard]] bool natural_less(std::string_view left, std::string_view right);

struct Foldable {
  std::string_view name;
  /// Only rows that agree in this are folded.
  std::string kind;
};

struct Fold {
  /// Such as "h.{0..11}.attn.bias".
  std::string name;
  /// Positions in the input.
  std::vector<std::size_t> members;
};

/// In natural order. Where folding only whole numbers leaves a long list, those inside words fold too ("conv2d_7").
/// With `folds` false, every row stays by itself.
[[nodiscard]] std::vector<Fold> fold_names(std::span<const Foldable> rows, bool folds);

}  // namespace tensorctl::cli
