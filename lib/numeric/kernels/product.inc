// Adds a product of low rank to a matrix. Part of weight_kernels.cpp, compiled once for each instruction set.

constexpr hn::CappedTag<float, strip_columns / 2> half_strip;
using HalfStrip = hn::Vec<std::remove_const_t<decltype(half_strip)>>;

/// The sums of one row, over two vectors of columns.
struct RowSums {
  HalfStrip first;
  HalfStrip second;
};

HWY_INLINE void accumulate(RowSums& sums, float factor, HalfStrip first, HalfStrip second) {
  sums.first = sums.first + hn::Set(half_strip, factor) * first;
  sums.second = sums.second + hn::Set(half_strip, factor) * second;
}

/// Adds the first `count` of the sums, scaled.
HWY_INLINE void add_scaled(const RowSums& sums, float scale, float* to, std::size_t count) {
  const std::size_t lanes = hn::Lanes(half_strip);
  const HalfStrip first = sums.first * hn::Set(half_strip, scale);
  const HalfStrip second = sums.second * hn::Set(half_strip, scale);
  if (count >= 2 * lanes) {
    hn::StoreU(hn::LoadU(half_strip, to) + first, half_strip, to);
    hn::StoreU(hn::LoadU(half_strip, to + lanes) + second, half_strip, to + lanes);
    return;
  }
  std::array<float, strip_columns> tail;
  hn::StoreU(first, half_strip, tail.data());
  hn::StoreU(second, half_strip, tail.data() + lanes);
  for (std::size_t index = 0; index < count; ++index) to[index] += tail[index];
}

/// For one row or four, whose eight sums then stay in registers.
template <bool has_four_rows>
HWY_INLINE void add_patch(const ProductJob& job, const float* right, std::size_t row, std::size_t column) {
  const std::size_t rank = job.rank;
  const float* left = job.left + row * rank;
  const RowSums zeros{hn::Zero(half_strip), hn::Zero(half_strip)};
  RowSums a = zeros;
  RowSums b = zeros;
  RowSums c = zeros;
  RowSums d = zeros;
  for (std::size_t term = 0; term < rank; ++term) {
    const HalfStrip first = hn::LoadU(half_strip, right + term * strip_columns);
    const HalfStrip second = hn::LoadU(half_strip, right + term * strip_columns + hn::Lanes(half_strip));
    accumulate(a, left[term], first, second);
    if constexpr (has_four_rows) {
      accumulate(b, left[rank + term], first, second);
      accumulate(c, left[2 * rank + term], first, second);
      accumulate(d, left[3 * rank + term], first, second);
    }
  }
  float* to = job.sums + row * job.columns + column;
  const std::size_t count = job.columns - column;
  add_scaled(a, job.scale, to, count);
  if constexpr (has_four_rows) {
    add_scaled(b, job.scale, to + job.columns, count);
    add_scaled(c, job.scale, to + 2 * job.columns, count);
    add_scaled(d, job.scale, to + 3 * job.columns, count);
  }
}

inline void add_product(const ProductJob& given) {
  // A copy, which the stores cannot alias.
  const ProductJob job = given;
  for (std::size_t column = 0; column < job.columns; column += 2 * hn::Lanes(half_strip)) {
    const float* right = job.right_strips + column / strip_columns * strip_columns * job.rank + column % strip_columns;
    std::size_t row = 0;
    for (; row + 4 <= job.rows; row += 4) add_patch<true>(job, right, row, column);
    for (; row < job.rows; ++row) add_patch<false>(job, right, row, column);
  }
}
