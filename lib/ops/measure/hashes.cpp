// Hashes tensors and gathers their statistics, in one scan.
#include "ops/measure/hashes.h"

#include <algorithm>
#include <numeric>

#include "codec/checksum.h"
#include "core/checked.h"
#include "io/read_hints.h"
#include "numeric/numbers.h"
#include "numeric/real_parts.h"
#include "numeric/summary.h"
#include "pipeline/side_by_side.h"
#include "storage/ties.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

struct PieceDigest {
  std::string whole_hash;
  std::unique_ptr<Statistics> statistics;
};

bool has_statistics(const Tensor& tensor) { return decodes_to_f64(real_part_of(tensor.dtype)); }

Statistics summarise_piece(const Tensor& tensor, const Piece& piece) {
  const std::uint64_t step = elements_per_piece(tensor.dtype);
  const std::uint64_t count = std::min(step, tensor.element_count() - piece.index * step);
  return summarise_elements(real_part_of(tensor.dtype), piece.first.data(), count * real_parts_in(tensor.dtype));
}

struct ItemRange {
  std::size_t first = 0;
  std::size_t count = 0;
};

void digest_range(std::span<const Tensor* const> tensors, std::span<const ScanItem> items, ItemRange range,
                  const DigestOptions& options, unsigned threads, std::span<Digest> digests) {
  // A tensor of one piece is hashed on any thread. A longer one has to be hashed in order.
  const auto work = [&](const Piece& piece) {
    PieceDigest result;
    if (options.hash && piece.index == 0 && piece.is_last) result.whole_hash = content_hash(piece.first);
    if (digests[range.first + piece.item].statistics)
      result.statistics = std::make_unique<Statistics>(summarise_piece(*tensors[range.first + piece.item], piece));
    return result;
  };
  ContentHasher hasher;
  const auto finish = [&](const Piece& piece, PieceDigest& result) {
    Digest& digest = digests[range.first + piece.item];
    if (result.statistics) digest.statistics->add(*result.statistics);
    if (!options.hash) return;
    if (result.whole_hash.empty()) {
      // A tensor that failed halfway has left its start behind.
      if (piece.index == 0) hasher = ContentHasher();
      hasher.add(piece.first);
    }
    if (piece.is_last) digest.hash = result.whole_hash.empty() ? hasher.take() : std::move(result.whole_hash);
  };
  ScanOptions scanning{.threads = threads};
  if (options.on_error)
    scanning.on_error = [&](std::size_t item, const Error& error) { options.on_error(range.first + item, error); };
  scan(items.subspan(range.first, range.count), scanning, work, finish);
}

std::vector<ItemRange> split_into_runs(std::span<const ScanItem> items, std::uint64_t least_bytes) {
  std::vector<ItemRange> runs;
  std::uint64_t filled = least_bytes;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (filled >= least_bytes) {
      runs.push_back({index, 0});
      filled = 0;
    }
    ++runs.back().count;
    filled += items[index].first.bytes->size();
  }
  return runs;
}

/// It may call `options.on_error` from several threads at once.
std::vector<Digest> digest_each(std::span<const Tensor* const> tensors, const DigestOptions& options) {
  std::vector<Digest> digests(tensors.size());
  std::vector<ScanItem> items;
  items.reserve(tensors.size());
  for (const Tensor* tensor : tensors) {
    ScanInput input{borrow_storage({})};
    if (options.statistics && has_statistics(*tensor)) {
      digests[items.size()].statistics = std::make_shared<Statistics>();
      input = {content_of(*tensor), bytes_of_elements(tensor->dtype, elements_per_piece(tensor->dtype))};
    } else if (options.hash) {
      input = {content_of(*tensor)};
    }
    items.push_back({tensor->name, std::move(input)});
  }
  const unsigned threads = thread_count(options.threads);
  std::uint64_t total_bytes = 0;
  std::uint64_t largest = 1;
  for (const ScanItem& item : items) {
    total_bytes += item.first.bytes->size();
    largest = std::max(largest, item.first.bytes->size());
  }
  const auto lanes = static_cast<unsigned>(std::min<std::uint64_t>(threads, total_bytes / largest));
  const auto is_plain = [](const Tensor* tensor) { return !tensor->sparse && tensor->is_contiguous(); };
  if (!options.hash || lanes < 2 || WholeFileCheck::is_under_way() ||
      !std::all_of(tensors.begin(), tensors.end(), is_plain) || !is_quick_to_read_anywhere(items)) {
    digest_range(tensors, items, {0, items.size()}, options, threads, digests);
    return digests;
  }
  // Several runs for each lane, so that they end at about the same time.
  const std::vector<ItemRange> runs = split_into_runs(items, total_bytes / lanes / 8);
  run_side_by_side(runs.size(), lanes, threads, total_bytes, [&](std::size_t run, unsigned own_threads) {
    digest_range(tensors, items, runs[run], options, own_threads, digests);
  });
  return digests;
}

}  // namespace

std::vector<Digest> digest_tensors(std::span<const Tensor> tensors, const DigestOptions& options) {
  const std::vector<std::size_t> leaders = tie_leaders(tensors);
  std::vector<const Tensor*> distinct;
  std::vector<std::size_t> place(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    place[index] = leaders[index] == index ? distinct.size() : place[leaders[index]];
    if (leaders[index] == index) distinct.push_back(&tensors[index]);
  }

  std::vector<std::unique_ptr<Error>> errors(distinct.size());
  DigestOptions own = options;
  if (options.on_error)
    own.on_error = [&](std::size_t item, const Error& error) { errors[item] = std::make_unique<Error>(error); };
  const std::vector<Digest> found = digest_each(distinct, own);
  std::vector<Digest> digests(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    digests[index] = found[place[index]];
    if (errors[place[index]]) options.on_error(index, *errors[place[index]]);
  }
  return digests;
}

std::vector<std::string> hash_tensors(std::span<const Tensor* const> tensors, unsigned threads) {
  std::vector<std::string> hashes;
  hashes.reserve(tensors.size());
  for (Digest& digest : digest_each(tensors, {.hash = true, .threads = threads}))
    hashes.push_back(std::move(digest.hash));
  return hashes;
}

std::string fingerprint_of(std::span<const Tensor> tensors, std::span<const Digest> digests) {
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](std::size_t left, std::size_t right) { return tensors[left].name < tensors[right].name; });
  ContentHasher hasher;
  const auto add = [&](const auto& items) {
    const Bytes bytes = std::as_bytes(std::span(items));
    const std::uint64_t size = bytes.size();
    hasher.add(std::as_bytes(std::span(&size, 1)));
    if (size != 0) hasher.add(bytes);
  };
  for (const std::size_t index : order) {
    const Tensor& tensor = tensors[index];
    add(tensor.name);
    add(to_string(tensor.dtype));
    add(tensor.shape);
    add(digests[index].hash);
    const Quantization quantization = tensor.quantization ? *tensor.quantization : Quantization();
    add(quantization.scales);
    add(quantization.zero_points);
    add(quantization.axis ? Shape{*quantization.axis} : Shape());
  }
  return hasher.take();
}

std::optional<Statistics> statistics_of(const Tensor& tensor, unsigned threads) {
  const Digest digest = digest_tensors({&tensor, 1}, {.statistics = true, .threads = threads}).front();
  return digest.statistics ? std::optional(*digest.statistics) : std::nullopt;
}

}  // namespace tensorctl
