// Reads many tensors at once.
#pragma once

#include <atomic>
#include <vector>

#include "reader/request.h"

namespace tensorctl::embedded {

/// The pieces of all requests as one list, so that small tensors keep the threads as busy as large ones do.
class Batch {
 public:
  /// Reads no values. `requests` must outlive it. Throws Error: not_found, invalid_argument, unsupported.
  Batch(const Checkpoint& checkpoint, std::span<const ReadRequest> requests);

  /// A batch is read once, by either of these. The second throws Error (invalid_argument) for a wrong buffer.
  void read(TransferTarget& target, const Workers& workers);
  void read(std::span<const MutableBytes> buffers, const Workers& workers);

 private:
  void read_piece(std::size_t number, TransferTarget& target);

  std::span<const ReadRequest> asked_;
  std::vector<Request> planned_;
  // Where the pieces of each request start in the list, and last where it ends.
  std::vector<std::size_t> first_pieces_;
  std::vector<std::atomic<std::size_t>> pieces_read_;
};

}  // namespace tensorctl::embedded
