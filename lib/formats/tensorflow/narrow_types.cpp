// Packs and unpacks such elements as they are read.
#include "formats/tensorflow/narrow_types.h"

#include <algorithm>

#include "core/buffer.h"
#include "core/checked.h"
#include "storage/unit_storage.h"

namespace tensorctl::tensorflow {
namespace {

std::byte low_bits(std::size_t count) { return static_cast<std::byte>((1U << count) - 1); }

class PackedElements final : public UnitStorage {
 public:
  PackedElements(const StoragePtr& stored, std::size_t per_byte)
      : UnitStorage(stored, divide_rounding_up(stored->size(), per_byte), 1), per_byte_(per_byte) {}

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    const std::size_t bits = 8 / per_byte_;
    const std::uint64_t first = first_unit * per_byte_;
    Scratch scratch;
    const Bytes elements = scratch.fetch(source(), first, std::min(into.size() * per_byte_, source().size() - first));
    std::fill(into.begin(), into.end(), std::byte{0});
    for (std::size_t index = 0; index < elements.size(); ++index) {
      into[index / per_byte_] |= (elements[index] & low_bits(bits)) << (index % per_byte_ * bits);
    }
  }

  std::size_t per_byte_;
};

class UnpackedElements final : public UnitStorage {
 public:
  UnpackedElements(StoragePtr content, std::size_t per_byte, std::uint64_t element_count)
      : UnitStorage(std::move(content), element_count, per_byte) {}

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    const std::size_t per_byte = unit_bytes();
    const std::size_t bits = 8 / per_byte;
    Scratch scratch;
    const Bytes bytes = scratch.fetch(source(), first_unit, divide_rounding_up(into.size(), per_byte));
    for (std::size_t index = 0; index < into.size(); ++index) {
      into[index] = bytes[index / per_byte] >> (index % per_byte * bits) & low_bits(bits);
    }
  }
};

}  // namespace

StoragePtr packed(StoragePtr stored, DType dtype) {
  if (!stored || !is_narrow(dtype)) return stored;
  return std::make_shared<PackedElements>(stored, info(dtype).block_elements);
}

StoragePtr unpacked(StoragePtr content, DType dtype, std::uint64_t element_count) {
  if (!content || !is_narrow(dtype)) return content;
  return std::make_shared<UnpackedElements>(std::move(content), info(dtype).block_elements, element_count);
}

}  // namespace tensorctl::tensorflow
