// Hands the pieces of many requests to the threads, and finishes each request with its last piece.
#include "reader/batch.h"

#include <algorithm>

#include "core/fail.h"

namespace tensorctl::embedded {
namespace {

class CallersBuffers final : public TransferTarget {
 public:
  explicit CallersBuffers(std::span<const MutableBytes> buffers) : buffers_(buffers) {}

  [[nodiscard]] MutableBytes buffer_for(std::size_t tensor, std::uint64_t offset, std::size_t byte_size) override {
    return buffers_[tensor].subspan(offset, byte_size);
  }

 private:
  std::span<const MutableBytes> buffers_;
};

}  // namespace

Batch::Batch(const Checkpoint& checkpoint, std::span<const ReadRequest> requests)
    : asked_(requests), planned_(requests.size()), first_pieces_(requests.size() + 1), pieces_read_(requests.size()) {
  for (std::size_t index = 0; index < requests.size(); ++index) {
    const Tensor& tensor = checkpoint.at(requests[index].name);
    planned_[index] = in_tensor(tensor.name, [&] { return plan_request(tensor, requests[index].options); });
    first_pieces_[index + 1] = first_pieces_[index] + planned_[index].piece_count();
  }
}

void Batch::read(TransferTarget& target, const Workers& workers) {
  workers.for_each(first_pieces_.back(), [&](std::size_t number) { read_piece(number, target); });
}

void Batch::read(std::span<const MutableBytes> buffers, const Workers& workers) {
  if (buffers.size() != planned_.size()) {
    fail(ErrorCode::invalid_argument, "{} came with {}", count_text(planned_.size(), "request"),
         count_text(buffers.size(), "buffer"));
  }
  for (std::size_t index = 0; index < buffers.size(); ++index)
    in_tensor(asked_[index].name, [&] { planned_[index].require_size(buffers[index].size()); });
  CallersBuffers target(buffers);
  read(target, workers);
}

void Batch::read_piece(std::size_t number, TransferTarget& target) {
  const auto after = std::upper_bound(first_pieces_.begin(), first_pieces_.end(), number);
  const auto index = static_cast<std::size_t>(after - first_pieces_.begin()) - 1;
  const Request& request = planned_[index];
  in_tensor(asked_[index].name, [&] {
    const ByteRange piece = request.piece(number - first_pieces_[index]);
    const std::uint64_t offset = piece.begin - request.range.begin;
    const MutableBytes lent = target.buffer_for(index, offset, piece.size());
    if (lent.size() < piece.size())
      fail(ErrorCode::invalid_argument, "the target lent {} bytes for a piece of {}", lent.size(), piece.size());
    request.content->read(piece.begin, lent.first(piece.size()));
    target.take(index, offset, lent.first(piece.size()));
    if (++pieces_read_[index] != request.piece_count()) return;
    request.content->confirm_reads();
    // Otherwise every transposed or sparse tensor would hold its memory to the end.
    request.content->release_caches();
  });
}

}  // namespace tensorctl::embedded
