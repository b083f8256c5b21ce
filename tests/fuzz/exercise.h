// What the fuzzers do with a checkpoint that opened. An Error is a refusal; any other exception is a finding.
#pragma once

#include <algorithm>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "tensorctl/tensorctl.h"

namespace tensorctl::fuzz {

inline constexpr std::uint64_t most_bytes_read = 1 << 14;
inline constexpr std::size_t most_tensors_read = 100;

/// Reads both ends of each tensor, since a few bytes may stand for terabytes.
inline void read_ends(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors().first(std::min(most_tensors_read, checkpoint.tensors().size()))) {
    try {
      const StoragePtr content = content_of(tensor);
      std::vector<std::byte> bytes(std::min(content->size(), most_bytes_read));
      content->read(0, bytes);
      content->read(content->size() - bytes.size(), bytes);
      if (content->size() > most_bytes_read) continue;
      content->confirm_reads();
      if (tensor.dtype == DType::string) static_cast<void>(read_strings(tensor));
    } catch (const Error&) {
      // The other tensors may still be read.
    }
  }
}

inline bool is_small(const Tensor& tensor) {
  if (tensor.byte_size() > most_bytes_read || (tensor.storage && tensor.storage->size() > 1 << 20)) return false;
  return !tensor.sparse || (is_small(tensor.sparse->values) && is_small(tensor.sparse->indices) &&
                            (!tensor.sparse->starts || is_small(*tensor.sparse->starts)));
}

inline std::multiset<std::string> hashes_in(const Checkpoint& checkpoint, bool with_statistics = false) {
  std::multiset<std::string> hashes;
  for (const TensorSummary& tensor :
       inspect(checkpoint, {.hash = true, .statistics = with_statistics, .threads = 1}).tensors) {
    hashes.insert(tensor.xxh128);
  }
  return hashes;
}

/// What `convert` accepts must open again, with the same values.
inline void check_round_trip(const Checkpoint& checkpoint, const std::filesystem::path& output,
                             const ConvertOptions& options) {
  const std::multiset<std::string> expected = hashes_in(checkpoint, true);
  convert(checkpoint, output, options);
  try {
    // A graph that uses a constant twice may get two copies of it.
    const std::multiset<std::string> found = hashes_in(load(output));
    if (!std::includes(found.begin(), found.end(), expected.begin(), expected.end()))
      throw std::logic_error("the values changed in " + options.format);
  } catch (const Error& error) {
    throw std::logic_error(options.format + " does not read back: " + error.what());
  }
}

/// `choice` picks what to do, so that each input stays quick. `scratch` is an empty folder.
inline void exercise(Checkpoint checkpoint, std::size_t choice, const std::filesystem::path& scratch) {
  read_ends(checkpoint);
  static_cast<void>(to_string(checkpoint.metadata));
  const std::span<const Tensor> tensors = checkpoint.tensors();
  if (tensors.size() > most_tensors_read || !std::all_of(tensors.begin(), tensors.end(), is_small)) return;

  checkpoint.origin.folder.clear();
  ConvertOptions options{.format = "tckpt", .save = {.sync = false, .threads = 1}};
  const std::string own = !checkpoint.residue.format.empty() ? checkpoint.residue.format
                          : checkpoint.graph                 ? checkpoint.graph->residue.format
                                                             : checkpoint.origin.format;
  switch (choice % 8) {
    case 0:
      options.save.compression = static_cast<Compression>(choice / 8 % 3);
      return check_round_trip(checkpoint, scratch / "out", options);
    case 1: options.format = own; break;
    case 2: options.format = output_formats()[choice / 8 % output_formats().size()]; break;
    case 3:
      if (checkpoint.graph) static_cast<void>(graph_text(*checkpoint.graph) + graph_dot(*checkpoint.graph));
      if (!tensors.empty()) static_cast<void>(to_string(read_excerpt(tensors[choice / 8 % tensors.size()])));
      // What was not read, or was lost in salvaging, makes it incomplete instead of equal.
      if (diff(checkpoint, checkpoint, {.threads = 1}).verdict == DiffVerdict::different)
        throw std::logic_error("it differs from itself");
      return;
    default: return;
  }
  check_round_trip(checkpoint, scratch / (options.format == "tensorflow" ? "out.index" : "out"), options);
}

}  // namespace tensorctl::fuzz
