// Comparing two checkpoints.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/roles.h"
#include "tensorctl/selection.h"
#include "tensorctl/tolerance.h"

namespace tensorctl {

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
  /// Let changes in metadata and sharing make the checkpoints unequal. They always do where neither has a tensor.
  bool metadata = false;
  /// A pattern must match on at least one side.
  Selection selection{};
  unsigned threads = 0;
  Match match = Match::name;
  /// Let the checkpoints be equal by what was read, even where that is not everything.
  bool allow_unread = false;
  /// Let floats differ, in value or dtype, if the relative L2 of each role is at most this. A NaN or an infinity on
  /// only one side never passes.
  std::optional<double> max_relative_l2{};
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
  /// They are NaN where there is no such place.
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
  NonFiniteChanges non_finite{};
  Role role = Role::weights;
  /// Its status is among DiffOptions::allow.
  bool is_allowed = false;
};

struct TensorMatch {
  std::string a{};
  std::string b{};
  bool is_transposed = false;
};

/// Over the tensors of one role that were compared by name, element by element.
struct DiffTotals {
  std::uint64_t compared_elements = 0;
  std::uint64_t mismatched_elements = 0;
  /// The places where both values are finite and B's is not an integer. The L2 error covers these.
  std::uint64_t measured_elements = 0;
  /// NaN where there is no such place, unless there is nothing but equal integers and bytes.
  double relative_l2 = 0;
};

enum class DiffVerdict : std::uint8_t {
  equal,
  different,
  /// Nothing that was read differs, but some data was not read.
  incomplete,
};

[[nodiscard]] std::string_view to_string(DiffVerdict verdict);

struct DiffReport {
  bool equal = true;
  /// Tensors that match, within the tolerance if there is one.
  std::uint64_t matching = 0;
  /// The largest error in those.
  double matching_max_abs = 0;
  /// Over all the tensors that were compared by name, element by element.
  std::uint64_t compared_elements = 0;
  std::uint64_t mismatched_elements = 0;
  /// That of the first of `roles`: of the weights, if any were compared.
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
  /// Tells the two ways in which `equal` can be false.
  DiffVerdict verdict = DiffVerdict::equal;
  /// That of A, then that of B.
  std::vector<Unread> unread{};
  /// Over all the tensors that were compared by name.
  NonFiniteChanges non_finite{};
  /// The roles of which elements were compared.
  std::map<Role, DiffTotals> roles{};
  /// True if the changes in metadata and sharing had a say in the verdict.
  bool metadata_counts = false;
  /// Printable lines on what was read, but not compared.
  std::vector<std::string> notes{};
  /// For two model folders: printable lines on the companions that differ, key by key for JSON. They count as metadata.
  std::vector<std::string> file_changes{};
  /// The training state and the alternatives of a folder.
  std::vector<std::string> not_compared{};
  /// True where tensors differ and a side has quantized weights, whose codes say little until they are dequantized.
  bool suggests_dequantizing = false;
};

/// Compares in bounded memory. The components of a model folder take part as "COMPONENT.TENSOR". Throws Error:
/// invalid_argument, not_found, and what reading throws.
[[nodiscard]] DiffReport diff(Checkpoint a, Checkpoint b, const DiffOptions& options = {});

/// The tensors whose elements were compared: first those with new NaNs or infinities, then role by role with falling
/// relative L2. Those that are allowed come after all the others.
[[nodiscard]] std::vector<const TensorDiff*> rank_by_distance(const DiffReport& report);

}  // namespace tensorctl
