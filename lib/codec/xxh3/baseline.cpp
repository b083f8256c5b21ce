// xxHash, compiled for any CPU of the architecture.
#include "codec/xxh3/this_variant.h"

namespace tensorctl::xxh3 {

constinit const Variant baseline = this_variant;

}  // namespace tensorctl::xxh3
