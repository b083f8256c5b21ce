// Encodes tensors inline, or as ranges of one external data file.
#include "formats/onnx/onnx_tensor_writer.h"

#include "core/checked.h"
#include "formats/kit/flat_output.h"
#include "formats/kit/write_parts.h"
#include "formats/onnx/onnx_residue.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"

namespace tensorctl::onnx {
namespace {

// Shape inference reads small tensors, and only from the model itself.
constexpr std::uint64_t smallest_external = 1024;

/// A page, and for large tensors the granularity at which Windows maps files.
std::uint64_t alignment_for(std::uint64_t byte_size) { return byte_size >= chunk_bytes ? 65536 : 4096; }

WireBuilder described(const Tensor& tensor, std::string_view kept) {
  WireBuilder message(kept);
  for (const std::int64_t dimension : tensor.shape) message.integer(tensor_proto::dims, dimension);
  message.integer(tensor_proto::data_type, element_type_of(tensor).number);
  return message;
}

/// `label` is named in errors.
WireBuilder inline_message(const Tensor& tensor, const std::string& name, std::string_view kept,
                           const std::string& label) {
  WireBuilder message = described(tensor, kept);
  if (tensor.dtype == DType::string) {
    for (const std::string& string : read_strings(tensor)) message.bytes(tensor_proto::string_data, string);
  }
  message.bytes_unless_empty(tensor_proto::name, name);
  if (tensor.dtype != DType::string) message.storage(tensor_proto::raw_data, content_of(tensor), label);
  return message;
}

Tensor onnx_indices(const Tensor& tensor, bool is_flat) {
  const std::vector<std::int64_t> by_axis = in_tensor(tensor.name, [&] {
    Tensor coordinates = tensor.sparse->indices;
    coordinates.name = tensor.name;
    return read_values<std::int64_t>(coordinates);
  });
  const std::size_t rank = tensor.shape.size();
  const std::size_t count = by_axis.size() / rank;
  std::vector<std::int64_t> indices(is_flat ? count : by_axis.size());
  for (std::size_t axis = 0; axis < rank; ++axis) {
    for (std::size_t value = 0; value < count; ++value) {
      const std::int64_t coordinate = by_axis[axis * count + value];
      if (coordinate < 0 || coordinate >= tensor.shape[axis]) {
        in_tensor(tensor.name,
                  [&] { fail(ErrorCode::corrupt, "a sparse index lies outside {}", shape_text(tensor.shape)); });
      }
      std::int64_t& index = indices[is_flat ? value : value * rank + axis];
      index = index * tensor.shape[axis] + coordinate;
    }
  }
  Shape shape{static_cast<std::int64_t>(count)};
  if (!is_flat) shape.push_back(static_cast<std::int64_t>(rank));
  return make_tensor("", std::move(shape), std::move(indices));
}

}  // namespace

const ElementType& element_type_of(const Tensor& tensor) {
  for (const ElementType& type : element_types) {
    if (type.dtype == tensor.dtype) return type;
  }
  fail_dtype(tensor, "ONNX");
}

bool is_written_sparse(const Tensor& tensor) {
  return tensor.sparse && tensor.residue.format == format_name && tensor.sparse->layout == SparseLayout::coo &&
         tensor.sparse->values.shape.size() == 1 && tensor.sparse->indices.dtype == DType::i64 &&
         !tensor.shape.empty() && !tensor.negate && !tensor.conjugate;
}

bool has_external_ties(const Checkpoint& checkpoint) {
  std::unordered_map<const Storage*, const Tensor*> first_users;
  bool has_ties = false;
  for (const Tensor& tensor : checkpoint.tensors()) {
    const Storage* storage = (tensor.sparse ? tensor.sparse->values : tensor).storage.get();
    const Tensor& first = *first_users.try_emplace(storage, &tensor).first->second;
    if (storage == nullptr || &first == &tensor) continue;
    const auto is_plain_onnx = [](const Tensor& each) {
      return each.residue.format == format_name && each.dtype != DType::string && !each.sparse &&
             each.is_contiguous() && !each.negate && !each.conjugate;
    };
    if (!is_plain_onnx(first) || !is_plain_onnx(tensor) || first.byte_offset != tensor.byte_offset ||
        first.byte_size() != tensor.byte_size()) {
      return false;
    }
    has_ties = true;
  }
  return has_ties;
}

TensorWriter::TensorWriter(const Checkpoint& checkpoint, std::optional<std::string> data_file)
    : data_file_(std::move(data_file)) {
  if (!data_file_ || !has_external_ties(checkpoint)) return;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.storage) ++ties_[tensor.storage.get()].tensors;
  }
  std::erase_if(ties_, [](const auto& entry) { return entry.second.tensors == 1; });
}

std::optional<std::uint64_t> TensorWriter::place(const Tensor& tensor) {
  if (!data_file_ || tensor.dtype == DType::string) return std::nullopt;
  const auto tie = ties_.find(tensor.storage.get());
  if (tie == ties_.end() && tensor.byte_size() < smallest_external) return std::nullopt;
  if (tie != ties_.end() && tie->second.offset) return tie->second.offset;
  const std::uint64_t offset = data_bytes_ + gap_to_multiple(data_bytes_, alignment_for(tensor.byte_size()));
  data_bytes_ = checked_add(offset, tensor.byte_size());
  parts_.push_back({offset, content_of(tensor), tensor.name});
  if (tie != ties_.end()) tie->second.offset = offset;
  return offset;
}

WireBuilder TensorWriter::message(const Tensor& tensor, const std::string& name) {
  const TensorResidue residue = TensorResidue::of(tensor).value_or(TensorResidue());
  if (is_written_sparse(tensor)) {
    WireBuilder sparse(residue.kept_sparse);
    sparse.message(sparse_tensor_proto::values, inline_message(tensor.sparse->values, name, residue.kept, tensor.name));
    sparse.message(sparse_tensor_proto::indices, inline_message(onnx_indices(tensor, residue.has_flat_indices), "",
                                                                residue.kept_indices, tensor.name));
    for (const std::int64_t dimension : tensor.shape) sparse.integer(sparse_tensor_proto::dims, dimension);
    return sparse;
  }
  const std::optional<std::uint64_t> offset = place(tensor);
  if (!offset) return inline_message(tensor, name, residue.kept, tensor.name);
  WireBuilder external = described(tensor, residue.kept);
  external.bytes_unless_empty(tensor_proto::name, name);
  external.bytes(tensor_proto::external_data, encoded_entry("location", *data_file_));
  external.bytes(tensor_proto::external_data, encoded_entry("offset", std::to_string(*offset)));
  external.bytes(tensor_proto::external_data, encoded_entry("length", std::to_string(tensor.byte_size())));
  external.integer(tensor_proto::data_location, external_location);
  return external;
}

void TensorWriter::write_data_file(Sink& sink, unsigned threads) const {
  write_parts(parts_, data_bytes_, sink, threads);
}

}  // namespace tensorctl::onnx
