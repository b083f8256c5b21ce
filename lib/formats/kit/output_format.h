// What a format must provide to be written. formats/output_table.cpp lists them.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "io/local/write/local_transaction.h"
#include "tensorctl/convert.h"

namespace tensorctl {

struct Output {
  /// The writer creates its files here, the entry file last. The caller commits.
  Transaction& transaction;
  std::filesystem::path path;
  const SaveOptions& options;
  std::optional<std::uint64_t> shard_bytes;
  /// True where the output is meant to be loaded as a model folder.
  bool is_model_folder;
};

/// For writers of several files. Throws Error (invalid_argument) with `reason` if the output is a pipe or a device.
void require_named_output(const Output& output, std::string_view reason);

struct OutputFormat {
  std::string_view name;
  /// In lower case, with the dot. The first is the one used inside a model folder.
  std::span<const std::string_view> extensions;
  bool holds_graph = false;
  bool can_compress = false;
  bool can_shard = false;
  /// Says what would be lost besides the graph. Throws Error (unsupported) for what cannot be written at all.
  std::vector<Loss> (*check)(const Checkpoint& checkpoint);
  SaveReport (*write)(const Checkpoint& checkpoint, const Output& output);
  /// True for a view or a sparse tensor that is written as it is stored, and not value by value. May be null.
  bool (*keeps_layout)(const Tensor& tensor) = nullptr;
  /// Why the program that reads this format needs the tensor in the dtype that it has, so that a cast must leave it.
  /// Empty if it does not. `metadata` is the checkpoint's. May be null.
  std::string_view (*why_not_cast)(const Tensor& tensor, const Value& metadata) = nullptr;
};

[[nodiscard]] std::span<const OutputFormat* const> all_output_formats();

}  // namespace tensorctl
