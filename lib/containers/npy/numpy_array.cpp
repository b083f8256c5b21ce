// Maps NumPy's dtype strings to ours, and makes a tensor of an array's bytes.
#include "containers/npy/numpy_array.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/checked.h"
#include "core/storages.h"
#include "core/values/python_text.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

constexpr auto number_descrs = std::to_array<std::pair<std::string_view, DType>>({
    {"f8", DType::f64},
    {"f4", DType::f32},
    {"f2", DType::f16},
    {"i8", DType::i64},
    {"i4", DType::i32},
    {"i2", DType::i16},
    {"i1", DType::i8},
    {"u8", DType::u64},
    {"u4", DType::u32},
    {"u2", DType::u16},
    {"u1", DType::u8},
    {"b1", DType::boolean},
    {"c8", DType::c64},
    {"c16", DType::c128},
});

/// `units` has one more dimension than the array: the characters of each element.
StoragePtr string_elements(const Tensor& units, std::uint64_t count, const NumpyType& type) {
  std::vector<std::byte> fixed(units.byte_size());
  read_into(units, fixed);
  std::string encoded;
  std::string element;
  for (std::uint64_t index = 0; index < count; ++index) {
    const Bytes item = Bytes(fixed).subspan(index * type.item_bytes, type.item_bytes);
    element = type.kind == 'S' ? as_text(item) : "";
    for (std::size_t at = 0; type.kind == 'U' && at < item.size(); at += 4) {
      append_python_character(element, load_unaligned<std::uint32_t>(&item[at]));
    }
    element.erase(element.find_last_not_of('\0') + 1);
    append_little_endian<std::uint64_t>(encoded, element.size());
    encoded += element;
  }
  return storage_of(std::move(encoded));
}

}  // namespace

Residue numpy_bytes_residue() { return {"numpy", "S"}; }

std::optional<NumpyType> find_numpy_type(std::string_view descr) {
  const bool is_big_endian = descr.starts_with('>');
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  for (const auto& [name, dtype] : number_descrs) {
    if (name == descr) return NumpyType{dtype, descr.front(), info(dtype).block_bytes, is_big_endian};
  }
  if (!descr.starts_with('U') && !descr.starts_with('S')) return std::nullopt;
  std::uint32_t length = 0;
  const auto [end, error] = std::from_chars(descr.data() + 1, descr.data() + descr.size(), length);
  if (error != std::errc() || end != descr.data() + descr.size()) return std::nullopt;
  return NumpyType{DType::string, descr.front(), std::uint64_t{length} * (descr.front() == 'U' ? 4 : 1), is_big_endian};
}

std::optional<std::string> find_numpy_descr(DType dtype) {
  for (const auto& [name, candidate] : number_descrs) {
    if (candidate == dtype) return text("{}{}", info(dtype).block_bytes == 1 ? '|' : '<', name);
  }
  return std::nullopt;
}

Tensor numpy_tensor(const NumpyType& type, Shape shape, bool is_fortran_order, const StoragePtr& data,
                    const Limits& limits) {
  check_limit(shape.size(), limits.max_rank, "the rank", "max_rank");
  const std::uint64_t count = element_count(shape);
  if (data->size() != checked_mul(count, type.item_bytes)) {
    fail(ErrorCode::corrupt, "an array of {} cannot have {} bytes", shape_text(shape), data->size());
  }
  if (count == 0) return {.dtype = type.dtype, .shape = std::move(shape)};

  const DType unit = type.kind == 'U' ? DType::u32 : type.kind == 'S' ? DType::u8 : type.dtype;
  Tensor tensor{.dtype = unit, .shape = shape, .storage = type.is_big_endian ? byte_swapped(data, unit) : data};
  if (is_fortran_order) {
    tensor.strides = row_major_strides(Shape(shape.rbegin(), shape.rend()));
    std::reverse(tensor.strides.begin(), tensor.strides.end());
  }
  if (type.dtype != DType::string) return tensor;

  check_limit(checked_mul(count, type.item_bytes + sizeof(std::uint64_t)), limits.max_index_bytes,
              "the size of a string array", "max_index_bytes");
  const auto length = static_cast<std::int64_t>(type.item_bytes / info(unit).block_bytes);
  tensor.shape.push_back(length);
  for (std::int64_t& stride : tensor.strides) stride *= length;
  if (!tensor.strides.empty()) tensor.strides.push_back(1);
  return {.dtype = DType::string,
          .shape = std::move(shape),
          .storage = string_elements(tensor, count, type),
          .residue = type.kind == 'S' ? numpy_bytes_residue() : Residue()};
}

}  // namespace tensorctl
