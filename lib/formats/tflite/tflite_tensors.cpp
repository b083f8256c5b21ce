// Checks a buffer against its tensor, and re-encodes strings.
#include "formats/tflite/tflite_tensors.h"

#include "core/storages.h"
#include "formats/tflite/tflite_schema.h"

namespace tensorctl::tflite {
namespace {

/// The other integers keep their dtype, and have their scales all the same.
DType quantized_dtype(DType dtype) {
  switch (dtype) {
    case DType::i8: return DType::qint8;
    case DType::u8: return DType::quint8;
    case DType::i16: return DType::qint16;
    case DType::u16: return DType::quint16;
    case DType::i32: return DType::qint32;
    default: return dtype;
  }
}

/// The buffer has their count, the offset of each and of the end, and then the bytes.
StoragePtr strings_in(PagedFile& file, const Storage& buffer, const Shape& shape) {
  file.charge(buffer.size());
  const std::string bytes = read_string(buffer, 0, buffer.size());
  ByteReader offsets(as_bytes(bytes), "a buffer of strings");
  if (offsets.read<std::uint32_t>() != element_count(shape))
    fail(ErrorCode::corrupt, "its buffer does not have the strings of {}", shape_text(shape));
  std::vector<std::string> strings;
  for (auto begin = offsets.read<std::uint32_t>(); strings.size() < element_count(shape);) {
    const auto end = offsets.read<std::uint32_t>();
    if (end < begin) fail(ErrorCode::corrupt, "its strings overlap");
    strings.emplace_back(as_text(slice(as_bytes(bytes), begin, end - begin, "a string")));
    begin = end;
  }
  return make_string_tensor({}, shape, strings).storage;
}

}  // namespace

std::shared_ptr<const Quantization> read_quantization(PagedFile& file, const FlatTable& described) {
  const std::optional<FlatTable> table = described.table(TensorField::quantization);
  const std::vector<float> scales = table ? table->numbers<float>(QuantizationField::scales) : std::vector<float>();
  if (!table || scales.empty()) return nullptr;
  file.charge(scales.size() * 2 * sizeof(double));
  Quantization found{.scales = {scales.begin(), scales.end()}};
  for (const std::int64_t zero : table->numbers<std::int64_t>(QuantizationField::zero_points))
    found.zero_points.push_back(static_cast<double>(zero));
  if (found.zero_points.size() <= 1)
    found.zero_points.resize(scales.size(), found.zero_points.empty() ? 0 : double{found.zero_points.front()});
  if (scales.size() > 1) found.axis = table->scalar<std::uint32_t>(QuantizationField::axis);
  // Older converters gave a bias the axis of its kernel.
  if (found.axis && described.vector(TensorField::shape, 1).size() == 1) found.axis = 0;
  return std::make_shared<const Quantization>(std::move(found));
}

void read_constant(PagedFile& file, const FlatTable& described, const StoragePtr& buffer, const Limits& limits,
                   Tensor& tensor) {
  const std::vector<std::int32_t> sizes = described.numbers<std::int32_t>(TensorField::shape);
  check_limit(sizes.size(), limits.max_rank, "the rank", "max_rank");
  const auto type = described.scalar<std::uint8_t>(TensorField::type);
  const std::optional<DType> dtype = find_tensor_type(type);
  if (!dtype) fail(ErrorCode::unsupported, "no tensor dtype matches TFLite's type {}", type);
  const Shape shape(sizes.begin(), sizes.end());
  const std::uint64_t size = byte_size(dtype == DType::string ? DType::u8 : *dtype, shape);
  tensor.dtype = *dtype;
  tensor.shape = shape;
  if (!buffer) fail(ErrorCode::unsupported, "its values lie in another file, which is not read");
  if (described.table(TensorField::sparsity))
    fail(ErrorCode::unsupported, "it is stored in a sparse layout, which is not read");
  if (dtype == DType::string) {
    tensor.storage = strings_in(file, *buffer, shape);
    return;
  }
  if (buffer->size() != size)
    fail(ErrorCode::corrupt, "its buffer has {} bytes, but {} {} takes {}", buffer->size(), to_string(*dtype),
         shape_text(shape), size);
  tensor.storage = buffer;
  tensor.quantization = read_quantization(file, described);
  if (tensor.quantization) tensor.dtype = quantized_dtype(*dtype);
  validate(tensor, limits);
}

}  // namespace tensorctl::tflite
