// Keeps a model's config.json true to the weights that are written beside it.
#pragma once

#include <span>

#include "tensorctl/convert.h"
#include "tensorctl/inspect.h"

namespace tensorctl {

/// The edits that make every dtype in the config, nested ones too, say `dtype`. None for one that configs cannot name.
[[nodiscard]] std::vector<ConfigEdit> dtype_edits(const Value& config, DType dtype);

/// `warnings` gets a line where a new key looks like a mistyped one. Throws Error: invalid_argument.
[[nodiscard]] ConfigEdit edit_for_setting(const Value& config, const Setting& setting,
                                          std::vector<std::string>& warnings);

/// Returns a printable line for each edit that changed something.
std::vector<std::string> apply_edits(Value& config, std::span<const ConfigEdit> edits);

/// Applies the edits to the origin's config, and keeps them for the config.json that convert() writes.
void edit_config(Origin& origin, std::span<const ConfigEdit> edits);

/// True if they are the same apart from their dtypes.
[[nodiscard]] bool differ_only_in_dtype(Value left, Value right);

/// Adds a warning if whole layers were left out of the checkpoint, and the config still counts them.
void warn_of_missing_layers(const Checkpoint& checkpoint, const Value& config, std::vector<std::string>& warnings);

/// What `inspect` shows of a config, and of an adapter's. Either may be null.
[[nodiscard]] ConfigFacts facts_of(const Value* config, const Value* adapter_config);

}  // namespace tensorctl
