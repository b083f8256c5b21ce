// The checks behind typed access.
#include "tensorctl/tensor_view.h"

#include "core/checked.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

std::vector<std::string_view> TensorView::strings() const {
  require(DType::string);
  ByteReader reader(bytes, "the string data");
  std::vector<std::string_view> elements;
  for (const std::uint64_t count = element_count(shape); elements.size() < count;) {
    elements.push_back(as_text(reader.take(reader.read<std::uint64_t>())));
  }
  if (reader.remaining() != 0) {
    fail(ErrorCode::corrupt, "{} follow the last string", count_text(reader.remaining(), "byte"));
  }
  return elements;
}

void TensorView::require(DType expected) const {
  if (dtype != expected) {
    fail(ErrorCode::invalid_argument, "the tensor's dtype is {}, not {}", to_string(dtype), to_string(expected));
  }
}

}  // namespace tensorctl
