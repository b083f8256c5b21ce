// A storage that converts floats as they are read.
#include "storage/converted.h"

#include "core/buffer.h"
#include "core/checked.h"
#include "numeric/numbers.h"
#include "numeric/toward_zero.h"
#include "storage/unit_storage.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

class ConvertedStorage final : public UnitStorage {
 public:
  ConvertedStorage(StoragePtr source, const DTypeInfo& from, const DTypeInfo& to, std::uint64_t count,
                   RoundingMode mode)
      : UnitStorage(source, checked_mul(count, to.block_bytes), std::uint64_t{from.block_elements} * to.block_bytes),
        unconverted_(std::move(source)),
        from_(from),
        to_(to),
        mode_(mode) {}

  [[nodiscard]] Encoding encoding() const override {
    Encoding encoding = source().encoding();
    if (!encoding.stored_dtype) encoding.stored_dtype = from_.dtype;
    return encoding;
  }

  [[nodiscard]] Tensor before_conversion(Tensor tensor) const {
    if (tensor.dtype != to_.dtype || !from_.is_addressable() || tensor.byte_offset % to_.block_bytes != 0)
      return tensor;
    tensor.dtype = from_.dtype;
    tensor.byte_offset = tensor.byte_offset / to_.block_bytes * from_.block_bytes;
    tensor.storage = unconverted_;
    return tensor;
  }

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    const std::size_t count = into.size() / to_.block_bytes;
    Scratch scratch;
    const Bytes input = scratch.fetch(source(), first_unit * from_.block_bytes, bytes_of_elements(from_.dtype, count));
    convert_floats(from_.dtype, input.data(), to_.dtype, into.data(), count, mode_);
  }

  StoragePtr unconverted_;
  const DTypeInfo& from_;
  const DTypeInfo& to_;
  RoundingMode mode_;
};

}  // namespace

StoragePtr converted(StoragePtr source, DType from, DType to, std::uint64_t count, RoundingMode mode) {
  return std::make_shared<ConvertedStorage>(std::move(source), info(from), info(to), count, mode);
}

Tensor as_stored(const Tensor& tensor) {
  const auto* storage = dynamic_cast<const ConvertedStorage*>(tensor.storage.get());
  return storage == nullptr ? tensor : storage->before_conversion(tensor);
}

}  // namespace tensorctl
