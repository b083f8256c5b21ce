#include "codec/checksum.h"

#include <new>

#include "core/format.h"

#ifdef TENSORCTL_HAVE_XXH_DISPATCH
// Redirects the XXH3 calls to versions that pick AVX2 or AVX-512 at run time.
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

namespace tensorctl {
namespace {

std::string to_hex(XXH128_hash_t hash) { return text("{:016x}{:016x}", hash.high64, hash.low64); }

}  // namespace

std::uint64_t checksum(Bytes bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string content_hash(Bytes bytes) { return to_hex(XXH3_128bits(bytes.data(), bytes.size())); }

ContentHasher::ContentHasher() : state_(XXH3_createState()) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void ContentHasher::add(Bytes bytes) {
  if (!bytes.empty()) XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string ContentHasher::take() {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  XXH3_128bits_reset(state_.get());
  return to_hex(hash);
}

void ContentHasher::Free::operator()(XXH3_state_s* state) const { XXH3_freeState(state); }

}  // namespace tensorctl
