// xxHash, compiled for AVX-512.
#include "codec/xxh3/this_variant.h"

namespace tensorctl::xxh3 {

constinit const Variant avx512 = this_variant;

}  // namespace tensorctl::xxh3
