// Finds values in raw data, typed fields and external files.
#include "formats/onnx/onnx_tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "containers/protobuf/wire_builder.h"
#include "containers/protobuf/wire_values.h"
#include "core/buffer.h"
#include "core/checked.h"
#include "formats/kit/file_names.h"
#include "formats/onnx/onnx_schema.h"
#include "numeric/numbers.h"
#include "storage/unit_storage.h"

namespace tensorctl::onnx {
namespace {

const ElementType& element_type(std::int64_t number) {
  for (const ElementType& type : element_types) {
    if (type.number == number) return type;
  }
  if (number <= 0) fail(ErrorCode::corrupt, "it has no element type");
  fail(ErrorCode::unsupported, "its element type {} is unknown (from a newer version of ONNX?)", number);
}

std::optional<std::uint64_t> find_decimal(const std::map<std::string, std::string>& keys, const std::string& key) {
  const auto found = keys.find(key);
  if (found == keys.end() || found->second.empty()) return std::nullopt;
  const std::string& digits = found->second;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    fail(ErrorCode::corrupt, "the {} of its external data is {}, not a number", key, quote(digits));
  }
  return value;
}

/// The i64 coordinates of each value of a sparse tensor, from either form of indices.
class SparseCoordinates final : public UnitStorage {
 public:
  SparseCoordinates(const Tensor& indices, Shape shape, std::uint64_t count)
      : UnitStorage(indices.storage, checked_mul(count, 8 * shape.size()), 8 * shape.size()),
        index_type_(info(indices.dtype)),
        is_flat_(indices.shape.size() == 1),
        shape_(std::move(shape)) {}

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    const std::size_t rank = shape_.size();
    const std::size_t count = into.size() / unit_bytes();
    const std::size_t stored_bytes = (is_flat_ ? 1 : rank) * index_type_.block_bytes;
    Scratch scratch;
    const Bytes stored = scratch.fetch(source(), first_unit * stored_bytes, count * stored_bytes);
    const auto index_at = [&](std::size_t position) {
      return static_cast<std::int64_t>(integer_at(index_type_, stored.data(), position));
    };
    for (std::size_t value = 0; value < count; ++value) {
      std::int64_t rest = is_flat_ ? index_at(value) : 0;
      for (std::size_t axis = rank; axis-- > 0;) {
        const std::int64_t extent = std::max<std::int64_t>(shape_[axis], 1);
        // The first axis takes all that is left, so that an index out of range stays out of range.
        const std::int64_t coordinate = !is_flat_ ? index_at(value * rank + axis) : axis == 0 ? rest : rest % extent;
        store_unaligned(&into[(value * rank + axis) * 8], coordinate);
        rest /= extent;
      }
    }
  }

  const DTypeInfo& index_type_;
  bool is_flat_;
  Shape shape_;
};

/// 6-bit floats, which the typed field holds one to a number, packed four to three bytes as raw data has them.
class PackedSixBits final : public UnitStorage {
 public:
  PackedSixBits(StoragePtr codes, std::uint64_t byte_size) : UnitStorage(std::move(codes), byte_size, 3) {}

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    Scratch scratch;
    const Bytes codes = scratch.fetch(
        source(), first_unit * 4, std::min(divide_rounding_up(into.size(), 3) * 4, source().size() - first_unit * 4));
    for (std::size_t unit = 0; unit * 3 < into.size(); ++unit) {
      std::uint32_t bits = 0;
      for (std::size_t index = unit * 4; index < std::min(unit * 4 + 4, codes.size()); ++index) {
        bits |= (static_cast<std::uint32_t>(codes[index]) & 63) << (index % 4 * 6);
      }
      std::memcpy(&into[unit * 3], &bits, std::min<std::size_t>(3, into.size() - unit * 3));
    }
  }
};

/// For a message whose name is not the tensor's.
void keep_name(const std::string& name, std::string& kept) {
  kept += WireBuilder().bytes_unless_empty(tensor_proto::name, name).take();
}

}  // namespace

TensorReader::TensorReader(WireFile& file, const Input& input, Checkpoint& checkpoint)
    : file_(file), input_(input), checkpoint_(checkpoint), side_files_("external data file", input, false) {}

void TensorReader::describe_origin() const {
  side_files_.describe(checkpoint_.origin);
  if (doubly_stored_.empty()) return;
  checkpoint_.origin.unread.push_back(input_.unread(
      text("a second set of values of {}, beside the one that ONNX reads", name_list(doubly_stored_)), ignored_bytes_));
}

const Tensor& TensorReader::add_initializer(ByteRange message, bool is_sparse) {
  Parsed parsed = is_sparse ? sparse(message) : dense(message);
  if (checkpoint_.find(parsed.tensor.name) != nullptr) parsed.residue.shadowed_name = parsed.tensor.name;
  return add(std::move(parsed));
}

const Tensor& TensorReader::add_constant(ByteRange message, bool is_sparse, const std::string& name) {
  Parsed parsed = in_tensor(name, [&] { return is_sparse ? sparse(message) : dense(message); });
  parsed.residue.is_named = parsed.tensor.name == name && checkpoint_.find(name) == nullptr;
  if (!parsed.residue.is_named) keep_name(parsed.tensor.name, parsed.residue.kept);
  parsed.tensor.name = name;
  return add(std::move(parsed));
}

const Tensor& TensorReader::add(Parsed parsed) {
  Tensor& tensor = parsed.tensor;
  if (checkpoint_.find(tensor.name) != nullptr) {
    tensor.original_name = tensor.name;
    tensor.name =
        repeats_.next_free(tensor.name, [&](const std::string& name) { return checkpoint_.find(name) != nullptr; });
  }
  parsed.residue.loaded_name = tensor.name;
  tensor.residue = parsed.residue.encode();
  return checkpoint_.add(std::move(tensor), file_.limits());
}

TensorReader::Parsed TensorReader::dense(ByteRange message) {
  Parsed parsed;
  Tensor& tensor = parsed.tensor;
  std::int64_t type_number = 0;
  std::optional<ByteRange> raw;
  std::map<std::string, std::string> external_keys;
  bool is_external = false;
  bool is_segment = false;
  // The size of the values in each field, by its number.
  std::array<std::uint64_t, tensor_proto::uint64_data + 1> value_bytes{};
  for (ByteRange rest = message; const auto field = file_.next(rest);) {
    switch (field->number) {
      case tensor_proto::dims: file_.append_int64s(*field, tensor.shape); break;
      case tensor_proto::data_type: type_number = field->int64(); break;
      case tensor_proto::segment: is_segment = true; break;
      case tensor_proto::raw_data:
        raw = field->message();
        value_bytes[field->number] += raw->size();
        break;
      case tensor_proto::name: file_.take_or_keep(*field, tensor.name, parsed.residue.kept); break;
      case tensor_proto::external_data:
        external_keys[file_.find_string(field->message(), string_string_entry_proto::key)] =
            file_.find_string(field->message(), string_string_entry_proto::value);
        break;
      case tensor_proto::data_location:
        is_external = field->int64() == external_location;
        if (!is_external) parsed.residue.kept += file_.verbatim(*field);
        break;
      case tensor_proto::float_data:
      case tensor_proto::int32_data:
      case tensor_proto::string_data:
      case tensor_proto::int64_data:
      case tensor_proto::double_data:
      case tensor_proto::uint64_data: value_bytes[field->number] += field->payload.size(); break;
      default: parsed.residue.kept += file_.verbatim(*field);
    }
  }

  const auto locate = [&] {
    if (is_segment) fail(ErrorCode::unsupported, "it is a segment of a tensor, which ONNX itself does not load");
    const ElementType& type = element_type(type_number);
    tensor.dtype = type.dtype;
    if (tensor.dtype == DType::string || !(is_external || raw)) {
      value_bytes.at(type.typed_field) = 0;
      return typed_values(message, tensor, type.typed_field);
    }
    if (is_external) return external_values(external_keys, tensor);
    if (raw->size() != tensor.byte_size()) {
      fail(ErrorCode::corrupt, "{} {} needs {} bytes, but its raw data has {}", to_string(tensor.dtype),
           shape_text(tensor.shape), tensor.byte_size(), raw->size());
    }
    value_bytes[tensor_proto::raw_data] -= raw->size();
    return slice_storage(file_.storage(), raw->begin, raw->size());
  };
  tensor.storage = tensor.name.empty() ? locate() : in_tensor(tensor.name, locate);
  if (const std::uint64_t ignored = std::accumulate(value_bytes.begin(), value_bytes.end(), std::uint64_t{0});
      ignored != 0) {
    doubly_stored_.push_back(tensor.name);
    ignored_bytes_ += ignored;
  }
  return parsed;
}

StoragePtr TensorReader::typed_values(ByteRange message, const Tensor& tensor, std::uint32_t field) {
  if (tensor.dtype == DType::string) {
    const std::vector<std::string> strings = repeated_strings(file_, message, field);
    if (strings.size() != tensor.element_count()) {
      fail(ErrorCode::corrupt, "its shape needs {}, but the file has {}", count_text(tensor.element_count(), "string"),
           strings.size());
    }
    return string_storage(strings);
  }
  if (tensor.dtype == DType::f6_e2m3 || tensor.dtype == DType::f6_e3m2) {
    return std::make_shared<PackedSixBits>(
        decoded_numbers(file_, {message, field, WireType::varint, 1}, tensor.element_count()), tensor.byte_size());
  }
  NumberField numbers{message, field, WireType::varint, info(tensor.dtype).block_bytes, tensor.dtype == DType::boolean};
  if (field == tensor_proto::float_data) numbers = {message, field, WireType::fixed32, 4};
  if (field == tensor_proto::double_data) numbers = {message, field, WireType::fixed64, 8};
  return decoded_numbers(file_, numbers, tensor.byte_size() / numbers.width);
}

StoragePtr TensorReader::external_values(const std::map<std::string, std::string>& keys, const Tensor& tensor) {
  const auto location = keys.find("location");
  if (location == keys.end()) fail(ErrorCode::corrupt, "its data is external, but has no location");
  const Location place = input_.place.folder().inside(location->second);
  const std::uint64_t offset = find_decimal(keys, "offset").value_or(0);
  const std::uint64_t size = tensor.byte_size();
  // Some writers put a length of 0 for "unknown", and both libraries take it so.
  if (const std::uint64_t length = find_decimal(keys, "length").value_or(0); length != 0 && length != size) {
    fail(ErrorCode::corrupt, "{} {} needs {} bytes, but its external data has {}", to_string(tensor.dtype),
         shape_text(tensor.shape), size, length);
  }
  if (size == 0) return nullptr;
  StoragePtr& storage = external_ranges_[{place.key().lexically_normal().string(), offset, size}];
  if (!storage) storage = side_files_.range(place, offset, size);
  return storage;
}

TensorReader::Parsed TensorReader::sparse(ByteRange message) {
  Parsed values;
  Parsed indices{.tensor = {.dtype = DType::i64, .shape = {0}}};
  Shape shape;
  std::string kept;
  for (ByteRange rest = message; const auto field = file_.next(rest);) {
    switch (field->number) {
      case sparse_tensor_proto::values: values = dense(field->message()); break;
      case sparse_tensor_proto::indices: indices = dense(field->message()); break;
      case sparse_tensor_proto::dims: file_.append_int64s(*field, shape); break;
      default: kept += file_.verbatim(*field);
    }
  }

  const auto count = static_cast<std::int64_t>(values.tensor.element_count());
  const auto rank = static_cast<std::int64_t>(shape.size());
  const bool is_flat = indices.tensor.shape == Shape{count};
  const DTypeInfo& index_type = info(indices.tensor.dtype);
  if (rank == 0 || values.tensor.shape.size() != 1 || (!is_flat && indices.tensor.shape != Shape{count, rank}) ||
      index_type.kind != DTypeKind::signed_integer || !index_type.is_addressable()) {
    in_tensor(values.tensor.name, [&] {
      fail(ErrorCode::corrupt, "values {} and {} indices {} do not make a sparse tensor of {}",
           shape_text(values.tensor.shape), index_type.name, shape_text(indices.tensor.shape), shape_text(shape));
    });
  }

  Parsed parsed{.tensor = {.name = std::exchange(values.tensor.name, {}), .dtype = values.tensor.dtype, .shape = shape},
                .residue = {.kept = std::move(values.residue.kept),
                            .kept_sparse = std::move(kept),
                            .kept_indices = std::move(indices.residue.kept),
                            .has_flat_indices = is_flat}};
  keep_name(indices.tensor.name, parsed.residue.kept_indices);
  Sparse parts{.values = std::move(values.tensor), .indices = {.dtype = DType::i64, .shape = {rank, count}}};
  if (count == 0) {
    parts.values.storage = nullptr;
  } else {
    parts.indices.storage =
        std::make_shared<SparseCoordinates>(indices.tensor, shape, static_cast<std::uint64_t>(count));
    parts.indices.strides = {1, rank};
  }
  parsed.tensor.sparse = std::make_shared<const Sparse>(std::move(parts));
  return parsed;
}

}  // namespace tensorctl::onnx
