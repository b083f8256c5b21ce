// Decides what becomes of each part of a model folder in a conversion.
#pragma once

#include <deque>
#include <map>

#include "catalog/folder/parts.h"
#include "ops/convert/weights_output.h"
#include "ops/folder/file_copier.h"

namespace tensorctl {

struct FolderPlan {
  /// The components, and then the main part if there is one.
  std::deque<WeightsOutput> weights;
  /// Set where the output is a folder.
  std::optional<Location> to;
  /// Of the files below.
  CopySources from;
  std::vector<std::string> companions;
  std::vector<std::string> training_state;
  /// What is written instead of these companions.
  std::map<std::string, Value> configs;
  /// Companions that come from elsewhere, such as an adapter's tokenizer.
  std::map<std::string, Location> new_companions;
};

/// Adds to the report what is left out, and what changes in the configs. Reads no weights.
/// Throws Error: invalid_argument, and what opening a component throws.
void plan_folder(Checkpoint checkpoint, const Location& output, const ConvertOptions& options, FolderPlan& plan,
                 ConvertReport& report);

}  // namespace tensorctl
