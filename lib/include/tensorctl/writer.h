#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/rounding_mode.h"
#include "tensorctl/sink.h"

namespace tensorctl {

enum class Compression : std::uint8_t { none, fast, max };

struct SaveOptions {
  /// Lossless. Without it, tensors can be used straight from a mapping.
  Compression compression = Compression::none;
  /// f16 or bf16: store wider floats in 16 bits. They are read back in their own dtype.
  std::optional<DType> store_as{};
  RoundingMode rounding = RoundingMode::nearest_even;
  /// Globs for the tensors that must not be rounded.
  std::vector<std::string> keep_precision{};
  /// An earlier checkpoint, in any format. Only what differs from it is stored, compressed, and it is needed for
  /// reading. Where that would not pay or not work, the file stands alone, and the report says why.
  std::filesystem::path base{};
  /// Replace a file that exists. Incremental files nearby that need it are first made to stand alone.
  bool overwrite = true;
  /// Return only once the file would survive a power cut.
  bool sync = true;
  /// 0 means all cores. The bytes written do not depend on it.
  unsigned threads = 0;
};

/// The error that storing or casting floats in fewer bits caused.
struct Rounding {
  std::uint64_t tensors = 0;
  double max_abs = 0;
  /// The tensor in which max_abs occurs.
  std::string max_abs_tensor{};
  /// The L2 norm of the error over that of the values.
  double relative_l2 = 0;
  /// Nonzero values that became zero.
  std::uint64_t flushed_to_zero = 0;
};

/// A float tensor that was left as it was, though 16 bits were asked for.
struct KeptTensor {
  std::string name{};
  std::string reason{};
};

struct SaveReport {
  std::uint64_t tensors = 0;
  std::uint64_t file_bytes = 0;
  Rounding rounding{};
  std::vector<KeptTensor> kept{};
  /// The base as the file names it. Empty for a file that stands alone.
  std::string base{};
  /// Why it stands alone, though a base was given.
  std::string why_standalone{};
  /// Incremental files that needed the replaced file as a base, and were rewritten to stand alone with the same
  /// content.
  std::vector<std::string> made_standalone{};
  /// Printable lines on such files that were already damaged, and so were left as they are.
  std::vector<std::string> warnings{};
};

/// Writes a .tckpt file in one pass. Until commit() the target is untouched, and a writer that is destroyed or that
/// throws from flush() or commit() leaves nothing behind and cannot be used further. Not thread-safe.
class Writer {
 public:
  /// Throws Error: invalid_argument, exists, not_found, io.
  explicit Writer(const std::filesystem::path& path, const SaveOptions& options = {});
  /// `sink` must outlive the writer. A base is named relative to `final_path`, or else to the working directory.
  explicit Writer(Sink& sink, const SaveOptions& options = {}, const std::filesystem::path& final_path = {});
  Writer(Writer&& other) noexcept;
  Writer& operator=(Writer&& other) noexcept;
  ~Writer();

  /// Retains the tensor's storage, which must stay unchanged until the next flush.
  /// Throws Error: invalid_argument (the name is taken), and what validate() throws.
  void add(Tensor tensor);
  /// Writes and releases what was added, so that a model need not fit in memory. Sharing and equal bytes are found
  /// among the tensors of one flush.
  void flush();

  void set_graph(const Graph& graph);
  void set_metadata(const Value& metadata);
  void set_residue(const Residue& residue);

  /// Flushes, writes the index, and puts the file in place atomically.
  SaveReport commit();

 private:
  friend SaveReport save(const Checkpoint& checkpoint, const std::filesystem::path& path, const SaveOptions& options);
  friend SaveReport save(const Checkpoint& checkpoint, Sink& sink, const SaveOptions& options,
                         const std::filesystem::path& final_path);

  class State;
  std::unique_ptr<State> state_;
};

/// Writes a whole checkpoint as .tckpt. The target keeps its old content unless this succeeds.
SaveReport save(const Checkpoint& checkpoint, const std::filesystem::path& path, const SaveOptions& options = {});
SaveReport save(const Checkpoint& checkpoint, Sink& sink, const SaveOptions& options = {},
                const std::filesystem::path& final_path = {});

}  // namespace tensorctl
