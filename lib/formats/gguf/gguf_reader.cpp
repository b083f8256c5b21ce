// Places each tensor in its file, and joins the parts of a split model.
#include "formats/gguf/gguf_reader.h"

#include <algorithm>
#include <map>

#include "core/checked.h"
#include "core/storages.h"
#include "formats/gguf/gguf_header.h"
#include "formats/gguf/gguf_types.h"
#include "formats/kit/claimed_ranges.h"
#include "formats/kit/file_names.h"
#include "io/read_hints.h"
#include "os/paths.h"
#include "storage/views.h"

namespace tensorctl::gguf {
namespace {

std::optional<std::uint64_t> find_count(const Header& header, std::string_view key) {
  const Value* value = header.metadata.find(key);
  if (value == nullptr) return std::nullopt;
  const auto* number = value->get_if<std::int64_t>();
  if (number == nullptr || *number < 0 || *number > UINT32_MAX) {
    fail(ErrorCode::corrupt, "{} is {}, which is not a count", key, printable(to_string(*value), 40));
  }
  return *number;
}

std::uint64_t padded(std::uint64_t size, std::uint64_t alignment) {
  return checked_add(size, gap_to_multiple(size, alignment));
}

/// Later parts of a split model often lack the key. The gguf package then pads them as it does the first, and
/// llama.cpp by the default, so only the layout can tell.
std::uint64_t alignment_of(const Header& header, std::uint64_t file_size, std::uint64_t of_first_part) {
  if (const std::optional<std::uint64_t> stated = find_count(header, alignment_key)) {
    if (*stated == 0) fail(ErrorCode::corrupt, "{} is 0", alignment_key);
    return *stated;
  }
  std::uint64_t data_bytes = 0;
  for (const TensorInfo& info : header.tensors) {
    if (info.offset != data_bytes) return default_alignment;
    data_bytes = padded(checked_add(data_bytes, info.tensor.byte_size()), of_first_part);
  }
  return checked_add(padded(header.byte_size, of_first_part), data_bytes) == file_size ? of_first_part
                                                                                       : default_alignment;
}

StoragePtr little_endian(StoragePtr stored, DType dtype, const Input& input, Origin& origin) {
  if (info(dtype).kind != DTypeKind::block && dtype != DType::bf16) return byte_swapped(std::move(stored), dtype);
  Error error(
      ErrorCode::unsupported,
      text("the {} tensors of a big-endian file cannot be read, since some tools swap their bytes and others do not",
           to_string(dtype)));
  if (std::find(origin.notes.begin(), origin.notes.end(), error.detail()) == origin.notes.end())
    origin.notes.push_back(error.detail());
  error.add_file(input.label);
  return unreadable_storage(stored->size(), std::move(error));
}

/// A tensor of blocks, whose size follows from a block size that writers have disagreed on.
struct BlockRange {
  /// Among the checkpoint's tensors.
  std::size_t position = 0;
  ByteRange bytes{};
};

/// A file records no sizes, so only the room that a tensor was given can show that its blocks are not ggml's.
void check_room(const Tensor& tensor, ByteRange bytes, std::uint64_t next_start, std::uint64_t alignment,
                const Storage& file) {
  const std::uint64_t room = next_start - bytes.begin;
  if (room >= bytes.size()) {
    const std::uint64_t end = bytes.begin + padded(bytes.size(), alignment);
    if (next_start <= end || is_padding(file, {end, next_start})) return;
    // After the last tensor anything may follow, so there the room must be just what somewhat larger blocks take.
    const std::uint64_t blocks = bytes.size() / info(tensor.dtype).block_bytes;
    const bool fits_larger_blocks =
        room % alignment == 0 && room % blocks < alignment && room - bytes.size() <= bytes.size() / 2;
    if (next_start == file.size() && !fits_larger_blocks) return;
  }
  in_tensor(tensor.name, [&] {
    fail(ErrorCode::unsupported,
         "the offsets do not follow from the block size: {} {} takes {} bytes in ggml, but the file gives it {} "
         "(written by a fork of ggml, or a tool with other blocks?)",
         to_string(tensor.dtype), shape_text(tensor.shape), bytes.size(), room);
  });
}

void refuse_joined_parts(const Input& part, const ClaimedRanges& claimed) {
  const std::vector<ByteRange> gaps = claimed.unclaimed(*part.file);
  if (gaps.empty() || gaps.back().size() < magic.size() ||
      read_string(*part.file, gaps.back().begin, magic.size()) != magic)
    return;
  fail(ErrorCode::unsupported,
       "another GGUF file follows at byte {}: the parts of a split model were joined by bytes, but each is a file of "
       "its own (keep them side by side, or merge them with llama-gguf-split)",
       gaps.back().begin);
}

/// The header, and each tensor with its padding.
ClaimedRanges claims_of(const Header& header, std::uint64_t alignment) {
  const std::uint64_t data_start = padded(header.byte_size, alignment);
  ClaimedRanges claimed;
  claimed.claim(0, data_start);
  for (const TensorInfo& info : header.tensors) {
    in_tensor(info.tensor.name,
              [&] { claimed.claim(checked_add(data_start, info.offset), padded(info.tensor.byte_size(), alignment)); });
  }
  return claimed;
}

/// Returns the alignment.
std::uint64_t add_tensors(const Input& input, Header& header, std::uint64_t first_alignment, Checkpoint& checkpoint) {
  const std::uint64_t file_size = input.file->size();
  const std::uint64_t alignment = alignment_of(header, file_size, first_alignment);
  const std::uint64_t data_start = padded(header.byte_size, alignment);
  std::map<std::pair<std::uint64_t, std::uint64_t>, StoragePtr> ranges;
  std::vector<BlockRange> of_blocks;
  const ClaimedRanges claimed = claims_of(header, alignment);
  bool is_beyond_ggml = !std::has_single_bit(alignment);
  for (TensorInfo& info : header.tensors) {
    Tensor& tensor = info.tensor;
    in_tensor(tensor.name, [&] {
      if (checkpoint.find(tensor.name) != nullptr) fail(ErrorCode::corrupt, "duplicate tensor name");
      const std::uint64_t size = tensor.byte_size();
      if (size == 0) return;
      const std::uint64_t start = checked_add(data_start, info.offset);
      if (!fits_within(start, size, file_size))
        fail_cut_off("it is cut off: the data", checked_add(start, size), file_size);
      if (tensorctl::info(tensor.dtype).kind == DTypeKind::block)
        of_blocks.push_back({checkpoint.tensors().size(), {start, start + size}});
      StoragePtr& stored = ranges[{start, size}];
      if (!stored) stored = slice_storage(input.file, start, size);
      tensor.storage = header.is_big_endian ? little_endian(stored, tensor.dtype, input, checkpoint.origin) : stored;
    });
    is_beyond_ggml = is_beyond_ggml || !ggml_objection(tensor).empty();
    checkpoint.add(std::move(tensor), input.options.limits);
  }
  for (const auto& [position, bytes] : of_blocks) {
    const auto next = ranges.upper_bound({bytes.begin, UINT64_MAX});
    check_room(checkpoint.tensors()[position], bytes, next == ranges.end() ? file_size : next->first.first, alignment,
               *input.file);
  }
  claimed.report(*input.file, input.label, checkpoint.origin);
  if (is_beyond_ggml) checkpoint.residue = {std::string(format_name), std::string(beyond_ggml)};
  checkpoint.origin.files.push_back(input.source_file(false));
  return alignment;
}

Input open_part(const Input& given, std::uint64_t number, std::uint64_t count) {
  const std::optional<std::string> whole = find_unsharded_name(given.place.name());
  if (!whole) {
    fail(ErrorCode::not_found, "it is one of {} parts, and the others are missing: they are found by names like {}",
         count, quote(shard_name("model.gguf", 1, count)));
  }
  const Location part =
      given.place.beside(os::path_from_utf8(shard_name(os::path_from_utf8(*whole), number + 1, count)));
  if (!part.exists()) {
    fail(ErrorCode::not_found, "part {} of {}, {}, is missing (incomplete download?)", number + 1, count,
         quote(part.name()));
  }
  return given.open_other(part);
}

Checkpoint open_split(const Input& given, Header given_header, std::uint64_t count, OpenAhead open_ahead) {
  const std::optional<std::uint64_t> given_number = find_count(given_header, part_number_key);
  const std::optional<std::uint64_t> tensor_count = find_count(given_header, tensor_count_key);
  refuse_joined_parts(given,
                      claims_of(given_header, alignment_of(given_header, given.file->size(), default_alignment)));
  std::vector<StoragePtr> ahead;
  if (const std::optional<std::string> whole = find_unsharded_name(given.place.name());
      whole && open_ahead != nullptr) {
    std::vector<std::string> names;
    while (names.size() < std::min<std::uint64_t>(count, most_opened_ahead))
      names.push_back(shard_name(*whole, names.size() + 1, count));
    ahead = open_ahead(given.place.folder(), names);
  }
  Checkpoint checkpoint;
  std::uint64_t alignment = default_alignment;
  for (std::uint64_t number = 0; number < count; ++number) {
    const Input part = number == given_number ? given : open_part(given, number, count);
    in_file(part.label, [&] {
      if (!starts_as_gguf(part)) fail(ErrorCode::corrupt, "it is not a GGUF file (incomplete download?)");
      Header header = number == given_number ? std::exchange(given_header, {}) : read_header(part);
      if (find_count(header, part_number_key) != number || find_count(header, part_count_key) != count ||
          find_count(header, tensor_count_key) != tensor_count) {
        fail(ErrorCode::corrupt, "it is not part {} of {} of this model (files from two different splits?)", number + 1,
             count);
      }
      const std::uint64_t used = add_tensors(part, header, alignment, checkpoint);
      if (number != 0) return;
      alignment = used;
      checkpoint.metadata = std::move(header.metadata);
    });
  }
  if (tensor_count && *tensor_count != checkpoint.tensors().size()) {
    fail(ErrorCode::corrupt, "its parts hold {}, but {} is {}", count_text(checkpoint.tensors().size(), "tensor"),
         tensor_count_key, *tensor_count);
  }
  std::erase_if(std::get<Map>(checkpoint.metadata.data).entries,
                [](const MapEntry& entry) { return is_split_key(key_text(entry.key)); });
  return checkpoint;
}

}  // namespace

bool starts_as_gguf(const Input& input) { return input.head.starts_with(magic); }

Checkpoint read_model(const Input& input, OpenAhead open_ahead) {
  Header header = read_header(input);
  if (const std::uint64_t count = find_count(header, part_count_key).value_or(1); count > 1) {
    return open_split(input, std::move(header), count, open_ahead);
  }
  Checkpoint checkpoint;
  checkpoint.reserve(header.tensors.size());
  add_tensors(input, header, default_alignment, checkpoint);
  checkpoint.metadata = std::move(header.metadata);
  return checkpoint;
}

}  // namespace tensorctl::gguf
