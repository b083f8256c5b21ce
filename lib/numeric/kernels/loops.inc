// Loads, stores and loops for the kernels. Part of kernels.cpp, compiled once for each instruction set.

template <class D>
HWY_INLINE auto load(D tag, const std::byte* from) {
  return hn::LoadU(tag, reinterpret_cast<const hn::TFromD<D>*>(from));
}

template <class D, class V>
HWY_INLINE void store(D tag, V vector, std::byte* to) {
  hn::StoreU(vector, tag, reinterpret_cast<hn::TFromD<D>*>(to));
}

/// Room for the elements that are left over after the last whole vector, padded with zeros.
using Tail = std::array<std::byte, 128>;

/// Calls `step(from, to)` for each group of `lanes` elements.
template <std::size_t from_width, std::size_t to_width, class Step>
HWY_INLINE void transform(const std::byte* from, std::byte* to, std::size_t count, std::size_t lanes,
                          const Step& step) {
  std::size_t done = 0;
  for (; done + lanes <= count; done += lanes) step(from + done * from_width, to + done * to_width);
  if (done == count) return;
  Tail input{};
  Tail output{};
  std::memcpy(input.data(), from + done * from_width, (count - done) * from_width);
  step(input.data(), output.data());
  std::memcpy(to + done * to_width, output.data(), (count - done) * to_width);
}

/// Calls `step(a, b)` for each group of `lanes` elements. Zeros must not affect the result.
template <std::size_t width, class Step>
HWY_INLINE void reduce(const std::byte* a, const std::byte* b, std::size_t count, std::size_t lanes, const Step& step) {
  std::size_t done = 0;
  for (; done + lanes <= count; done += lanes) step(a + done * width, b + done * width);
  if (done == count) return;
  Tail tail_a{};
  Tail tail_b{};
  std::memcpy(tail_a.data(), a + done * width, (count - done) * width);
  std::memcpy(tail_b.data(), b + done * width, (count - done) * width);
  step(tail_a.data(), tail_b.data());
}
