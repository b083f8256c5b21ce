// The options of an operator, as the attributes of its node.
#pragma once

#include "formats/tflite/flat_table.h"
#include "tensorctl/graph.h"

namespace tensorctl::tflite {

/// Returns false if some of them are of a kind that is newer than this reader. Throws Error: corrupt, limit.
[[nodiscard]] bool add_options(PagedFile& file, const FlatTable& operation, Node& node);

}  // namespace tensorctl::tflite
