// xxHash, compiled for AVX2.
#include "codec/xxh3/this_variant.h"

namespace tensorctl::xxh3 {

constinit const Variant avx2 = this_variant;

}  // namespace tensorctl::xxh3
