// Accounts for the bytes of a data file: a reader claims what it has placed, and what is left is unread.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// True for the zeros that align what follows them: fewer than the power of two at whose multiple they end.
[[nodiscard]] bool is_padding(const Storage& file, ByteRange gap);

class ClaimedRanges {
 public:
  /// Ranges may come in any order, overlap, and reach past the end of the file.
  void claim(std::uint64_t offset, std::uint64_t byte_size);
  void claim_all_of(const ClaimedRanges& other);

  /// What is neither claimed nor padding, in the order of the file. Reads only gaps that could be padding.
  [[nodiscard]] std::vector<ByteRange> unclaimed(const Storage& file) const;
  /// Adds one entry to origin.unread for all of that, if there is any.
  void report(const Storage& file, const std::string& label, Origin& origin) const;

 private:
  std::vector<ByteRange> ranges_;
};

}  // namespace tensorctl
