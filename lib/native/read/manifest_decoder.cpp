// Splits the manifest into its lists, and decodes tensors.
#include "native/read/manifest_decoder.h"

#include <algorithm>
#include <array>

#include "core/checked.h"
#include "core/wire.h"
#include "native/manifest_fields.h"
#include "native/read/manifest_values.h"

namespace tensorctl::native {
namespace {

void decode_dimensions(WireReader& reader, Shape& to, bool is_zigzag, const Limits& limits) {
  reader.varints([&](std::uint64_t number) {
    check_limit(to.size() + 1, limits.max_rank, "the rank", "max_rank");
    if (to.empty()) to.reserve(2);
    to.push_back(is_zigzag ? protozero::decode_zigzag64(number) : static_cast<std::int64_t>(number));
  });
}

Quantization decode_quantization(std::string_view message) {
  Quantization quantization;
  for (WireReader reader(message); reader.next();) {
    if (reader.field() == QuantizationField::scales) reader.float64s(quantization.scales);
    if (reader.field() == QuantizationField::zero_points) reader.float64s(quantization.zero_points);
    if (reader.field() == QuantizationField::axis) quantization.axis = reader.varint32();
    if (reader.field() == QuantizationField::has_float_zero_points)
      quantization.has_float_zero_points = reader.varint32() != 0;
  }
  return quantization;
}

class TensorDecoder {
 public:
  TensorDecoder(std::span<const StoragePtr> storages, const Limits& limits) : storages_(storages), limits_(limits) {}

  /// Fills in `tensor` as it goes, so that an error can name it.
  void decode(std::string_view message, bool is_sparse_part, Tensor& tensor) const {
    std::uint64_t dtype = 0;
    for (WireReader reader(message); reader.next();) {
      switch (reader.field()) {
        case TensorField::name: tensor.name = reader.bytes(); break;
        case TensorField::dtype: dtype = reader.varint(); break;
        case TensorField::shape: decode_dimensions(reader, tensor.shape, false, limits_); break;
        case TensorField::storage: tensor.storage = storage(reader.varint()); break;
        case TensorField::byte_offset: tensor.byte_offset = reader.varint(); break;
        case TensorField::strides: decode_dimensions(reader, tensor.strides, true, limits_); break;
        case TensorField::conjugate: tensor.conjugate = reader.boolean(); break;
        case TensorField::negate: tensor.negate = reader.boolean(); break;
        case TensorField::quantization:
          tensor.quantization = std::make_shared<Quantization>(decode_quantization(reader.bytes()));
          break;
        case TensorField::placement: tensor.placement = std::make_shared<Placement>(placement(reader.bytes())); break;
        case TensorField::sparse:
          if (is_sparse_part) fail(ErrorCode::corrupt, "a part of a sparse tensor is itself sparse");
          tensor.sparse = std::make_shared<Sparse>(sparse(reader.bytes()));
          break;
        case TensorField::original_name: tensor.original_name = reader.bytes(); break;
        case TensorField::residue: tensor.residue = decode_residue(reader.bytes()); break;
        default: break;
      }
    }
    tensor.dtype = decode_dtype(dtype);
  }

 private:
  [[nodiscard]] const StoragePtr& storage(std::uint64_t id) const {
    if (id >= storages_.size()) fail(ErrorCode::corrupt, "there is no storage {}", id);
    return storages_[id];
  }

  [[nodiscard]] Placement placement(std::string_view message) const {
    Placement result;
    for (WireReader reader(message); reader.next();) {
      if (reader.field() == PlacementField::full_shape) decode_dimensions(reader, result.full_shape, false, limits_);
      if (reader.field() == PlacementField::start) decode_dimensions(reader, result.start, false, limits_);
    }
    return result;
  }

  [[nodiscard]] Sparse sparse(std::string_view message) const {
    Sparse result;
    std::uint64_t layout = 0;
    for (WireReader reader(message); reader.next();) {
      switch (reader.field()) {
        case SparseField::layout: layout = reader.varint(); break;
        case SparseField::values: decode(reader.bytes(), true, result.values); break;
        case SparseField::indices: decode(reader.bytes(), true, result.indices); break;
        case SparseField::starts: decode(reader.bytes(), true, result.starts.emplace()); break;
        case SparseField::coalesced: result.coalesced = reader.boolean(); break;
        case SparseField::lacks_dense_shape: result.lacks_dense_shape = reader.boolean(); break;
        case SparseField::device: result.device = reader.bytes(); break;
        default: break;
      }
    }
    if (layout > static_cast<std::uint64_t>(SparseLayout::bsc)) fail_newer(text("sparse layout number {}", layout));
    result.layout = static_cast<SparseLayout>(layout);
    return result;
  }

  std::span<const StoragePtr> storages_;
  const Limits& limits_;
};

}  // namespace

void fail_newer(std::string_view what) {
  fail(ErrorCode::unsupported, "the file uses {}, which needs a newer tensorctl", what);
}

DType decode_dtype(std::uint64_t number) {
  if (number == 0) fail(ErrorCode::corrupt, "a dtype is missing");
  const std::optional<DType> dtype = find_dtype(number);
  if (!dtype) fail_newer(text("dtype number {}", number));
  return *dtype;
}

ManifestParts split_manifest(std::string_view manifest, const Limits& limits) {
  // Counted first, so that refusing a list takes no memory.
  std::array<std::uint64_t, ManifestField::graphs + 1> counts{};
  for (WireReader reader(manifest); reader.next();) ++counts[reader.field() < counts.size() ? reader.field() : 0];
  check_limit(
      std::max({counts[ManifestField::streams], counts[ManifestField::storages], counts[ManifestField::tensors]}),
      limits.max_tensors, "the length of a list in the manifest", "max_tensors");
  check_limit(std::max(counts[ManifestField::metadata], counts[ManifestField::graphs]), limits.max_values,
              "the length of a list in the manifest", "max_values");
  ManifestParts parts;
  parts.storages.reserve(counts[ManifestField::storages]);
  parts.tensors.reserve(counts[ManifestField::tensors]);
  for (WireReader reader(manifest); reader.next();) {
    switch (reader.field()) {
      case ManifestField::required_features:
        if (const std::string_view feature = reader.bytes(); feature != base_feature)
          fail_newer("the feature " + quote(feature));
        break;
      case ManifestField::streams: parts.streams.push_back(reader.bytes()); break;
      case ManifestField::storages: parts.storages.push_back(reader.bytes()); break;
      case ManifestField::tensors: parts.tensors.push_back(reader.bytes()); break;
      case ManifestField::metadata: parts.metadata.push_back(reader.bytes()); break;
      case ManifestField::graphs: parts.graphs.push_back(reader.bytes()); break;
      case ManifestField::residue: parts.residue = reader.bytes(); break;
      case ManifestField::base: parts.base = reader.bytes(); break;
      default: break;
    }
  }
  return parts;
}

Tensor decode_tensor(std::string_view message, std::span<const StoragePtr> storages, const Limits& limits) {
  Tensor tensor;
  try {
    TensorDecoder(storages, limits).decode(message, false, tensor);
  } catch (Error& error) {
    error.add_tensor(tensor.name);
    throw;
  }
  return tensor;
}

}  // namespace tensorctl::native
