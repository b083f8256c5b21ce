#pragma once

#include "formats/kit/format.h"

namespace tensorctl::tensorflow {

/// Checkpoint bundles. A data file may hold any bytes and is known by its name, so this must be probed early.
extern const InputFormat bundle_format;
/// SavedModels and frozen graphs.
extern const InputFormat graph_format;

}  // namespace tensorctl::tensorflow
