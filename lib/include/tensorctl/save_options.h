// How a checkpoint is saved, and what a save reports.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tensorctl/dtype.h"
#include "tensorctl/rounding.h"
#include "tensorctl/rounding_mode.h"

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

}  // namespace tensorctl
