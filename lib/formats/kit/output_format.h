// What a format must provide to be written.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/fail.h"
#include "io/opener.h"
#include "io/transaction.h"
#include "tensorctl/loss.h"
#include "tensorctl/save_options.h"

namespace tensorctl {

struct Output {
  /// The writer creates its files here, the entry file last. The caller commits.
  Transaction& transaction;
  Key path;
  const SaveOptions& options;
  std::optional<std::uint64_t> shard_bytes;
  /// True where the output is meant to be loaded as a model folder.
  bool is_model_folder;
  /// For the base among the options.
  const Opener& opener;

  [[nodiscard]] Location place() const { return transaction.at(path); }
};

/// For writers of several files. Throws Error (invalid_argument) with `reason` if the output is a pipe or a device.
inline void require_named_output(const Output& output, std::string_view reason) {
  if (is_stream(output.place())) fail(ErrorCode::invalid_argument, "{}, so the output cannot be a pipe", reason);
}

struct OutputFormat {
  std::string_view name;
  /// In lower case, with the dot. The first is the one used inside a model folder.
  std::span<const std::string_view> extensions;
  /// All that a Checkpoint can have, within the default limits. Only such a format takes a base or `store_as`.
  bool holds_everything = false;
  bool holds_graph = false;
  bool can_compress = false;
  bool can_shard = false;
  /// The format of a model folder, unless the user asks for another.
  bool is_default_for_folders = false;
  /// Says what would be lost besides the graph. Throws Error (unsupported) for what cannot be written at all.
  std::vector<Loss> (*check)(const Checkpoint& checkpoint);
  SaveReport (*write)(const Checkpoint& checkpoint, const Output& output);
  /// True for a view or a sparse tensor that is written as it is stored, and not value by value. May be null.
  bool (*keeps_layout)(const Tensor& tensor) = nullptr;
  /// Why the program that reads this format needs the tensor in the dtype that it has, so that a cast must leave it.
  /// Empty if it does not. `metadata` is the checkpoint's. May be null.
  std::string_view (*why_not_cast)(const Tensor& tensor, const Value& metadata) = nullptr;
};

}  // namespace tensorctl
