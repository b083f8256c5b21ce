// The system lets one thread at a time write to a file, so only several files keep many cores busy.
#include "formats/kit/write_shards.h"

#include <algorithm>

#include "io/read_hints.h"
#include "pipeline/side_by_side.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

bool suits_side_by_side(std::span<const std::vector<const Tensor*>> shards) {
  std::vector<ScanItem> items;
  for (const std::vector<const Tensor*>& shard : shards) {
    for (const Tensor* tensor : shard) {
      // Each view that is being gathered holds a band of it in memory.
      if (tensor->sparse || !tensor->is_contiguous()) return false;
      items.push_back({tensor->name, {content_of(*tensor)}});
    }
  }
  return !WholeFileCheck::is_under_way() && is_quick_to_read_anywhere(items);
}

}  // namespace

void write_shards(std::span<const Key> files, std::span<const std::vector<const Tensor*>> shards, const Output& output,
                  const std::function<void(std::size_t, Sink&, unsigned)>& write) {
  const unsigned threads = thread_count(output.options.threads);
  if (threads == 1 || !output.transaction.can_write_side_by_side() || !suits_side_by_side(shards)) {
    for (std::size_t index = 0; index < files.size(); ++index)
      write(index, output.transaction.create(files[index]), threads);
    return;
  }
  // More would gain little, and a process may have few descriptors.
  constexpr std::size_t most_open_files = 32;
  for (std::size_t first = 0; first < files.size(); first += most_open_files) {
    const std::size_t count = std::min(most_open_files, files.size() - first);
    std::uint64_t total_bytes = 0;
    for (const std::vector<const Tensor*>& shard : shards.subspan(first, count)) {
      for (const Tensor* tensor : shard) total_bytes += tensor->byte_size();
    }
    const std::vector<Sink*> sinks = output.transaction.create_several(files.subspan(first, count));
    run_side_by_side(count, std::min(threads, static_cast<unsigned>(count)), threads, total_bytes,
                     [&](std::size_t job, unsigned own_threads) { write(first + job, *sinks[job], own_threads); });
  }
}

}  // namespace tensorctl
