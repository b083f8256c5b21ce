// Plans and carries out the reading of one tensor.
#pragma once

#include "pipeline/workers.h"
#include "tensorctl/reader.h"

namespace tensorctl::embedded {

/// What a caller's ReadOptions come to for one tensor.
struct Request {
  DType dtype = DType::f32;
  /// The shape of what was asked for.
  Shape shape{};
  /// Row-major and in `dtype`: all of the tensor, unless `is_cut_out`.
  StoragePtr content{};
  /// Where the values lie in `content`.
  ByteRange range{};
  /// The slice is more than a range of rows, so `content` has nothing else.
  bool is_cut_out = false;
  /// The size of a piece that neither end of the range cuts short.
  std::uint64_t piece_bytes = 0;

  [[nodiscard]] bool is_whole() const { return !is_cut_out && range.size() == content->size(); }

  /// The range in pieces for threads. Each starts at a chunk of the file where it can, so that none is decoded twice.
  [[nodiscard]] std::size_t piece_count() const;
  [[nodiscard]] ByteRange piece(std::size_t index) const;

  /// Throws Error (invalid_argument) unless a buffer of this size is the right one.
  void require_size(std::size_t buffer_bytes) const;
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
