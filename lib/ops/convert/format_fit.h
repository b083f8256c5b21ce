// Holds a checkpoint and the options against what the output format can do, before anything is written.
#pragma once

#include "formats/kit/output_format.h"
#include "tensorctl/convert.h"

namespace tensorctl {

/// Throws Error: invalid_argument, unsupported, limit.
void check_options(const Checkpoint& checkpoint, const OutputFormat& format, const ConvertOptions& options);

/// Throws Error (not_found) if a pattern of `keep_precision` matches no tensor.
void require_patterns_match(const Checkpoint& checkpoint, const ConvertOptions& options);

/// Drops a graph that the format cannot hold, or that would no longer run. Throws Error: lossy.
void settle_graph(Checkpoint& checkpoint, const OutputFormat& format, const ConvertOptions& options,
                  std::vector<Loss>& losses);

/// Adds what else the format would lose. Throws Error: unsupported.
void add_format_losses(const Checkpoint& checkpoint, const OutputFormat& format, std::vector<Loss>& losses);

/// Throws Error (lossy) under `strict`, for a loss that is not allowed.
void refuse_losses(const std::vector<Loss>& losses, const ConvertOptions& options);

}  // namespace tensorctl
