// A storage that negates or conjugates elements.
#include "numeric/minifloat.h"
#include "storage/unit_storage.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

constexpr std::byte sign_bit{0x80};

void negate_integer(MutableBytes element) {
  unsigned carry = 1;
  for (std::byte& byte : element) {
    carry += static_cast<unsigned>(~byte);
    byte = static_cast<std::byte>(carry);
    carry >>= 8;
  }
}

class SignFlippedStorage final : public UnitStorage {
 public:
  SignFlippedStorage(const StoragePtr& source, const DTypeInfo& type, bool conjugate, bool negate)
      : UnitStorage(source, source->size(), type.block_bytes), type_(type), conjugate_(conjugate), negate_(negate) {}

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    source().read(first_unit * unit_bytes(), into);
    const Minifloat* small = find_minifloat(type_.dtype);
    const bool zero_is_unsigned = small != nullptr && small->specials == Minifloat::Specials::nan_for_minus_zero;
    for (std::size_t offset = 0; offset < into.size(); offset += unit_bytes()) {
      const MutableBytes element = into.subspan(offset, unit_bytes());
      if (type_.kind == DTypeKind::complex) {
        if (negate_) element[element.size() / 2 - 1] ^= sign_bit;
        if (negate_ != conjugate_) element.back() ^= sign_bit;
      } else if (type_.kind != DTypeKind::floating) {
        negate_integer(element);
      } else if (!zero_is_unsigned || (element.back() & ~sign_bit) != std::byte{0}) {
        element.back() ^= sign_bit;
      }
    }
  }

  const DTypeInfo& type_;
  bool conjugate_;
  bool negate_;
};

}  // namespace

StoragePtr sign_flipped(StoragePtr source, DType dtype, bool conjugate, bool negate) {
  if (!negate && !(conjugate && info(dtype).kind == DTypeKind::complex)) return source;
  return std::make_shared<SignFlippedStorage>(source, info(dtype), conjugate, negate);
}

}  // namespace tensorctl
