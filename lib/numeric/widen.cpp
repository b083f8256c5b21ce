// One plain loop for each common integer type.
#include "numeric/widen.h"

#include "core/checked.h"
#include "numeric/numbers.h"

namespace tensorctl {
namespace {

template <class Integer>
void widen_each(const std::byte* from, std::span<double> to) {
  for (std::size_t index = 0; index < to.size(); ++index)
    to[index] = static_cast<double>(load_unaligned<Integer>(from + index * sizeof(Integer)));
}

}  // namespace

void widen_to_f64(DType dtype, const std::byte* from, std::span<double> to) {
  switch (dtype) {
    case DType::i8:
    case DType::qint8: return widen_each<std::int8_t>(from, to);
    case DType::u8:
    case DType::quint8: return widen_each<std::uint8_t>(from, to);
    case DType::i16: return widen_each<std::int16_t>(from, to);
    case DType::u16: return widen_each<std::uint16_t>(from, to);
    case DType::i32: return widen_each<std::int32_t>(from, to);
    case DType::u32: return widen_each<std::uint32_t>(from, to);
    case DType::i64: return widen_each<std::int64_t>(from, to);
    case DType::boolean:
      for (std::size_t index = 0; index < to.size(); ++index) to[index] = from[index] != std::byte{0} ? 1 : 0;
      return;
    default: return decode_f64(dtype, from, to);
  }
}

}  // namespace tensorctl
