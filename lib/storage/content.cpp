// Stacks the lazy storages that give a tensor's plain values.
#include "tensorctl/content.h"

#include "core/checked.h"
#include "numeric/numbers.h"
#include "storage/views.h"

namespace tensorctl {

StoragePtr content_of(const Tensor& tensor) {
  validate(tensor, no_limits);
  StoragePtr stored = tensor.sparse ? densified(tensor) : gathered(tensor);
  return sign_flipped(std::move(stored), tensor.dtype, tensor.conjugate, tensor.negate);
}

void read_into(const Tensor& tensor, MutableBytes into) {
  in_tensor(tensor.name, [&] {
    const StoragePtr content = content_of(tensor);
    if (into.size() != content->size()) {
      fail(ErrorCode::invalid_argument, "it has {} bytes, but the buffer has {}", content->size(), into.size());
    }
    content->read(0, into);
    content->confirm_reads();
    content->release_caches();
  });
}

void require_dtype(const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype) return;
  in_tensor(tensor.name, [&] {
    fail(ErrorCode::invalid_argument, "its dtype is {}, not {}", to_string(tensor.dtype), to_string(dtype));
  });
}

std::vector<std::string> read_strings(const Tensor& tensor) {
  require_dtype(tensor, DType::string);
  std::vector<std::byte> bytes(tensor.byte_size());
  read_into(tensor, bytes);
  return in_tensor(tensor.name, [&] {
    ByteReader reader(bytes, "the string data");
    std::vector<std::string> strings(tensor.element_count());
    for (std::string& string : strings) string = as_text(reader.take(reader.read<std::uint64_t>()));
    if (reader.remaining() != 0)
      fail(ErrorCode::corrupt, "{} follow the last string", count_text(reader.remaining(), "byte"));
    return strings;
  });
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (dtype == tensor.dtype) return tensor;
  if (!is_cast_target(dtype) || !(decodes_to_f32(tensor.dtype) || tensor.dtype == DType::f64)) {
    in_tensor(tensor.name,
              [&] { fail(ErrorCode::unsupported, "cannot cast {} to {}", to_string(tensor.dtype), to_string(dtype)); });
  }
  Tensor result = make_tensor(tensor.name, dtype, tensor.shape,
                              converted(content_of(tensor), tensor.dtype, dtype, tensor.element_count()));
  result.placement = tensor.placement;
  result.original_name = tensor.original_name;
  result.residue = tensor.residue;
  return result;
}

}  // namespace tensorctl
