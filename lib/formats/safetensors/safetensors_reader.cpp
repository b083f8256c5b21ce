// Checks that the entries cover the data, or salvages those that are whole.
#include "formats/safetensors/safetensors_reader.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "core/ascii.h"
#include "core/buffer.h"
#include "core/checked.h"
#include "formats/kit/file_names.h"
#include "formats/safetensors/safetensors_header.h"
#include "formats/safetensors/saved_offsets.h"

namespace tensorctl::safetensors {
namespace {

constexpr std::uint64_t length_bytes = sizeof(std::uint64_t);

std::uint64_t header_length(const Input& input) { return load_unaligned<std::uint64_t>(as_bytes(input.head).data()); }

bool probe(const Input& input) {
  if (input.head.size() <= length_bytes || header_length(input) < 2 || header_length(input) > UINT32_MAX) return false;
  const std::string_view json = without_leading_space(std::string_view(input.head).substr(length_bytes));
  return json.empty() || json.front() == '{';
}

/// The entries are sorted by their place, and must cover the data with no gap and no overlap.
void check_tiling(const std::vector<Entry>& entries, std::uint64_t data_start, std::uint64_t file_size) {
  const Entry* previous = nullptr;
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.range.size() == 0) continue;
    in_tensor(entry.name, [&] {
      if (entry.range.begin < end)
        fail(ErrorCode::corrupt, "its bytes overlap those of {} (a faulty writer?)", quote(previous->name));
      if (entry.range.begin > end) {
        fail(ErrorCode::corrupt, "a gap of {} before it belongs to no tensor (a faulty writer?)",
             count_text(entry.range.begin - end, "byte"));
      }
    });
    previous = &entry;
    end = entry.range.end;
  }
  const std::uint64_t data_size = file_size - data_start;
  if (end < data_size) {
    fail(ErrorCode::corrupt, "trailing data: {} after the last tensor (a download that was resumed wrongly?)",
         count_text(data_size - end, "byte"));
  }
  if (end == data_size) return;
  const auto first_cut =
      std::find_if(entries.begin(), entries.end(), [&](const Entry& entry) { return entry.range.end > data_size; });
  in_tensor(first_cut->name, [&] { fail_cut_off("it is cut off: the data", checked_add(data_start, end), file_size); });
}

/// Drops the entries whose bytes are not there or not theirs alone. They are sorted by their place.
void salvage_entries(std::vector<Entry>& entries, std::uint64_t data_size, const Input& input, Origin& origin) {
  std::vector<std::string> faults(entries.size());
  std::uint64_t end = 0;
  std::uint64_t unused = 0;
  for (std::size_t index = 0, furthest = 0; index < entries.size(); ++index) {
    const ByteRange range = entries[index].range;
    if (range.size() == 0) continue;
    if (range.end > data_size) {
      faults[index] = "it is cut off";
      if (range.begin <= end) end = std::max(end, data_size);
      continue;
    }
    if (range.begin < end) {
      faults[index] = "its bytes overlap those of another tensor";
      faults[furthest] = faults[index];
    } else {
      unused += range.begin - end;
    }
    if (range.end > end) furthest = index;
    end = std::max(end, range.end);
  }
  unused += data_size - end;
  if (unused != 0) {
    origin.unread.push_back(
        input.unread(text("{} outside every tensor; safetensors has no checksums to show that the rest is right",
                          count_text(unused, "byte")),
                     unused));
  }
  std::vector<Entry> sound;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (faults[index].empty()) {
      sound.push_back(std::move(entries[index]));
    } else {
      origin.lost.push_back({std::move(entries[index].name), std::move(faults[index])});
    }
  }
  entries = std::move(sound);
}

Checkpoint open(const Input& input) {
  Checkpoint checkpoint = read_stored_tensors(input);
  require_whole_tensors(input, checkpoint);
  return checkpoint;
}

/// So that going through the tensors reads the file from start to end. Entries at one place keep their order.
void put_in_file_order(std::vector<Entry>& entries) {
  // Sorting pointers takes a fraction of the code that sorting the entries would.
  const auto by_place = [](const Entry* left, const Entry* right) {
    return std::tuple(left->range.begin, left->range.end, left) <
           std::tuple(right->range.begin, right->range.end, right);
  };
  std::vector<Entry*> order(entries.size());
  std::iota(order.begin(), order.end(), entries.data());
  if (std::is_sorted(order.begin(), order.end(), by_place)) return;
  std::sort(order.begin(), order.end(), by_place);
  std::vector<Entry> sorted(entries.size());
  std::transform(order.begin(), order.end(), sorted.begin(), [](Entry* entry) { return std::move(*entry); });
  entries = std::move(sorted);
}

}  // namespace

Checkpoint read_stored_tensors(const Input& input) {
  if (!probe(input)) fail(ErrorCode::corrupt, "it is not a safetensors file (incomplete download?)");
  const std::uint64_t data_start = length_bytes + header_length(input);
  if (data_start > input.file->size()) fail_cut_off("the header", data_start, input.file->size());
  const Limits& limits = input.options.limits;
  check_limit(header_length(input), limits.max_index_bytes, "the size of the header", "max_index_bytes");
  Header header = parse_header(as_text(Scratch().fetch(*input.file, length_bytes, header_length(input))), limits);

  put_in_file_order(header.entries);
  Checkpoint checkpoint;
  if (input.options.salvage) {
    salvage_entries(header.entries, input.file->size() - data_start, input, checkpoint.origin);
  } else {
    check_tiling(header.entries, data_start, input.file->size());
  }

  checkpoint.reserve(header.entries.size());
  for (Entry& entry : header.entries) {
    StoragePtr storage = entry.range.size() == 0
                             ? nullptr
                             : slice_storage(input.file, data_start + entry.range.begin, entry.range.size());
    checkpoint.add({.name = std::move(entry.name),
                    .dtype = entry.dtype,
                    .shape = std::move(entry.shape),
                    .storage = std::move(storage)},
                   limits);
  }
  checkpoint.metadata = std::move(header.metadata);
  checkpoint.origin.files.push_back(input.source_file(false));
  return checkpoint;
}

const InputFormat input_format{.name = "safetensors", .evidence = Evidence::header, .probe = probe, .open = open};

}  // namespace tensorctl::safetensors
