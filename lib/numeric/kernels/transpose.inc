// Transposes blocks in registers. Part of kernels.cpp, compiled once for each instruction set.

#if HWY_TARGET == HWY_SCALAR
inline bool transpose(const TransposeJob& /*job*/, std::size_t /*width*/) { return false; }
#else
template <class T>
HWY_INLINE void transpose_block(const std::byte* from, std::ptrdiff_t from_stride, std::byte* to,
                                std::ptrdiff_t to_stride) {
  constexpr hn::Full128<T> tag;
  constexpr std::ptrdiff_t side = 16 / sizeof(T);
  // NOLINTBEGIN(modernize-avoid-c-arrays): a vector type loses its alignment as a template argument.
  hn::Vec128<T> lines[side];
  hn::Vec128<T> mixed[side];
  // NOLINTEND(modernize-avoid-c-arrays)
#pragma GCC unroll 16
  for (std::ptrdiff_t line = 0; line < side; ++line) lines[line] = load(tag, from + line * from_stride);
    // A perfect shuffle rotates the bits of an element's position by one, so log2(side) of them swap row and column.
#pragma GCC unroll 4
  for (std::ptrdiff_t done = 1; done < side; done *= 2) {
#pragma GCC unroll 8
    for (std::ptrdiff_t line = 0; line < side / 2; ++line) {
      mixed[2 * line] = hn::InterleaveLower(tag, lines[line], lines[line + side / 2]);
      mixed[2 * line + 1] = hn::InterleaveUpper(tag, lines[line], lines[line + side / 2]);
    }
#pragma GCC unroll 16
    for (std::ptrdiff_t line = 0; line < side; ++line) lines[line] = mixed[line];
  }
#pragma GCC unroll 16
  for (std::ptrdiff_t line = 0; line < side; ++line) store(tag, lines[line], to + line * to_stride);
}

template <class T>
bool transpose_as(const TransposeJob job) {
  constexpr std::ptrdiff_t width = sizeof(T);
  constexpr std::ptrdiff_t side = 16 / width;
  // A whole cache line of the target for each pass down the rows.
  constexpr std::ptrdiff_t band = 64 / width;
  if (job.rows < side || job.columns < side) return false;
  std::array<std::byte, 64 * band> tile;
  for (std::ptrdiff_t first_column = 0; first_column < job.columns; first_column += band) {
    const std::ptrdiff_t end_column = std::min(job.columns, first_column + band);
    for (std::ptrdiff_t first_row = 0; first_row < job.rows; first_row += band) {
      if (first_column + band <= job.columns && first_row + band <= job.rows) {
        // Lines that are a power of two apart evict each other, so each is read and written in one go.
        for (std::ptrdiff_t column = 0; column < band; column += side) {
          for (std::ptrdiff_t row = 0; row < band; row += side) {
            transpose_block<T>(job.from + (first_column + column) * job.from_stride + (first_row + row) * width,
                               job.from_stride, tile.data() + row * 64 + column * width, 64);
          }
        }
        for (std::ptrdiff_t row = 0; row < band; ++row) {
          std::memcpy(job.to + (first_row + row) * job.to_stride + first_column * width, tile.data() + row * 64, 64);
        }
        continue;
      }
      // At the edges, the last block overlaps the one before.
      for (std::ptrdiff_t next_row = first_row; next_row < std::min(job.rows, first_row + band); next_row += side) {
        for (std::ptrdiff_t next_column = first_column; next_column < end_column; next_column += side) {
          const std::ptrdiff_t row = std::min(next_row, job.rows - side);
          const std::ptrdiff_t column = std::min(next_column, job.columns - side);
          transpose_block<T>(job.from + column * job.from_stride + row * width, job.from_stride,
                             job.to + row * job.to_stride + column * width, job.to_stride);
        }
      }
    }
  }
  return true;
}

inline bool transpose(const TransposeJob& job, std::size_t width) {
  if (width == 1) return transpose_as<std::uint8_t>(job);
  if (width == 2) return transpose_as<std::uint16_t>(job);
  if (width == 4) return transpose_as<std::uint32_t>(job);
  return width == 8 && transpose_as<std::uint64_t>(job);
}
#endif
