// The C functions that get a tensor's values, as memory or as DLPack.
#include "c_api/requests.h"
#include "storage/converted.h"
#include "tensorctl/dlpack.h"

struct tensorctl_tensor {  // NOLINT(readability-identifier-naming)
  tensorctl::TensorData data;
};

namespace tensorctl::c_api {
namespace {

void describe(const Tensor& tensor, tensorctl_tensor_info* result) {
  const std::size_t struct_size = required(result, "info")->struct_size;
  check_struct_size(struct_size, offsetof(tensorctl_tensor_info, byte_size) + sizeof(uint64_t));
  tensorctl_tensor_info info{.struct_size = struct_size,
                             .name = to_c(tensor.name),
                             .dtype = static_cast<tensorctl_dtype>(tensor.dtype),
                             .stored_dtype = static_cast<tensorctl_dtype>(as_stored(tensor).dtype),
                             .shape = tensor.shape.data(),
                             .rank = static_cast<std::uint32_t>(tensor.shape.size()),
                             .quantization_axis = -1,
                             .byte_size = tensor.byte_size()};
  if (const Quantization* quantization = tensor.quantization.get()) {
    if (quantization->axis) info.quantization_axis = static_cast<std::int32_t>(*quantization->axis);
    info.scale_count = quantization->scales.size();
    info.scales = quantization->scales.data();
    info.zero_points = quantization->zero_points.data();
  }
  // The caller's struct may be older or newer than ours.
  std::memset(result, 0, struct_size);
  std::memcpy(result, &info, std::min(struct_size, sizeof info));
}

}  // namespace
}  // namespace tensorctl::c_api

using namespace tensorctl;
using namespace tensorctl::c_api;

size_t tensorctl_tensor_count(const tensorctl_reader* reader) {
  return reader == nullptr ? 0 : reader->reader.checkpoint().tensors().size();
}

tensorctl_status tensorctl_info_at(const tensorctl_reader* reader, size_t index, tensorctl_tensor_info* info,
                                   tensorctl_error* error) {
  return guarded(error, [&] {
    const std::span<const Tensor> tensors = reader_of(reader).checkpoint().tensors();
    if (index >= tensors.size()) {
      fail(ErrorCode::invalid_argument, "the index is {}, but the file has {}", index,
           count_text(tensors.size(), "tensor"));
    }
    describe(tensors[index], info);
  });
}

tensorctl_status tensorctl_find(const tensorctl_reader* reader, const char* name, tensorctl_tensor_info* info,
                                tensorctl_error* error) {
  return guarded(error, [&] { describe(reader_of(reader).checkpoint().at(required(name, "name")), info); });
}

tensorctl_status tensorctl_get(const tensorctl_reader* reader, const char* name, const tensorctl_read_options* options,
                               tensorctl_tensor** tensor, tensorctl_error* error) {
  return make_handle(tensor, error, [&] {
    return new tensorctl_tensor{reader_of(reader).get(required(name, "name"), read_options(options))};
  });
}

tensorctl_view tensorctl_tensor_view(const tensorctl_tensor* tensor) {
  return tensor == nullptr ? tensorctl_view{} : to_c(tensor->data.view());
}

bool tensorctl_tensor_is_zero_copy(const tensorctl_tensor* tensor) {
  return tensor != nullptr && tensor->data.is_zero_copy();
}

void tensorctl_tensor_free(tensorctl_tensor* tensor) { delete tensor; }

tensorctl_status tensorctl_tensor_to_dlpack(const tensorctl_tensor* tensor, DLManagedTensorVersioned** exported,
                                            tensorctl_error* error) {
  return make_handle(exported, error, [&] { return to_dlpack(required(tensor, "tensor")->data); });
}

tensorctl_status tensorctl_tensor_to_legacy_dlpack(const tensorctl_tensor* tensor, DLManagedTensor** exported,
                                                   tensorctl_error* error) {
  return make_handle(exported, error, [&] { return to_legacy_dlpack(required(tensor, "tensor")->data); });
}

tensorctl_status tensorctl_byte_size(const tensorctl_reader* reader, const char* name,
                                     const tensorctl_read_options* options, uint64_t* byte_size,
                                     tensorctl_error* error) {
  return guarded(error, [&] {
    *required(byte_size, "byte_size") = reader_of(reader).byte_size(required(name, "name"), read_options(options));
  });
}

tensorctl_status tensorctl_read_into(const tensorctl_reader* reader, const char* name,
                                     const tensorctl_read_options* options, void* into, size_t byte_size,
                                     tensorctl_error* error) {
  return guarded(error, [&] {
    reader_of(reader).read_into(required(name, "name"), buffer_from_c(into, byte_size), read_options(options));
  });
}

tensorctl_status tensorctl_prefetch(const tensorctl_reader* reader, const char* name,
                                    const tensorctl_read_options* options, tensorctl_error* error) {
  return guarded(error, [&] { reader_of(reader).prefetch(required(name, "name"), read_options(options)); });
}

tensorctl_status tensorctl_release(const tensorctl_reader* reader, const char* name, tensorctl_error* error) {
  return guarded(error, [&] { reader_of(reader).release(required(name, "name")); });
}
