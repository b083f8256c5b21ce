// Measures how two runs of values differ. Part of kernels.cpp, compiled once for each instruction set.

constexpr hn::ScalableTag<double> f64_lanes;

template <class T>
HWY_INLINE auto load_as_f64(const std::byte* from) {
  if constexpr (std::is_same_v<T, double>) {
    return load(f64_lanes, from);
  } else {
    return hn::PromoteTo(f64_lanes, load(hn::Rebind<float, decltype(f64_lanes)>(), from));
  }
}

template <class D, class V>
HWY_INLINE auto sum_of(D tag, V vector) {
  return hn::GetLane(hn::SumOfLanes(tag, vector));
}

template <class D, class V>
HWY_INLINE auto max_of(D tag, V vector) {
  return hn::GetLane(hn::MaxOfLanes(tag, vector));
}

template <class T>
BlockComparison compare(const std::byte* a, const std::byte* b, std::size_t count, double atol, double rtol) {
  const auto zero = hn::Zero(f64_lanes);
  auto max_abs = zero;
  auto max_rel = zero;
  auto squared_error = zero;
  auto squares_a = zero;
  auto squares_b = zero;
  std::uint64_t beyond_tolerance = 0;
  reduce<sizeof(T)>(a, b, count, hn::Lanes(f64_lanes), [&](const std::byte* from_a, const std::byte* from_b) HWY_ATTR {
    const auto x = load_as_f64<T>(from_a);
    const auto y = load_as_f64<T>(from_b);
    const auto error = hn::Abs(x - y);
    const auto size = hn::Abs(y);
    beyond_tolerance += hn::CountTrue(f64_lanes, error > hn::Set(f64_lanes, atol) + hn::Set(f64_lanes, rtol) * size);
    max_abs = hn::Max(max_abs, error);
    max_rel = hn::Max(max_rel, hn::IfThenZeroElse(size == zero, error / size));
    squared_error = hn::MulAdd(error, error, squared_error);
    squares_a = hn::MulAdd(x, x, squares_a);
    squares_b = hn::MulAdd(y, y, squares_b);
  });
  return {beyond_tolerance,
          max_of(f64_lanes, max_abs),
          max_of(f64_lanes, max_rel),
          sum_of(f64_lanes, squared_error),
          sum_of(f64_lanes, squares_a),
          sum_of(f64_lanes, squares_b)};
}

inline BlockSurvey survey_f32(const std::byte* a, const std::byte* b, std::size_t count) {
  constexpr hn::ScalableTag<float> tag;
  constexpr hn::RebindToSigned<decltype(tag)> bits;
  auto max_abs = hn::Zero(tag);
  auto max_rel = max_abs;
  auto unequal = hn::Zero(bits);
  // Each sum is in two halves, so that an addition need not wait for the one before.
  const auto zero = hn::Zero(f64_lanes);
  auto error_low = zero;
  auto error_high = zero;
  auto a_low = zero;
  auto a_high = zero;
  auto b_low = zero;
  auto b_high = zero;
  const auto add_squares = [](const std::byte* from_a, const std::byte* from_b, auto& errors, auto& squares_a,
                              auto& squares_b) HWY_ATTR {
    const auto x = load_as_f64<float>(from_a);
    const auto y = load_as_f64<float>(from_b);
    errors = hn::MulAdd(x - y, x - y, errors);
    squares_a = hn::MulAdd(x, x, squares_a);
    squares_b = hn::MulAdd(y, y, squares_b);
  };
  const std::size_t half = hn::Lanes(f64_lanes);
  reduce<4>(a, b, count, hn::Lanes(tag), [&](const std::byte* from_a, const std::byte* from_b) HWY_ATTR {
    const auto x = load(tag, from_a);
    const auto y = load(tag, from_b);
    unequal = unequal + hn::Set(bits, 1) + hn::VecFromMask(bits, hn::BitCast(bits, x) == hn::BitCast(bits, y));
    max_abs = hn::Max(max_abs, hn::Abs(x - y));
    max_rel = hn::Max(max_rel, hn::IfThenZeroElse(y == hn::Zero(tag), hn::Abs((x - y) / y)));
    add_squares(from_a, from_b, error_low, a_low, b_low);
    if (half < hn::Lanes(tag)) add_squares(from_a + 4 * half, from_b + 4 * half, error_high, a_high, b_high);
  });
  // Covers the two roundings in f32.
  constexpr double slack = 1 + 0x1p-22;
  return {static_cast<std::uint64_t>(sum_of(bits, unequal)),
          slack * max_of(tag, max_abs),
          slack * max_of(tag, max_rel),
          sum_of(f64_lanes, error_low + error_high),
          sum_of(f64_lanes, a_low + a_high),
          sum_of(f64_lanes, b_low + b_high)};
}

inline double sum_squares_f32(const std::byte* values, std::size_t count) {
  // Two sums, so that each addition need not wait for the one before.
  auto first = hn::Zero(f64_lanes);
  auto second = first;
  const std::size_t lanes = hn::Lanes(f64_lanes);
  reduce<4>(values, values, count, 2 * lanes, [&](const std::byte* from, const std::byte* /*same*/) HWY_ATTR {
    const auto x = load_as_f64<float>(from);
    const auto y = load_as_f64<float>(from + 4 * lanes);
    first = hn::MulAdd(x, x, first);
    second = hn::MulAdd(y, y, second);
  });
  return sum_of(f64_lanes, first + second);
}

/// Sums in f32 depend on their order. With this many, whatever a vector holds, every CPU reports the same error.
using PartialSums = std::array<float, 16>;

inline float total_of(PartialSums sums) {
  for (std::size_t half = sums.size() / 2; half != 0; half /= 2) {
    for (std::size_t index = 0; index < half; ++index) sums[index] += sums[index + half];
  }
  return sums[0];
}

inline BlockRounding measure_rounding_f32(const std::byte* exact, const std::byte* rounded, std::size_t count) {
  constexpr std::size_t sums = std::tuple_size_v<PartialSums>;
  constexpr hn::CappedTag<float, sums> tag;
  const auto zero = hn::Zero(tag);
  auto max_abs = zero;
  PartialSums squared_error{};
  PartialSums squares{};
  BlockRounding result;
  reduce<4>(exact, rounded, count, sums, [&](const std::byte* from_exact, const std::byte* from_rounded) HWY_ATTR {
    for (std::size_t lane = 0; lane < sums; lane += hn::Lanes(tag)) {
      const auto x = load(tag, from_exact + 4 * lane);
      const auto y = load(tag, from_rounded + 4 * lane);
      const auto error = hn::Abs(x - y);
      result.nonzero += hn::CountTrue(tag, hn::Abs(x) > zero);
      result.nonzero_rounded += hn::CountTrue(tag, hn::Abs(y) > zero);
      max_abs = hn::Max(max_abs, error);
      hn::StoreU(hn::MulAdd(error, error, hn::LoadU(tag, &squared_error[lane])), tag, &squared_error[lane]);
      hn::StoreU(hn::MulAdd(x, x, hn::LoadU(tag, &squares[lane])), tag, &squares[lane]);
    }
  });
  result.max_abs = max_of(tag, max_abs);
  result.squared_error = total_of(squared_error);
  result.squares = total_of(squares);
  return result;
}

template <class T>
std::uint64_t count_unequal_of(const std::byte* a, const std::byte* b, std::size_t count) {
  constexpr hn::ScalableTag<T> tag;
  std::uint64_t unequal = 0;
  reduce<sizeof(T)>(a, b, count, hn::Lanes(tag), [&](const std::byte* from_a, const std::byte* from_b) HWY_ATTR {
    unequal += hn::Lanes(tag) - hn::CountTrue(tag, load(tag, from_a) == load(tag, from_b));
  });
  return unequal;
}

inline std::uint64_t count_unequal(const std::byte* a, const std::byte* b, std::size_t count, std::size_t width) {
  switch (width) {
    case 1: return count_unequal_of<std::uint8_t>(a, b, count);
    case 2: return count_unequal_of<std::uint16_t>(a, b, count);
    case 4: return count_unequal_of<std::uint32_t>(a, b, count);
    case 8: return count_unequal_of<std::uint64_t>(a, b, count);
    default: break;
  }
  std::uint64_t unequal = 0;
  for (std::size_t index = 0; index < count; ++index) {
    if (std::memcmp(a + index * width, b + index * width, width) != 0) ++unequal;
  }
  return unequal;
}

inline std::uint64_t or_of_sums(const std::byte* bytes, std::size_t byte_size, std::uint64_t mask,
                                std::uint64_t addend) {
  constexpr hn::ScalableTag<std::uint64_t> tag;
  auto found = hn::Zero(tag);
  reduce<1>(bytes, bytes, byte_size, hn::Lanes(tag) * 8, [&](const std::byte* from, const std::byte*) HWY_ATTR {
    found = hn::Or(found, hn::Add(hn::And(load(tag, from), hn::Set(tag, mask)), hn::Set(tag, addend)));
  });
  std::array<std::uint64_t, sizeof(Tail) / 8> lanes{};
  hn::StoreU(found, tag, lanes.data());
  std::uint64_t all = 0;
  for (const std::uint64_t lane : lanes) all |= lane;
  return all;
}

inline void mark_unequal_words(const std::byte* a, const std::byte* b, std::size_t groups, std::uint64_t* masks) {
  constexpr hn::CappedTag<std::uint64_t, 8> tag;
  for (std::size_t group = 0; group < groups; ++group, a += 512, b += 512) {
    std::uint64_t equal = 0;
    for (std::size_t word = 0; word < 64; word += hn::Lanes(tag)) {
      std::array<std::uint8_t, 8> bits{};
      hn::StoreMaskBits(tag, load(tag, a + 8 * word) == load(tag, b + 8 * word), bits.data());
      equal |= std::uint64_t{bits[0]} << word;
    }
    masks[group] = ~equal;
  }
}

constexpr CompareKernels compare_kernels{compare<float>,       compare<double>, survey_f32, sum_squares_f32,
                                         measure_rounding_f32, count_unequal,   or_of_sums, mark_unequal_words};
