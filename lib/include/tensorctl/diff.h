#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/selection.h"

namespace tensorctl {

/// Values match where |a - b| <= atol + rtol * |b|. NaN matches only NaN, an infinity only itself, and an integer
/// matches another integer only if they are equal.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
};

enum class DiffStatus : std::uint8_t { changed, added, removed, renamed, transposed, dtype, shape };

[[nodiscard]] std::string_view to_string(DiffStatus status);
[[nodiscard]] std::optional<DiffStatus> find_diff_status(std::string_view name);

enum class Match : std::uint8_t {
  name,
  /// A tensor matches any on the other side that has its values or their transpose, and several may match one.
  /// Those that find none are compared by name.
  content,
};

struct DiffOptions {
  /// Without one, dtypes and bits must be equal. With one, values are compared across dtypes.
  std::optional<Tolerance> tolerance{};
  /// Statuses that are reported but do not make the checkpoints unequal.
  std::vector<DiffStatus> allow{};
  /// Let changes in metadata and sharing make the checkpoints unequal.
  bool metadata = false;
  /// A pattern must match on at least one side.
  Selection selection{};
  unsigned threads = 0;
  Match match = Match::name;
};

struct TensorType {
  DType dtype = DType::f32;
  Shape shape{};
};

/// How far two tensors of one shape are apart.
struct Distance {
  /// Infinite where an infinity met something else, and NaN where a NaN did.
  double max_abs = 0;
  Shape max_abs_at{};
  /// The rest cover the places where both values are finite. Relative errors are to b, where b is not zero.
  double max_rel = 0;
  Shape max_rel_at{};
  double relative_l2 = 0;
  /// NaN where a tensor is all zeros.
  double cosine = 1;
};

struct TensorDiff {
  /// As in A, or as in B for an added tensor.
  std::string name{};
  DiffStatus status = DiffStatus::changed;
  /// The name in B of a renamed tensor.
  std::optional<std::string> new_name{};
  std::optional<TensorType> a{};
  std::optional<TensorType> b{};
  /// Empty where the elements could not be compared one to one.
  std::optional<std::uint64_t> mismatched{};
  /// Empty where the elements are not numbers that we can decode.
  std::optional<Distance> distance{};
  /// A printable remark on what differs besides the elements. Usually empty.
  std::string remark{};
};

struct TensorMatch {
  std::string a{};
  std::string b{};
  bool is_transposed = false;
};

struct DiffReport {
  bool equal = true;
  /// Tensors that match, within the tolerance if there is one.
  std::uint64_t matching = 0;
  /// The largest error in those.
  double matching_max_abs = 0;
  /// Over all the tensors that were compared by name, element by element. The L2 error leaves out integers.
  std::uint64_t compared_elements = 0;
  std::uint64_t mismatched_elements = 0;
  double relative_l2 = 0;
  /// The tensors of A that `matching` counts, each with its match or matches.
  std::vector<TensorMatch> matches{};
  /// Where most names differ only by a prefix: what lines them up, when applied to both sides.
  std::optional<Rename> suggested_rename{};
  /// Tensors that differ, in the order of A and then of B.
  std::vector<TensorDiff> tensors{};
  /// Printable lines. Graphs count only where both sides have one, and the order of their nodes does not matter.
  std::vector<std::string> graph_changes{};
  std::vector<std::string> sharing_changes{};
  std::vector<std::string> metadata_changes{};
};

/// Compares in bounded memory. Throws Error: invalid_argument, not_found, and what reading throws.
[[nodiscard]] DiffReport diff(Checkpoint a, Checkpoint b, const DiffOptions& options = {});

/// The tensors whose elements were compared: first those with new NaNs or infinities, then by falling relative L2.
[[nodiscard]] std::vector<const TensorDiff*> rank_by_distance(const DiffReport& report);

}  // namespace tensorctl
