// Plans and carries out the reading of one tensor.
#pragma once

#include "pipeline/workers.h"
#include "tensorctl/reader.h"

namespace tensorctl::embedded {

/// What a caller's ReadOptions come to for one tensor.
struct Request {
  DType dtype = DType::f32;
  /// The shape of the rows that were asked for.
  Shape shape{};
  /// All of the tensor, row-major and in `dtype`.
  StoragePtr content{};
  /// Where those rows lie in `content`.
  ByteRange range{};

  [[nodiscard]] bool is_whole() const { return range.size() == content->size(); }
};

/// Reads no values. Throws Error: invalid_argument, unsupported.
[[nodiscard]] Request plan_request(const Tensor& tensor, const ReadOptions& options);

/// The verified bytes where they lie in memory already, at whatever alignment.
[[nodiscard]] std::optional<Bytes> find_in_place(const Request& request, const Workers& workers);

/// `into` has the size of the range.
void decode_into(const Request& request, MutableBytes into, const Workers& workers);

/// The alignment that a C array of this dtype needs.
[[nodiscard]] std::size_t element_alignment(DType dtype);

[[nodiscard]] inline bool is_aligned(Bytes bytes, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(bytes.data()) % alignment == 0;
}

}  // namespace tensorctl::embedded
