#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "codec/planes.h"
#include "core/buffer.h"
#include "core/checked.h"

namespace tensorctl {
namespace {

// Below this, a frame's header and tables eat the gain.
constexpr std::size_t smallest_plane = 64;
// A plane that shrinks less is left raw, which is much faster to read.
constexpr double worthwhile_ratio = 0.98;

enum class Method { raw, literals, matches };

class Compressor {
 public:
  /// Literals only: a Huffman code and no search. Matches do not pay on weights, whose neighbours are unrelated.
  std::size_t compress(Method method, Bytes input, MutableBytes output) {
    ZSTD_CCtx* context = context_.get();
    ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    std::size_t result = 0;
    if (method == Method::matches) {
      result = ZSTD_compress2(context, output.data(), output.size(), input.data(), input.size());
    } else {
      // The smallest search table, since it is cleared for each frame and never used.
      ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
      const ZSTD_Sequence none{};
      result = ZSTD_compressSequences(context, output.data(), output.size(), &none, 0, input.data(), input.size());
    }
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (ZSTD_isError(result) != 0) fail(ErrorCode::io, "zstd cannot compress: {}", ZSTD_getErrorName(result));
    return result;
  }

 private:
  static ZSTD_CCtx* create() {
    ZSTD_CCtx* context = ZSTD_createCCtx();
    if (context == nullptr) throw std::bad_alloc();
    return context;
  }

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{create(), ZSTD_freeCCtx};
};

/// About what a Huffman code would need, which is at least one bit for each byte.
double literal_bytes(Bytes sample) {
  std::array<std::uint32_t, 256> counts{};
  for (const std::byte value : sample) ++counts[static_cast<std::size_t>(value)];
  const auto total = static_cast<float>(sample.size());
  double bits = 0;
  for (const std::uint32_t count : counts) {
    if (count != 0) bits += count * static_cast<double>(std::max(1.0F, std::log2(total / static_cast<float>(count))));
  }
  return bits / 8;
}

/// Tries a few stretches from all over the plane. `spare` takes the trial's output.
Method choose_method(Compressor& compressor, Bytes plane, MutableBytes spare) {
  if (plane.size() < smallest_plane) return Method::raw;
  constexpr std::size_t stretches = 4;
  constexpr std::size_t stretch_bytes = 1024;
  std::array<std::byte, stretches * stretch_bytes> gathered;
  Bytes sample = plane;
  if (plane.size() > gathered.size()) {
    for (std::size_t index = 0; index < stretches; ++index) {
      const std::size_t start = (plane.size() - stretch_bytes) * (2 * index + 1) / (2 * stretches);
      std::memcpy(gathered.data() + index * stretch_bytes, plane.data() + start, stretch_bytes);
    }
    sample = gathered;
  }
  const double with_literals = literal_bytes(sample);
  const auto with_matches = static_cast<double>(compressor.compress(Method::matches, sample, spare));
  if (with_matches < 0.9 * with_literals) return Method::matches;
  return with_literals < worthwhile_ratio * static_cast<double>(sample.size()) ? Method::literals : Method::raw;
}

}  // namespace

PlaneLayout plane_layout_for(DType dtype) {
  const DTypeInfo& type = info(dtype);
  if (!type.is_addressable()) return {};
  const std::size_t width = type.kind == DTypeKind::complex ? type.block_bytes / 2U : type.block_bytes;
  return {width, dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::c64};
}

std::optional<PlaneEncoding> compress_planes(Bytes input, PlaneLayout layout, MutableBytes output) {
  if (input.size() % layout.width != 0) layout = {};
  const std::size_t count = input.size() / layout.width;
  if (count < smallest_plane) return std::nullopt;

  // Planes are split straight into the output, where those that stay raw often need no further move.
  std::array<std::byte*, most_planes> planes{};
  for (std::size_t index = 0; index < layout.width; ++index) planes[index] = output.data() + index * count;
  if (layout.width > 1) kernels().planes.split(input.data(), planes.data(), count, layout);

  thread_local Compressor compressor;
  Scratch scratch;
  const MutableBytes frame = scratch.resize(ZSTD_compressBound(count));
  PlaneEncoding encoding{.layout = layout};
  std::size_t used = 0;
  for (std::size_t index = 0; index < layout.width; ++index) {
    Bytes stored = layout.width > 1 ? Bytes(planes[index], count) : input;
    if (const Method method = choose_method(compressor, stored, frame); method != Method::raw) {
      const std::size_t size = compressor.compress(method, stored, frame);
      if (static_cast<double>(size) < worthwhile_ratio * static_cast<double>(count)) stored = frame.first(size);
    }
    if (stored.size() == input.size()) return std::nullopt;
    if (stored.data() != output.data() + used) std::memmove(output.data() + used, stored.data(), stored.size());
    encoding.sizes[index] = static_cast<std::uint32_t>(stored.size());
    used += stored.size();
  }
  if (used == input.size()) return std::nullopt;
  return encoding;
}

}  // namespace tensorctl
