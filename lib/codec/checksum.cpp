// Calls the build of xxHash that suits this CPU.
#include "codec/checksum.h"

#include <new>

#include "codec/xxh3/variants.h"
#include "core/format.h"

namespace tensorctl {
namespace {

const xxh3::Variant& fastest_xxh3() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return xxh3::avx512;
  if (__builtin_cpu_supports("avx2")) return xxh3::avx2;
#endif
  return xxh3::baseline;
}

std::string to_hex(xxh3::Hash128 hash) { return text("{:016x}{:016x}", hash.high, hash.low); }

}  // namespace

std::uint64_t checksum(Bytes bytes, std::uint64_t seed) {
  return fastest_xxh3().hash64(bytes.data(), bytes.size(), seed);
}

std::string content_hash(Bytes bytes) { return to_hex(fastest_xxh3().hash128(bytes.data(), bytes.size())); }

ContentHasher::ContentHasher() : state_(static_cast<XXH3_state_s*>(fastest_xxh3().create_state())) {
  if (!state_) throw std::bad_alloc();
  fastest_xxh3().reset(state_.get());
}

void ContentHasher::add(Bytes bytes) {
  if (!bytes.empty()) fastest_xxh3().update(state_.get(), bytes.data(), bytes.size());
}

std::string ContentHasher::take() {
  const xxh3::Hash128 hash = fastest_xxh3().digest(state_.get());
  fastest_xxh3().reset(state_.get());
  return to_hex(hash);
}

void ContentHasher::Free::operator()(XXH3_state_s* state) const { fastest_xxh3().free_state(state); }

}  // namespace tensorctl
