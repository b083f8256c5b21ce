// Works out the range and dtype, and decodes on the reader's threads.
#include "reader/request.h"

#include <algorithm>

#include "core/checked.h"
#include "numeric/numbers.h"
#include "pipeline/scan.h"
#include "reader/slices.h"
#include "storage/converted.h"
#include "tensorctl/content.h"

namespace tensorctl::embedded {
namespace {

DType dtype_to_read(const Tensor& tensor, DType stored, const ReadOptions& options) {
  if (options.cast) {
    if (options.as != ReadAs::declared) fail(ErrorCode::invalid_argument, "a cast cannot be combined with \"as\"");
    const bool is_castable = is_cast_target(*options.cast) && (decodes_to_f32(stored) || stored == DType::f64);
    if (*options.cast != tensor.dtype && !is_castable)
      fail(ErrorCode::unsupported, "cannot cast {} to {}", to_string(tensor.dtype), to_string(*options.cast));
    return *options.cast;
  }
  if (options.as != ReadAs::f32) return options.as == ReadAs::stored ? stored : tensor.dtype;
  if (!decodes_to_f32(stored)) {
    fail(ErrorCode::unsupported, "{} cannot be widened to f32; read it in its own dtype", to_string(tensor.dtype));
  }
  return DType::f32;
}

void take_rows(Request& request, RowRange rows) {
  const auto row_count = static_cast<std::uint64_t>(request.shape.front());
  if (rows.end - rows.begin == row_count) return;
  const DTypeInfo& type = info(request.dtype);
  if (type.kind == DTypeKind::string) fail(ErrorCode::unsupported, "strings cannot be read by rows");

  const std::uint64_t row_elements = element_count(std::span(request.shape).subspan(1));
  const auto offset_of = [&](std::uint64_t row) {
    if (row == row_count) return request.content->size();
    if (row * row_elements % type.block_elements != 0) {
      fail(ErrorCode::unsupported, "row {} starts inside a block of {} {} values", row, type.block_elements, type.name);
    }
    return row * row_elements / type.block_elements * type.block_bytes;
  };
  request.range = {offset_of(rows.begin), offset_of(rows.end)};
  request.shape.front() = static_cast<std::int64_t>(rows.end - rows.begin);
}

/// One chunk of the file, after any widening.
std::uint64_t piece_bytes_of(DType stored, DType dtype) {
  static_assert(chunk_bytes * sizeof(double) / 2 <= Reader::most_piece_bytes);
  return chunk_bytes * (stored == dtype ? 1U : std::max(1U, info(dtype).block_bytes / 2U));
}

/// Calls `work` on parts of the range, on several threads where that is allowed and worth it.
void in_steps(const Request& request, const Workers& workers, const std::function<void(ByteRange)>& work) {
  if (request.range.size() <= chunk_bytes || !workers.can_help()) return work(request.range);
  workers.for_each(request.piece_count(), [&](std::size_t index) { work(request.piece(index)); });
}

}  // namespace

std::size_t Request::piece_count() const {
  return range.size() == 0 ? 0 : (range.end - 1) / piece_bytes + 1 - range.begin / piece_bytes;
}

ByteRange Request::piece(std::size_t index) const {
  const std::uint64_t start = (range.begin / piece_bytes + index) * piece_bytes;
  return {std::max(range.begin, start), std::min(range.end, start + piece_bytes)};
}

void Request::require_size(std::size_t buffer_bytes) const {
  if (buffer_bytes == range.size()) return;
  fail(ErrorCode::invalid_argument, "{} {} has {} bytes, but the buffer has {}", to_string(dtype), shape_text(shape),
       range.size(), buffer_bytes);
}

Request plan_request(const Tensor& tensor, const ReadOptions& options) {
  const Tensor stored = as_stored(tensor);
  const DType dtype = dtype_to_read(tensor, stored.dtype, options);
  const std::vector<RowRange> box = box_to_read(tensor.shape, options);
  Request request{.dtype = dtype,
                  .shape = box.size() > 1 ? shape_of(box) : tensor.shape,
                  .is_cut_out = box.size() > 1,
                  .piece_bytes = piece_bytes_of(stored.dtype, dtype)};
  if (request.is_cut_out) {
    request.content = content_in_box(stored, box, dtype);
  } else {
    request.content = dtype == tensor.dtype ? content_of(tensor) : content_of(cast(stored, dtype));
  }
  request.range = {0, request.content->size()};
  if (box.size() == 1) take_rows(request, box.front());
  return request;
}

std::optional<Bytes> find_in_place(const Request& request, const Workers& workers) {
  const Storage& content = *request.content;
  const auto find = [&](ByteRange part) { return content.find_mapped(part.begin, part.size()); };
  // Finding a part verifies it, and that is remembered.
  if (request.range.size() > chunk_bytes && workers.can_help() &&
      find({request.range.begin, request.range.begin + 1})) {
    in_steps(request, workers, find);
  }
  return find(request.range);
}

void decode_into(const Request& request, MutableBytes into, const Workers& workers) {
  const Storage& content = *request.content;
  in_steps(request, workers, [&](ByteRange part) {
    content.read(part.begin, into.subspan(part.begin - request.range.begin, part.size()));
  });
  content.confirm_reads();
}

std::size_t element_alignment(DType dtype) {
  const DTypeInfo& type = info(dtype);
  if (type.kind == DTypeKind::complex) return type.block_bytes / 2U;
  if (type.is_addressable()) return type.block_bytes;
  // The fields of a block are 32 bits at most.
  return type.kind == DTypeKind::block ? std::size_t{1} << std::min(2, std::countr_zero(type.block_bytes)) : 1;
}

}  // namespace tensorctl::embedded
