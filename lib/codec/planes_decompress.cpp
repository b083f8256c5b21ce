// Decompresses byte planes and interleaves them again.
#include <zstd.h>

#include <memory>

#include "codec/exponent_pairs.h"
#include "codec/magnitudes.h"
#include "codec/planes.h"
#include "core/buffer.h"
#include "core/fail.h"
#include "os/per_thread.h"

namespace tensorctl {
namespace {

struct FreeDecoder {
  void operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }
};

void decompress_frame(Bytes frame, MutableBytes output) {
  auto& context = os::per_thread<std::unique_ptr<ZSTD_DCtx, FreeDecoder>>();
  if (!context) context.reset(ZSTD_createDCtx());
  if (!context) throw std::bad_alloc();
  const std::size_t size = ZSTD_decompressDCtx(context.get(), output.data(), output.size(), frame.data(), frame.size());
  if (ZSTD_isError(size) != 0) fail(ErrorCode::corrupt, "a compressed chunk is damaged: {}", ZSTD_getErrorName(size));
  if (size != output.size()) {
    fail(ErrorCode::corrupt, "a compressed plane holds {} bytes instead of {}", size, output.size());
  }
}

}  // namespace

void decompress_planes(Bytes stored, const PlaneEncoding& encoding, MutableBytes output) {
  const std::size_t width = encoding.layout.width;
  const std::size_t count = output.size() / width;
  if (width == 1 && stored.size() != count) return decompress_frame(stored, output);

  Scratch scratch;
  MutableBytes free = scratch.resize(output.size());
  std::array<const std::byte*, most_planes> planes{};
  for (std::size_t index = 0; index < width; ++index) {
    const std::size_t size = encoding.plane_size(index, count);
    const Bytes plane = stored.first(encoding.sizes[index]);
    stored = stored.subspan(plane.size());
    planes[index] = plane.data();
    if (plane.size() == size) continue;
    decompress_frame(plane, free.first(size));
    planes[index] = free.data();
    free = free.subspan(size);
  }
  if (encoding.recoding == Recoding::exponent_pairs)
    return join_with_pairs(planes.data(), {{planes[width - 1], count / 2}, stored}, encoding.layout, output);
  Scratch top_planes;
  if (encoding.recoding == Recoding::magnitudes) {
    const MutableBytes both = top_planes.resize(2 * count);
    restore_magnitudes({{planes[width - 2], encoding.plane_size(width - 2, count)}, {planes[width - 1], count}, stored},
                       both.first(count), both.last(count));
    planes[width - 2] = both.data();
    planes[width - 1] = both.data() + count;
  }
  kernels().planes.join(planes.data(), output.data(), count, encoding.layout);
}

}  // namespace tensorctl
