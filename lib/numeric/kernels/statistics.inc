// Summarises a run of values. Part of kernels.cpp, compiled once for each instruction set.

template <class T>
HWY_INLINE double value_at(const std::byte* values, std::size_t index) {
  T value;
  std::memcpy(&value, values + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
BlockExtent extent(const std::byte* values, std::size_t count) {
  const std::size_t lanes = hn::Lanes(f64_lanes);
  const auto zero = hn::Zero(f64_lanes);
  auto low = hn::Set(f64_lanes, value_at<T>(values, 0));
  auto high = low;
  auto sum = zero;
  std::uint64_t zeros = 0;
  std::size_t done = 0;
  for (; done + 2 * lanes <= count; done += 2 * lanes) {
    const auto x = load_as_f64<T>(values + done * sizeof(T));
    const auto y = load_as_f64<T>(values + (done + lanes) * sizeof(T));
    low = hn::Min(low, hn::Min(x, y));
    high = hn::Max(high, hn::Max(x, y));
    sum = sum + (x + y);
    zeros += hn::CountTrue(f64_lanes, x == zero) + hn::CountTrue(f64_lanes, y == zero);
  }
  BlockExtent result{hn::GetLane(hn::MinOfLanes(f64_lanes, low)), max_of(f64_lanes, high), sum_of(f64_lanes, sum),
                     zeros};
  for (; done < count; ++done) {
    const double x = value_at<T>(values, done);
    result = {std::min(result.min, x), std::max(result.max, x), result.sum + x, result.zeros + (x == 0 ? 1 : 0)};
  }
  return result;
}

template <class T>
double spread(const std::byte* values, std::size_t count, double mean, Binning binning, std::int32_t* bins) {
  constexpr hn::Rebind<std::int32_t, decltype(f64_lanes)> bin_lanes;
  const std::size_t lanes = hn::Lanes(f64_lanes);
  const auto zero = hn::Zero(f64_lanes);
  auto squares = zero;
  std::size_t done = 0;
  // A tiny negative value may vanish when it is scaled, and still belongs below zero.
  for (; done + lanes <= count; done += lanes) {
    const auto x = load_as_f64<T>(values + done * sizeof(T));
    const auto deviation = x - hn::Set(f64_lanes, mean);
    squares = hn::MulAdd(deviation, deviation, squares);
    auto bin = hn::Floor(x * hn::Set(f64_lanes, binning.scale));
    bin = hn::IfThenElse(x < zero, hn::Min(bin, hn::Set(f64_lanes, -1.0)), bin);
    hn::StoreU(hn::DemoteTo(bin_lanes, bin - hn::Set(f64_lanes, binning.first)), bin_lanes, bins + done);
  }
  double total = sum_of(f64_lanes, squares);
  for (; done < count; ++done) {
    const double x = value_at<T>(values, done);
    const double bin = std::floor(x * binning.scale);
    total += (x - mean) * (x - mean);
    bins[done] = static_cast<std::int32_t>((x < 0 ? std::min(bin, -1.0) : bin) - binning.first);
  }
  return total;
}

template <class T>
constexpr StatisticsKernels statistics_kernels{extent<T>, spread<T>};
