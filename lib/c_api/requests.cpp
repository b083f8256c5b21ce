// The options of a read, and the C functions that read many tensors at once.
#include "c_api/requests.h"

#include <new>
#include <system_error>

namespace tensorctl::c_api {
namespace {

static_assert(std::size_t{TENSORCTL_MOST_PIECE_BYTES} == Reader::most_piece_bytes);

class TargetInC final : public TransferTarget {
 public:
  explicit TargetInC(const tensorctl_target* given)
      : target_(options_or_defaults(required(given, "target"), offsetof(tensorctl_target, take) + sizeof given->take)) {
    required(target_.buffer_for, "buffer_for");
  }

  [[nodiscard]] MutableBytes buffer_for(std::size_t tensor, std::uint64_t offset, std::size_t byte_size) override {
    void* buffer = target_.buffer_for(target_.context, tensor, offset, byte_size);
    if (buffer == nullptr) throw std::bad_alloc();
    return {static_cast<std::byte*>(buffer), byte_size};
  }

  void take(std::size_t tensor, std::uint64_t offset, Bytes piece) override {
    if (target_.take == nullptr) return;
    if (const int number = target_.take(target_.context, tensor, offset, piece.data(), piece.size()); number != 0) {
      fail(ErrorCode::io, "the target did not take the piece at byte {}: {}", offset,
           std::generic_category().message(number));
    }
  }

 private:
  tensorctl_target target_;
};

}  // namespace

ReadOptions read_options(const tensorctl_read_options* given) {
  const auto options = options_or_defaults(given, offsetof(tensorctl_read_options, row_end) + sizeof(uint64_t));
  ReadOptions result;
  switch (options.read_as) {
    case TENSORCTL_AS_DECLARED: break;
    case TENSORCTL_AS_STORED: result.as = ReadAs::stored; break;
    case TENSORCTL_AS_F32: result.as = ReadAs::f32; break;
    default: fail(ErrorCode::invalid_argument, "read_as is {}, which is no TENSORCTL_AS_ value", options.read_as);
  }
  if (options.by_rows != 0) {
    result.rows = RowRange{options.row_begin, options.row_end};
  } else if (options.row_begin != 0 || options.row_end != 0) {
    fail(ErrorCode::invalid_argument, "rows are given, but by_rows is 0");
  }
  if (options.slice_count != 0) {
    for (const tensorctl_slice& slice : std::span(required(options.slices, "slices"), options.slice_count))
      result.slices.push_back({slice.axis, slice.begin, slice.end});
  }
  if (options.cast != 0) result.cast = dtype_from_c(options.cast);
  return result;
}

std::vector<ReadRequest> read_requests(const tensorctl_request* given, std::size_t count) {
  if (count != 0) required(given, "requests");
  std::vector<ReadRequest> requests(count);
  for (std::size_t index = 0; index < count; ++index) {
    requests[index].name = required(given[index].name, "name");
    requests[index].options = in_tensor(requests[index].name, [&] { return read_options(given[index].options); });
  }
  return requests;
}

}  // namespace tensorctl::c_api

using namespace tensorctl;
using namespace tensorctl::c_api;

tensorctl_status tensorctl_read_many(const tensorctl_reader* reader, const tensorctl_request* requests, size_t count,
                                     tensorctl_error* error) {
  return guarded(error, [&] {
    const std::vector<ReadRequest> asked = read_requests(requests, count);
    std::vector<MutableBytes> buffers(count);
    for (std::size_t index = 0; index < count; ++index)
      buffers[index] = buffer_from_c(requests[index].into, requests[index].byte_size);
    reader_of(reader).read_many(asked, buffers);
  });
}

tensorctl_status tensorctl_read_many_to(const tensorctl_reader* reader, const tensorctl_request* requests, size_t count,
                                        const tensorctl_target* target, tensorctl_error* error) {
  return guarded(error, [&] {
    TargetInC adapter(target);
    reader_of(reader).read_many(read_requests(requests, count), adapter);
  });
}
