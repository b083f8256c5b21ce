// A storage that turns big-endian elements around.
#include "core/checked.h"
#include "storage/unit_storage.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

template <class T>
void swap_each(MutableBytes bytes, T (*swap)(T)) {
  for (std::size_t offset = 0; offset + sizeof(T) <= bytes.size(); offset += sizeof(T)) {
    store_unaligned(&bytes[offset], swap(load_unaligned<T>(&bytes[offset])));
  }
}

class ByteSwappedStorage final : public UnitStorage {
 public:
  ByteSwappedStorage(const StoragePtr& source, std::uint64_t width) : UnitStorage(source, source->size(), width) {}

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    source().read(first_unit * unit_bytes(), into);
    if (unit_bytes() == 2) swap_each<std::uint16_t>(into, [](std::uint16_t word) { return __builtin_bswap16(word); });
    if (unit_bytes() == 4) swap_each<std::uint32_t>(into, [](std::uint32_t word) { return __builtin_bswap32(word); });
    if (unit_bytes() == 8) swap_each<std::uint64_t>(into, [](std::uint64_t word) { return __builtin_bswap64(word); });
  }
};

}  // namespace

StoragePtr byte_swapped(StoragePtr source, DType dtype) {
  const DTypeInfo& type = info(dtype);
  const std::uint64_t width = type.kind == DTypeKind::complex ? type.block_bytes / 2U : type.block_bytes;
  if (!type.is_addressable() || width == 1) return source;
  return std::make_shared<ByteSwappedStorage>(source, width);
}

}  // namespace tensorctl
