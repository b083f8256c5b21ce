// Storages that present other storages in another form, on demand.
#pragma once

#include <vector>

#include "tensorctl/rounding_mode.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

/// The stored elements of a dense tensor in row-major order, with no flag applied. Slices stream in bounded memory.
/// A permuted view, such as a transpose, holds a band of its storage from the first read to release_caches(). Column
/// views of one storage that exist at the same time share such a band. See storage/bands.h.
[[nodiscard]] StoragePtr gathered(const Tensor& tensor);

/// `count` floats converted as by convert_floats().
[[nodiscard]] StoragePtr converted(StoragePtr source, DType from, DType to, std::uint64_t count,
                                   RoundingMode mode = RoundingMode::nearest_even);

/// A sparse tensor made dense. Its parts are held in memory from the first read to release_caches().
[[nodiscard]] StoragePtr densified(const Tensor& tensor);

/// Big-endian elements made little-endian. The two parts of a complex number are swapped separately.
[[nodiscard]] StoragePtr byte_swapped(StoragePtr source, DType dtype);

/// A box of a larger tensor: its values, as content_of() gives them, and where it lies.
struct Box {
  StoragePtr content;
  Shape start;
  Shape shape;
};

/// A tensor of an addressable dtype, put together from boxes as it is read.
/// Throws Error (corrupt) if the boxes overlap, stick out or leave a gap.
[[nodiscard]] StoragePtr assembled(DType dtype, const Shape& shape, std::vector<Box> boxes);

/// Elements conjugated, negated or both.
[[nodiscard]] StoragePtr sign_flipped(StoragePtr source, DType dtype, bool conjugate, bool negate);

}  // namespace tensorctl
