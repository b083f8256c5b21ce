#include "ops/hashes.h"

#include "codec/checksum.h"
#include "io/scan.h"
#include "tensorctl/content.h"

namespace tensorctl {

std::vector<std::string> hash_tensors(std::span<const Tensor* const> tensors, unsigned threads) {
  std::vector<ScanItem> items;
  items.reserve(tensors.size());
  for (const Tensor* tensor : tensors) items.push_back({tensor->name, {content_of(*tensor)}});

  std::vector<std::string> hashes(tensors.size());
  ContentHasher hasher;
  // A tensor of one piece is hashed on any thread. A longer one has to be hashed in order.
  scan(
      items, {.threads = threads},
      [](const Piece& piece) { return piece.index == 0 && piece.is_last ? content_hash(piece.first) : std::string(); },
      [&](const Piece& piece, std::string& whole) {
        if (whole.empty()) hasher.add(piece.first);
        if (piece.is_last) hashes[piece.item] = whole.empty() ? hasher.take() : std::move(whole);
      });
  return hashes;
}

}  // namespace tensorctl
