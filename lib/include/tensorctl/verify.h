// Checking that a checkpoint is intact.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/error.h"
#include "tensorctl/inspect.h"
#include "tensorctl/load.h"
#include "tensorctl/roles.h"
#include "tensorctl/selection.h"

namespace tensorctl {

enum class VerifyStatus : std::uint8_t {
  ok,
  /// The structure is sound, but the format has no checksums, so a changed value would go unnoticed.
  unchecked,
  damaged,
  /// The file, or a shard or side file of it, is not there.
  missing,
  /// It could not be checked: an unknown format or version, a limit, or a read that the system refused.
  unreadable,
  /// Nothing wrong was found, but some data was not read or not checked: see VerifyReport::unread.
  incomplete,
};

[[nodiscard]] std::string_view to_string(VerifyStatus status);

struct TensorHash {
  std::string name{};
  std::string dtype{};
  Shape shape{};
  std::string xxh128{};
};

/// What a checkpoint should hold.
struct Hashes {
  std::vector<TensorHash> tensors{};
  /// May be empty.
  std::string fingerprint{};
  /// Those of a model folder. They count where a folder is verified.
  std::vector<PartSummary> parts{};
  /// The file that these were read from, which may lie in that folder without being listed.
  std::filesystem::path source{};
  /// True where `source` is instead a repository or a file on the hub, whose own digests count.
  bool is_published = false;
};

/// Reads what `tensorctl inspect --json --hash` printed, or takes an hf:// URL for its digests.
/// Throws Error: invalid_argument, not_found, limit, io.
[[nodiscard]] Hashes read_hashes(const std::filesystem::path& path, const Limits& limits = {});

struct VerifyOptions {
  /// With patterns, only the selected tensors are read. A pattern must match in at least one file.
  Selection selection{};
  LoadOptions load{};
  unsigned threads = 0;
  /// A NaN is damage, and so is an infinity, except in bookkeeping, where it stands for "no best score yet".
  bool finite = false;
  /// Any tensor that differs, is missing or is not listed is damage. Names are those after the selection.
  std::optional<Hashes> against{};
  /// Give the status of what was read, even where that is not everything.
  bool allow_unread = false;
  /// Verify the weights that dequantize() gives. A missing or misshapen scale is then damage.
  bool dequantize = false;
};

struct NonFiniteTensor {
  std::string name{};
  Role role = Role::weights;
  std::uint64_t nans = 0;
  std::uint64_t infinities = 0;

  /// If so, it is also among the problems.
  [[nodiscard]] bool is_damage() const { return nans != 0 || role != Role::bookkeeping; }
};

struct PartStatus {
  std::string name{};
  PartRole role = PartRole::companion;
  /// A companion is `unchecked` unless there are hashes, since at most its JSON can be parsed.
  VerifyStatus status = VerifyStatus::ok;
};

struct VerifyReport {
  std::string path{};
  VerifyStatus status = VerifyStatus::ok;
  /// Empty where the file did not open.
  std::string format{};
  std::uint64_t tensors = 0;
  std::uint64_t file_bytes = 0;
  /// One for each damaged tensor, or else for the file.
  std::vector<Error> problems{};
  /// Printable lines on what could not be checked.
  std::vector<std::string> notes{};
  /// What the reader did not read, and under `finite` the tensors whose dtype cannot be decoded.
  std::vector<Unread> unread{};
  /// Under `finite`, the tensors that were read and have a NaN or an infinity.
  std::vector<NonFiniteTensor> non_finite{};
  /// The tensors that the selection left out, which `tensors` does not count.
  std::uint64_t left_out = 0;
  /// True where what is missing is the path itself, and not a shard or a side file.
  bool is_absent = false;
  /// For a model folder. The fields above cover all of them.
  std::vector<PartStatus> parts{};
};

/// Checks the structure and every checksum of each checkpoint, and of all below a folder. What is wrong with one goes
/// into its report. Throws Error only for a fault in the selection, as select() does, or where it leaves no tensor.
[[nodiscard]] std::vector<VerifyReport> verify(std::span<const std::filesystem::path> paths,
                                               const VerifyOptions& options = {});
[[nodiscard]] VerifyReport verify(const std::filesystem::path& path, const VerifyOptions& options = {});

}  // namespace tensorctl
