// Works out the range and dtype, and decodes on the reader's threads.
#include "reader/request.h"

#include <algorithm>

#include "core/checked.h"
#include "numeric/numbers.h"
#include "pipeline/scan.h"
#include "storage/converted.h"
#include "tensorctl/content.h"

namespace tensorctl::embedded {
namespace {

Tensor in_form(const Tensor& tensor, ReadAs as) {
  if (as == ReadAs::declared) return tensor;
  if (as == ReadAs::stored) return as_stored(tensor);
  if (tensor.dtype == DType::f32) return tensor;
  const Tensor stored = as_stored(tensor);
  if (!decodes_to_f32(stored.dtype)) {
    fail(ErrorCode::unsupported, "{} cannot be widened to f32; read it in its own dtype", to_string(tensor.dtype));
  }
  return cast(stored, DType::f32);
}

void take_rows(Request& request, RowRange rows) {
  if (request.shape.empty()) fail(ErrorCode::invalid_argument, "a scalar has no rows");
  const auto row_count = static_cast<std::uint64_t>(request.shape.front());
  if (rows.begin > rows.end || rows.end > row_count) {
    fail(ErrorCode::invalid_argument, "the rows {} to {} are outside the shape {}", rows.begin, rows.end,
         shape_text(request.shape));
  }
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
std::uint64_t step_of(const Request& request) {
  const DType stored = request.content->encoding().stored_dtype.value_or(request.dtype);
  return chunk_bytes * (stored == request.dtype ? 1U : std::max(1U, info(request.dtype).block_bytes / 2U));
}

/// Calls `work` on parts of the range, on several threads where that is allowed and worth it.
void in_steps(const Request& request, const Workers& workers, const std::function<void(ByteRange)>& work) {
  const ByteRange range = request.range;
  if (range.size() <= chunk_bytes || !workers.can_help()) return work(range);
  const std::uint64_t step = step_of(request);
  const std::uint64_t first = range.begin / step;
  workers.for_each((range.end - 1) / step + 1 - first, [&](std::size_t index) {
    work({std::max(range.begin, (first + index) * step), std::min(range.end, (first + index + 1) * step)});
  });
}

}  // namespace

Request plan_request(const Tensor& tensor, const ReadOptions& options) {
  Tensor form = in_form(tensor, options.as);
  Request request{.dtype = form.dtype, .content = content_of(form)};
  request.shape = std::move(form.shape);
  request.range = {0, request.content->size()};
  if (options.rows) take_rows(request, *options.rows);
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
