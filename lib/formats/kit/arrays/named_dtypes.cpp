// The table of names, and the packing of narrow elements.
#include "formats/kit/arrays/named_dtypes.h"

#include <array>

#include "core/buffer.h"
#include "core/checked.h"
#include "storage/unit_storage.h"

namespace tensorctl {
namespace {

constexpr auto dtypes_by_name = std::to_array<std::pair<std::string_view, DType>>({
    {"float32", DType::f32},
    {"bfloat16", DType::bf16},
    {"float16", DType::f16},
    {"float64", DType::f64},
    {"int64", DType::i64},
    {"int32", DType::i32},
    {"int16", DType::i16},
    {"int8", DType::i8},
    {"int4", DType::i4},
    {"int2", DType::i2},
    {"uint64", DType::u64},
    {"uint32", DType::u32},
    {"uint16", DType::u16},
    {"uint8", DType::u8},
    {"uint4", DType::u4},
    {"uint2", DType::u2},
    {"bool", DType::boolean},
    {"complex64", DType::c64},
    {"complex128", DType::c128},
    {"float8_e4m3fn", DType::f8_e4m3},
    {"float8_e5m2", DType::f8_e5m2},
    {"float8_e4m3fnuz", DType::f8_e4m3fnuz},
    {"float8_e5m2fnuz", DType::f8_e5m2fnuz},
    {"float8_e8m0fnu", DType::f8_e8m0},
    {"float4_e2m1fn", DType::f4_e2m1},
});

/// Each value has the low bits of a byte, and we pack them from the lowest bit.
class LowBitsStorage final : public UnitStorage {
 public:
  LowBitsStorage(const StoragePtr& source, std::uint64_t per_byte)
      : UnitStorage(source, divide_rounding_up(source->size(), per_byte), 1), per_byte_(per_byte) {}

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    const std::uint64_t first = first_unit * per_byte_;
    const std::uint64_t bits = 8 / per_byte_;
    Scratch scratch;
    const Bytes values = scratch.fetch(source(), first, std::min(into.size() * per_byte_, source().size() - first));
    std::fill(into.begin(), into.end(), std::byte{0});
    for (std::size_t index = 0; index < values.size(); ++index)
      into[index / per_byte_] |= (values[index] & static_cast<std::byte>((1U << bits) - 1))
                                 << (index % per_byte_ * bits);
  }

  std::uint64_t per_byte_;
};

}  // namespace

std::optional<DType> find_named_dtype(std::string_view name) {
  for (const auto& [known, dtype] : dtypes_by_name) {
    if (known == name) return dtype;
  }
  return std::nullopt;
}

Tensor named_dtype_tensor(DType dtype, Shape shape, const StoragePtr& elements) {
  if (elements->size() != checked_mul(element_count(shape), stored_element_bytes(dtype)))
    fail(ErrorCode::corrupt, "a {} array of {} cannot have {} bytes", to_string(dtype), shape_text(shape),
         elements->size());
  Tensor tensor{.dtype = dtype, .shape = std::move(shape)};
  if (elements->size() == 0) return tensor;
  const std::uint64_t per_byte = info(dtype).block_elements;
  tensor.storage = per_byte == 1 ? elements : std::make_shared<LowBitsStorage>(elements, per_byte);
  return tensor;
}

}  // namespace tensorctl
