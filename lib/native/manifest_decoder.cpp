#include "native/manifest_decoder.h"

#include "core/checked.h"
#include "core/wire.h"
#include "native/framing.h"
#include "native/manifest_values.h"

namespace tensorctl::native {
namespace {

[[noreturn]] void fail_newer(std::string_view what) {
  fail(ErrorCode::unsupported, "the file uses {}, which needs a newer tensorctl", what);
}

DType decode_dtype(std::uint64_t number) {
  if (number == 0) fail(ErrorCode::corrupt, "a dtype is missing");
  const std::optional<DType> dtype = find_dtype(number);
  if (!dtype) fail_newer(text("dtype number {}", number));
  return *dtype;
}

Chunk decode_chunk(std::string_view message, std::uint32_t decoded_size) {
  enum Codec : std::uint64_t { raw, planes, exponent_planes };
  Chunk chunk{.stored_size = decoded_size, .decoded_size = decoded_size};
  std::uint64_t codec = raw;
  PlaneEncoding encoding{.layout = {.width = 0}};
  std::size_t& width = encoding.layout.width;
  const auto add_plane = [&](std::uint64_t size) {
    if (width == most_planes || size == 0 || size > decoded_size)
      fail(ErrorCode::corrupt, "a chunk has impossible planes");
    encoding.sizes[width++] = static_cast<std::uint32_t>(size);
  };
  for (WireReader reader(message); reader.next();) {
    switch (reader.field()) {
      case 1: chunk.file_offset = reader.varint(); break;
      case 2: chunk.checksum = reader.fixed64(); break;
      case 3: codec = reader.varint(); break;
      case 4: reader.varints(add_plane); break;
      default: break;
    }
  }
  if (codec > exponent_planes) fail_newer(text("codec number {}", codec));
  if (codec == raw && width == 0) return chunk;

  encoding.layout.isolates_exponent = codec == exponent_planes;
  const bool is_known_width = codec == planes ? std::has_single_bit(width) : codec != raw && (width == 2 || width == 4);
  if (!is_known_width || decoded_size % width != 0 ||
      *std::max_element(encoding.sizes.begin(), encoding.sizes.end()) > decoded_size / width) {
    fail(ErrorCode::corrupt, "a chunk of {} bytes cannot have these {} planes", decoded_size, width);
  }
  chunk.stored_size = static_cast<std::uint32_t>(encoding.stored_size());
  chunk.planes = encoding;
  return chunk;
}

void decode_stream(std::string_view message, Layout& layout, const Limits& limits) {
  Stream stream{.first_chunk = layout.chunks.size()};
  for (WireReader reader(message); reader.next();) {
    if (reader.field() == 1) stream.size = reader.varint();
    if (reader.field() == 2) stream.chunk_size = reader.varint32();
  }
  check_limit(stream.chunk_size, limits.max_chunk_bytes, "the chunk size", "max_chunk_bytes");
  std::uint64_t remaining = stream.size;
  for (WireReader reader(message); reader.next();) {
    if (reader.field() != 3) continue;
    const auto decoded_size = static_cast<std::uint32_t>(std::min<std::uint64_t>(remaining, stream.chunk_size));
    if (decoded_size == 0) fail(ErrorCode::corrupt, "stream {} has more chunks than bytes", layout.streams.size());
    layout.chunks.push_back(decode_chunk(reader.bytes(), decoded_size));
    remaining -= decoded_size;
    ++stream.chunk_count;
  }
  if (remaining != 0)
    fail(ErrorCode::corrupt, "the chunks of stream {} lack {} bytes", layout.streams.size(), remaining);
  layout.streams.push_back(stream);
}

StorageRecord decode_storage(std::string_view message, const Layout& layout) {
  StorageRecord record;
  std::uint64_t stored_dtype = 0;
  std::uint64_t dtype = 0;
  for (WireReader reader(message); reader.next();) {
    switch (reader.field()) {
      case 1: record.stream = reader.varint32(); break;
      case 2: record.stream_offset = reader.varint(); break;
      case 3: record.size = reader.varint(); break;
      case 4: stored_dtype = reader.varint(); break;
      case 5: dtype = reader.varint(); break;
      default: break;
    }
  }
  if (record.stream >= layout.streams.size() ||
      !fits_within(record.stream_offset, record.size, layout.streams[record.stream].size)) {
    fail(ErrorCode::corrupt, "storage {} lies outside its stream", layout.storages.size());
  }
  if (stored_dtype == 0 && dtype == 0) return record;

  const Narrowing narrowing{decode_dtype(dtype), decode_dtype(stored_dtype)};
  if ((narrowing.dtype != DType::f32 && narrowing.dtype != DType::f64) ||
      (narrowing.stored_dtype != DType::f16 && narrowing.stored_dtype != DType::bf16)) {
    fail_newer(text("{} stored as {}", to_string(narrowing.dtype), to_string(narrowing.stored_dtype)));
  }
  if (record.size % 2 != 0) fail(ErrorCode::corrupt, "storage {} has half a 16-bit value", layout.storages.size());
  record.narrowing = narrowing;
  return record;
}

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
    if (reader.field() == 1) reader.float64s(quantization.scales);
    if (reader.field() == 2) reader.float64s(quantization.zero_points);
    if (reader.field() == 3) quantization.axis = reader.varint32();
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
        case 1: tensor.name = reader.bytes(); break;
        case 2: dtype = reader.varint(); break;
        case 3: decode_dimensions(reader, tensor.shape, false, limits_); break;
        case 4: tensor.storage = storage(reader.varint()); break;
        case 5: tensor.byte_offset = reader.varint(); break;
        case 6: decode_dimensions(reader, tensor.strides, true, limits_); break;
        case 7: tensor.conjugate = reader.boolean(); break;
        case 8: tensor.negate = reader.boolean(); break;
        case 9: tensor.quantization = std::make_shared<Quantization>(decode_quantization(reader.bytes())); break;
        case 10: tensor.placement = std::make_shared<Placement>(placement(reader.bytes())); break;
        case 11:
          if (is_sparse_part) fail(ErrorCode::corrupt, "a part of a sparse tensor is itself sparse");
          tensor.sparse = std::make_shared<Sparse>(sparse(reader.bytes()));
          break;
        case 12: tensor.original_name = reader.bytes(); break;
        case 13: tensor.residue = decode_residue(reader.bytes()); break;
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
      if (reader.field() == 1) decode_dimensions(reader, result.full_shape, false, limits_);
      if (reader.field() == 2) decode_dimensions(reader, result.start, false, limits_);
    }
    return result;
  }

  [[nodiscard]] Sparse sparse(std::string_view message) const {
    Sparse result;
    std::uint64_t layout = 0;
    for (WireReader reader(message); reader.next();) {
      switch (reader.field()) {
        case 1: layout = reader.varint(); break;
        case 2: decode(reader.bytes(), true, result.values); break;
        case 3: decode(reader.bytes(), true, result.indices); break;
        case 4: decode(reader.bytes(), true, result.starts.emplace()); break;
        case 5: result.coalesced = reader.boolean(); break;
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

ManifestParts split_manifest(std::string_view manifest, const Limits& limits) {
  ManifestParts parts;
  for (WireReader reader(manifest); reader.next();) {
    const auto add_to = [&](std::vector<std::string_view>& list, std::uint64_t limit, std::string_view limit_name) {
      check_limit(list.size() + 1, limit, "the length of a list in the manifest", limit_name);
      list.push_back(reader.bytes());
    };
    switch (reader.field()) {
      case 1: fail_newer("the feature " + quote(reader.bytes()));
      case 2: add_to(parts.streams, limits.max_tensors, "max_tensors"); break;
      case 3: add_to(parts.storages, limits.max_tensors, "max_tensors"); break;
      case 4: add_to(parts.tensors, limits.max_tensors, "max_tensors"); break;
      case 5: add_to(parts.metadata, limits.max_values, "max_values"); break;
      case 6: add_to(parts.graphs, limits.max_values, "max_values"); break;
      case 7: parts.residue = reader.bytes(); break;
      default: break;
    }
  }
  return parts;
}

Layout decode_layout(const ManifestParts& parts, std::uint64_t data_end, const Limits& limits) {
  Layout layout;
  for (const std::string_view message : parts.streams) decode_stream(message, layout, limits);
  std::uint64_t position = header_size;
  for (const Chunk& chunk : layout.chunks) {
    if (chunk.file_offset < position || !fits_within(chunk.file_offset, chunk.stored_size, data_end)) {
      fail(ErrorCode::corrupt, "the chunk at byte {} overlaps another part of the file", chunk.file_offset);
    }
    position = chunk.file_end();
  }
  layout.storages.reserve(parts.storages.size());
  for (const std::string_view message : parts.storages) layout.storages.push_back(decode_storage(message, layout));
  return layout;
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
