// Writing a checkpoint in any format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/loss.h"
#include "tensorctl/output_names.h"
#include "tensorctl/writer.h"

namespace tensorctl {

/// Sets a value in the metadata. `key` is a path to a value that exists, or else a new key in the deepest map on that
/// path. The value is text, unless it replaces a number or a bool, whose type it keeps.
struct Setting {
  std::string key{};
  std::string text{};
};

struct ConvertOptions {
  /// One of output_formats(). Empty means by the output's extension, and safetensors for a folder.
  std::string format{};
  /// Compression and store_as are for .tckpt only. rounding and keep_precision also apply to `cast`.
  SaveOptions save{.overwrite = false};
  /// Change floats of 16 bits or more to this dtype. Overflow is an error.
  std::optional<DType> cast{};
  /// Split the output into files of at most this size, with an index.
  std::optional<std::uint64_t> shard_bytes{};
  /// Make a loss an error, unless `allow` lists its kind.
  bool strict = false;
  /// Listing `graph` also permits dropping a graph that `cast` or missing tensors would break.
  std::vector<LossKind> allow{};
  std::vector<Setting> set{};
  /// Read the output back and compare every value, before it replaces anything. Not for a pipe.
  bool check = false;
  /// Do all the work and report on it, but write nothing.
  bool dry_run = false;
  /// Read every tensor first, and leave out those that are damaged, along with a graph that needs them. It is an error
  /// if none is left, or under `strict` if any is lost. See also LoadOptions::salvage.
  bool salvage = false;
  /// Metadata keys to remove. One that is not there is an error.
  std::vector<std::string> unset{};
  /// Changes to the config.json of a folder. The text is JSON, or else a string. Dots lead into nested configs, and a
  /// component's name leads to its config.
  std::vector<Setting> set_config{};
  /// A model folder whose companions the output gets. Names and shapes must match its weights, and tied copies that it
  /// does not store are left out.
  std::filesystem::path like{};
  /// Also copy the training state of a folder, such as optimizer.pt.
  bool keep_training_state = false;
  /// Replace companions that the output folder has in another version. It needs `save.overwrite`.
  bool replace_companions = false;
};

struct ConvertReport {
  std::string input_format{};
  std::string output_format{};
  std::uint64_t tensors = 0;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  std::vector<Loss> losses{};
  /// What `cast` and `store_as` did to the values.
  Rounding cast_rounding{};
  Rounding storage_rounding{};
  std::vector<KeptTensor> kept{};
  /// The other files of a model folder that were copied, relative to it.
  std::vector<std::string> copied{};
  std::vector<std::string> notes{};
  /// The base as the output names it. Empty for an output that stands alone.
  std::string base{};
  /// What salvaging left out.
  std::vector<LostTensor> lost{};
  /// The file by which the output is opened, such as the index of its shards.
  std::string entry{};
  /// Old weights and indexes that were removed and not replaced.
  std::vector<std::string> removed{};
  /// Printable lines on why the output may not be what the user expects. Unlike notes, they are always shown.
  std::vector<std::string> warnings{};
  /// Incremental files that needed a replaced or removed file, and were rewritten to stand alone with the same content.
  std::vector<std::string> made_standalone{};
  /// The components of a model folder that were written. The figures above include them.
  std::vector<std::string> components{};
  /// Printable lines on what changed in each config.json.
  std::vector<std::string> config_changes{};
};

/// The dtype to ask of dequantize() and merge_lora() before a conversion with these options, so that each value is
/// rounded only once. Nothing without a cast.
[[nodiscard]] std::optional<DType> dtype_to_compute(const ConvertOptions& options);

/// Writes the checkpoint in any format, in bounded memory. From a model folder to a folder, it also converts the
/// components and copies the companions. `output` is a file, a folder (one that exists, or a path
/// that ends in "/"), or "-" for standard output. It may be the file that the checkpoint was loaded from.
/// No other input is removed or replaced, and no base of one unless `output` names it.
/// After a failure the old output is whole, and nothing is left behind.
/// Throws Error: invalid_argument, exists, unsupported (a dtype that the target lacks), lossy, and what reading throws.
ConvertReport convert(Checkpoint checkpoint, const std::filesystem::path& output, const ConvertOptions& options = {});

}  // namespace tensorctl
