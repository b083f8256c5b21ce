// xxHash is compiled from its header once for each instruction set. Only its shared library could choose one by itself.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorctl::xxh3 {

struct Hash128 {
  std::uint64_t low;
  std::uint64_t high;
};

/// The states of all variants have one layout.
struct Variant {
  std::uint64_t (*hash64)(const void* data, std::size_t size, std::uint64_t seed);
  Hash128 (*hash128)(const void* data, std::size_t size);
  void* (*create_state)();
  void (*free_state)(void* state);
  void (*reset)(void* state);
  void (*update)(void* state, const void* data, std::size_t size);
  Hash128 (*digest)(const void* state);
};

/// Outside x86-64 the three are the same code.
extern const Variant baseline;
extern const Variant avx2;
extern const Variant avx512;

}  // namespace tensorctl::xxh3
