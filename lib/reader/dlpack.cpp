// Maps dtypes to DLPack's, and keeps the values alive for the receiver.
#include "tensorctl/dlpack.h"

#include <array>

#include "core/fail.h"
#include "reader/adoption.h"
#include "reader/dlpack_types.h"

namespace tensorctl {
namespace {

struct DLPackCode {
  DType dtype;
  std::uint8_t code;
};

// The codes from 6 on are newer than some DLPack headers.
constexpr auto dlpack_codes = std::to_array<DLPackCode>({
    {DType::f64, kDLFloat},   {DType::f32, kDLFloat},    {DType::f16, kDLFloat},   {DType::bf16, kDLBfloat},
    {DType::i64, kDLInt},     {DType::i32, kDLInt},      {DType::i16, kDLInt},     {DType::i8, kDLInt},
    {DType::u64, kDLUInt},    {DType::u32, kDLUInt},     {DType::u16, kDLUInt},    {DType::u8, kDLUInt},
    {DType::c64, kDLComplex}, {DType::c128, kDLComplex}, {DType::boolean, 6},      {DType::f8_e4m3, 10},
    {DType::f8_e4m3fnuz, 11}, {DType::f8_e5m2, 12},      {DType::f8_e5m2fnuz, 13}, {DType::f8_e8m0, 14},
});

std::uint8_t bits_of(DType dtype) { return static_cast<std::uint8_t>(8 * info(dtype).block_bytes); }

DLDataType dlpack_type(DType dtype) {
  for (const DLPackCode& known : dlpack_codes) {
    if (known.dtype == dtype) return {known.code, bits_of(dtype), 1};
  }
  fail(ErrorCode::unsupported, "a {} tensor cannot be handed over through DLPack", to_string(dtype));
}

template <class Managed>
struct Export {
  explicit Export(TensorData tensor)
      : data(std::move(tensor)), shape(data.shape()), strides(row_major_strides(data.shape())) {
    managed.manager_ctx = this;
    managed.dl_tensor = {.data = const_cast<std::byte*>(data.bytes().data()),
                         .device = {kDLCPU, 0},
                         .ndim = static_cast<int>(shape.size()),
                         .dtype = dlpack_type(data.dtype()),
                         .shape = shape.data(),
                         .strides = strides.data(),
                         .byte_offset = 0};
    managed.deleter = [](auto* self) { delete static_cast<Export*>(reinterpret_cast<Managed*>(self)->manager_ctx); };
  }

  TensorData data;
  Shape shape;
  Shape strides;
  Managed managed{};
};

template <class Layout, class Managed>
embedded::Adoption adoption_through(Managed* output) {
  if (output == nullptr) fail(ErrorCode::invalid_argument, "the DLPack tensor is null");
  const auto call_deleter = [](void* context) {
    const auto deleter = static_cast<Layout*>(context)->deleter;
    if (deleter != nullptr) deleter(static_cast<Managed*>(context));
  };
  return {call_deleter, output};
}

}  // namespace

embedded::Adoption embedded::adoption_of(DLManagedTensor* output) { return adoption_through<DLManagedTensor>(output); }

embedded::Adoption embedded::adoption_of(DLManagedTensorVersioned* output) {
  return adoption_through<VersionedTensor>(output);
}

DType embedded::dtype_from_dlpack(DLDataType type) {
  for (const DLPackCode& known : dlpack_codes) {
    if (known.code == type.code && bits_of(known.dtype) == type.bits && type.lanes == 1) return known.dtype;
  }
  fail(ErrorCode::unsupported, "no dtype has the DLPack code {} with {} bits and {} lanes", type.code, type.bits,
       type.lanes);
}

DLManagedTensorVersioned* to_dlpack(TensorData tensor) {
  using embedded::VersionedTensor;
  VersionedTensor& managed = (new Export<VersionedTensor>(std::move(tensor)))->managed;
  managed.major_version = VersionedTensor::known_major_version;
  // The 8-bit floats came with 1.1.
  managed.minor_version = 1;
  managed.flags = VersionedTensor::read_only_flag;
  return reinterpret_cast<DLManagedTensorVersioned*>(&managed);
}

DType dtype_from_dlpack(std::uint8_t code, std::uint8_t bits, std::uint16_t lanes) {
  return embedded::dtype_from_dlpack({code, bits, lanes});
}

DLManagedTensor* to_legacy_dlpack(TensorData tensor) {
  return &(new Export<DLManagedTensor>(std::move(tensor)))->managed;
}

}  // namespace tensorctl
