// How a checkpoint is opened.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "tensorctl/limits.h"

namespace tensorctl {

class BaseSupplier;
class Mappings;

struct LoadOptions {
  /// Check each checksum when the bytes that it covers are read.
  bool verify = true;
  /// Map files instead of reading them, so that raw tensors need no copy. Mapping is slow on network file systems,
  /// and the process is killed (SIGBUS) if a mapped file shrinks.
  bool map = false;
  Limits limits{};
  /// The separate weight file of a BigDL model, where it is not found beside the model.
  std::filesystem::path weights_file{};
  /// Where the base of an incremental checkpoint is now, or a folder that holds it. It stands for the first base of the
  /// chain that is missing, or for the nearest if none is.
  std::filesystem::path moved_base{};
  /// Open what is left of a safetensors file that is cut off or has gaps, overlaps or trailing bytes, and of a set with
  /// missing or broken shards. Origin::lost names the tensors that are left out.
  bool salvage = false;
  /// Give tensors the names and values that the first release gave them, also where those were wrong. Incremental
  /// files of that release refer to their bases so, and the library sets this itself when it meets one.
  bool as_first_release = false;
  /// If set, it learns of the files that `map` maps, so that materialize() can hand out their pages.
  std::shared_ptr<Mappings> mappings{};
  /// In a folder, open the weights with this label, such as "fp16" for model.fp16.safetensors.
  std::string variant{};
  /// Stands in for the bases of incremental files, for the library's own use.
  BaseSupplier* base_supplier = nullptr;
};

}  // namespace tensorctl
