// The variant for the flags of the including file. Everything here has internal linkage: an inline function that the
// linker shared between files could carry AVX instructions to a CPU without them.
#pragma once

#define XXH_INLINE_ALL
// The default of 320 bytes leaves it waiting for memory on a mapped file.
#define XXH_PREFETCH_DIST 1536
#include <xxhash.h>

#include "codec/xxh3/variants.h"

namespace tensorctl::xxh3 {

static constexpr Variant this_variant{
    .hash64 = [](const void* data, std::size_t size, std::uint64_t seed) -> std::uint64_t {
      return XXH3_64bits_withSeed(data, size, seed);
    },
    .hash128 = [](const void* data, std::size_t size) -> Hash128 {
      const XXH128_hash_t hash = XXH3_128bits(data, size);
      return {hash.low64, hash.high64};
    },
    .create_state = []() -> void* { return XXH3_createState(); },
    .free_state = [](void* state) { XXH3_freeState(static_cast<XXH3_state_t*>(state)); },
    .reset = [](void* state) { XXH3_128bits_reset(static_cast<XXH3_state_t*>(state)); },
    .update = [](void* state, const void* data,
                 std::size_t size) { XXH3_128bits_update(static_cast<XXH3_state_t*>(state), data, size); },
    .digest = [](const void* state) -> Hash128 {
      const XXH128_hash_t hash = XXH3_128bits_digest(static_cast<const XXH3_state_t*>(state));
      return {hash.low64, hash.high64};
    },
};

}  // namespace tensorctl::xxh3
