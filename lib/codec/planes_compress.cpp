// Splits a chunk into byte planes, and compresses those that gain from it.
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "codec/exponent_pairs.h"
#include "codec/magnitudes.h"
#include "codec/planes.h"
#include "core/buffer.h"
#include "core/checked.h"
#include "os/per_thread.h"

namespace tensorctl {
namespace {

// Below this, a frame's header and tables eat the gain.
constexpr std::size_t smallest_plane = 64;
// A plane that shrinks less is left raw, which is much faster to read.
constexpr double worthwhile_ratio = 0.98;

// Higher levels take several times as long, and gain about a percent on the planes where matches count at all.
constexpr int thorough_level = 9;

// Below this, the larger Huffman table of pairs costs more than they save.
constexpr std::size_t fewest_paired = 32 << 10;

enum class Method { raw, literals, matches };

class Compressor {
 public:
  /// Literals only: a Huffman code and no search. Matches do not pay on weights, whose neighbours are unrelated.
  std::size_t compress(Method method, Bytes input, MutableBytes output, int level = 1) {
    ZSTD_CCtx* context = context_.get();
    ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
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

/// Puts planes one after the other, each in its smallest form. A plane may lie in the output, at or after its place.
class PlaneAppender {
 public:
  PlaneAppender(PlaneLayout layout, MutableBytes output, Effort effort)
      : encoding{.layout = layout}, output_(output), effort_(effort) {}

  void append_raw(Bytes stored) {
    if (stored.data() != output_.data() + used_) std::memmove(output_.data() + used_, stored.data(), stored.size());
    encoding.sizes.at(count_++) = static_cast<std::uint32_t>(stored.size());
    used_ += stored.size();
  }

  /// Returns false, and adds nothing, for a plane that is the whole input and does not shrink.
  bool append(Bytes plane) {
    plane = smaller_form(plane, method_for(plane));
    if (plane.size() == output_.size()) return false;
    append_raw(plane);
    return true;
  }

  void append_exponents(Bytes plane) {
    const Method method = method_for(plane);
    Scratch room;
    const std::optional<ExponentPairs> coded = method == Method::literals && plane.size() >= fewest_paired
                                                   ? pair_exponents(plane, room.resize(plane.size()))
                                                   : std::nullopt;
    append_raw(smaller_form(coded ? coded->pairs : plane, method));
    if (!coded) return;
    append_raw(coded->rare);
    encoding.recoding = Recoding::exponent_pairs;
  }

  PlaneEncoding encoding;

 private:
  static Compressor& compressor() { return os::per_thread<Compressor>(); }

  MutableBytes room_for(Bytes plane) { return scratch_.resize(ZSTD_compressBound(plane.size())); }
  Method method_for(Bytes plane) { return choose_method(compressor(), plane, room_for(plane)); }

  Bytes smaller_form(Bytes plane, Method method) {
    if (method == Method::raw) return plane;
    const MutableBytes frame = room_for(plane);
    const int level = method == Method::matches && effort_ == Effort::max ? thorough_level : 1;
    const std::size_t size = compressor().compress(method, plane, frame, level);
    return static_cast<double>(size) < worthwhile_ratio * static_cast<double>(plane.size()) ? frame.first(size) : plane;
  }

  MutableBytes output_;
  Effort effort_;
  Scratch scratch_;
  std::size_t count_ = 0;
  std::size_t used_ = 0;
};

/// Replaces the top two planes of `best`, which is in `output`, where coding magnitudes makes them smaller.
void try_magnitudes(Bytes mantissas, Bytes exponents, MutableBytes output, PlaneEncoding& best) {
  Scratch parts;
  const std::optional<Magnitudes> coded = code_magnitudes(mantissas, exponents, parts.resize(2 * mantissas.size()));
  if (!coded) return;
  Scratch trial;
  const MutableBytes stored = trial.resize(2 * mantissas.size());
  PlaneAppender appender({}, stored, Effort::max);
  appender.append(coded->rest);
  appender.append(coded->symbols);
  appender.append_raw(coded->rare);

  const std::size_t first = best.layout.width - 2;
  const std::uint64_t old_size =
      std::uint64_t{best.sizes.at(first)} + best.sizes.at(first + 1) + best.sizes.at(first + 2);
  if (appender.encoding.stored_size() >= old_size) return;
  std::memcpy(output.data() + (best.stored_size() - old_size), stored.data(), appender.encoding.stored_size());
  std::copy_n(appender.encoding.sizes.begin(), 3, &best.sizes.at(first));
  best.recoding = Recoding::magnitudes;
}

}  // namespace

PlaneLayout plane_layout_for(DType dtype) {
  const DTypeInfo& type = info(dtype);
  if (!type.is_addressable()) return {};
  const std::size_t width = type.kind == DTypeKind::complex ? type.block_bytes / 2U : type.block_bytes;
  return {width, dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::c64};
}

std::optional<PlaneEncoding> compress_planes(Bytes input, PlaneLayout layout, MutableBytes output, Effort effort) {
  if (input.size() % layout.width != 0) layout = {};
  const std::size_t count = input.size() / layout.width;
  if (count < smallest_plane) return std::nullopt;

  // Planes are split straight into the output, where those that stay raw often need no further move.
  const bool tries_magnitudes = effort == Effort::max && layout.isolates_exponent;
  Scratch kept;
  std::byte* const room = tries_magnitudes ? kept.resize(input.size()).data() : output.data();
  std::array<std::byte*, most_planes> planes{};
  for (std::size_t index = 0; index < layout.width; ++index) planes[index] = room + index * count;
  if (layout.width > 1) kernels().planes.split(input.data(), planes.data(), count, layout);

  PlaneAppender appender(layout, output.first(input.size()), effort);
  for (std::size_t index = 0; index < layout.width; ++index) {
    const Bytes plane = layout.width > 1 ? Bytes(planes[index], count) : input;
    if (layout.isolates_exponent && index == layout.width - 1) {
      appender.append_exponents(plane);
    } else if (!appender.append(plane)) {
      return std::nullopt;
    }
  }
  if (tries_magnitudes)
    try_magnitudes({planes[layout.width - 2], count}, {planes[layout.width - 1], count}, output, appender.encoding);
  if (appender.encoding.stored_size() == input.size()) return std::nullopt;
  return appender.encoding;
}

}  // namespace tensorctl
