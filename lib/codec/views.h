// Storages that present other storages in another form, on demand.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

/// The stored elements of a dense tensor in row-major order, with no flag applied. Slices stream in bounded memory.
/// A permuted view, such as a transpose, holds its viewed range in memory from the first read to release_caches().
[[nodiscard]] StoragePtr gathered(const Tensor& tensor);

/// `count` floats converted as by convert_floats().
[[nodiscard]] StoragePtr converted(StoragePtr source, DType from, DType to, std::uint64_t count);

/// A sparse tensor made dense. Its parts are held in memory from the first read to release_caches().
[[nodiscard]] StoragePtr densified(const Tensor& tensor);

/// Elements conjugated, negated or both.
[[nodiscard]] StoragePtr sign_flipped(StoragePtr source, DType dtype, bool conjugate, bool negate);

}  // namespace tensorctl
