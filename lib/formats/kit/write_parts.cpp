// Scans the parts into a sink, with padding.
#include "formats/kit/write_parts.h"

#include <algorithm>
#include <array>

#include "pipeline/scan.h"

namespace tensorctl {

void write_parts(std::span<const StoragePart> parts, std::uint64_t byte_size, Sink& sink, unsigned threads) {
  std::uint64_t position = 0;
  const auto pad_to = [&](std::uint64_t offset) {
    static constexpr std::array<std::byte, 4096> zeros{};
    while (position < offset) {
      const std::uint64_t count = std::min<std::uint64_t>(zeros.size(), offset - position);
      sink.write(Bytes(zeros).first(count));
      position += count;
    }
  };
  std::vector<ScanItem> items;
  items.reserve(parts.size());
  for (const StoragePart& part : parts) items.push_back({part.tensor_name, {part.bytes}});
  sink.reserve(byte_size);
  scan(items, {.threads = threads}, [&](const Piece& piece) {
    pad_to(parts[piece.item].offset);
    sink.write(piece.first);
    position += piece.first.size();
  });
  pad_to(byte_size);
}

}  // namespace tensorctl
