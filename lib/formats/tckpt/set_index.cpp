// Encodes, decodes and checks the index.
#include "formats/tckpt/set_index.h"

#include <random>
#include <unordered_set>

#include "codec/checksum.h"
#include "core/checked.h"
#include "core/storages.h"
#include "native/framing.h"
#include "storage/views.h"
#include "tensorctl/v1/rank_set.pb.h"

namespace tensorctl::rank_set {
namespace {

constexpr std::string_view index_magic = "\x89TCSET";
constexpr std::string_view magic_field_start = "\x0A\x06";
constexpr std::uint32_t plain_version = 1;
constexpr std::uint32_t version_with_bases = 2;
constexpr std::size_t checksum_field_size = 9;
constexpr std::string_view file_prefix = "rank-";
constexpr std::string_view file_suffix = ".tckpt";
constexpr std::size_t token_digits = 16;

std::string checksum_field(std::string_view body) {
  v1::SetIndex tail;
  tail.set_checksum(checksum(as_bytes(body)));
  return tail.SerializeAsString();
}

void encode_entry(const SetEntry& entry, v1::SetEntry& message) {
  message.set_name(entry.name);
  for (const Value& step : entry.path) {
    if (const auto* position = step.get_if<std::int64_t>()) {
      message.add_path()->set_position(*position);
    } else {
      message.add_path()->set_key(key_text(step));
    }
  }
  if (entry.dtype) message.set_dtype(static_cast<std::uint32_t>(*entry.dtype));
  message.mutable_shape()->Add(entry.shape.begin(), entry.shape.end());
  for (const SetPiece& piece : entry.pieces) {
    v1::SetPiece& added = *message.add_pieces();
    added.set_file(piece.file);
    added.set_tensor(piece.tensor);
    added.mutable_start()->Add(piece.start.begin(), piece.start.end());
    added.mutable_shape()->Add(piece.shape.begin(), piece.shape.end());
  }
}

void check_tiling(DType dtype, const SetEntry& entry) {
  if (!info(dtype).is_addressable()) fail(ErrorCode::unsupported, "a {} tensor cannot be in pieces", to_string(dtype));
  const Error unread(ErrorCode::invalid_argument, "only the places of the pieces are known");
  std::vector<Box> boxes;
  boxes.reserve(entry.pieces.size());
  for (const SetPiece& piece : entry.pieces) {
    boxes.push_back({unreadable_storage(byte_size(dtype, piece.shape), unread), piece.start, piece.shape});
  }
  static_cast<void>(assembled(dtype, entry.shape, std::move(boxes)));
}

SetEntry decode_entry(const v1::SetEntry& message, std::size_t file_count, const Limits& limits) {
  check_limit(static_cast<std::uint64_t>(message.path_size()), limits.max_nesting, "the depth of nesting",
              "max_nesting");
  check_limit(static_cast<std::uint64_t>(message.shape_size()), limits.max_rank, "the rank", "max_rank");
  SetEntry entry{.name = message.name(), .shape = Shape(message.shape().begin(), message.shape().end())};
  for (const v1::SetStep& step : message.path()) {
    entry.path.push_back(step.step_case() == v1::SetStep::kPosition ? Value(step.position()) : Value(step.key()));
  }
  for (const v1::SetPiece& piece : message.pieces()) {
    if (piece.file() >= file_count) fail(ErrorCode::corrupt, "a piece lies in file {} of {}", piece.file(), file_count);
    entry.pieces.push_back({piece.file(), piece.tensor(), Shape(piece.start().begin(), piece.start().end()),
                            Shape(piece.shape().begin(), piece.shape().end())});
  }
  if (message.dtype() == 0) {
    if (entry.pieces.size() != 1) fail(ErrorCode::corrupt, "a value must lie in one file, not {}", entry.pieces.size());
    return entry;
  }
  entry.dtype = find_dtype(std::uint64_t{message.dtype()});
  if (!entry.dtype) fail(ErrorCode::unsupported, "its dtype {} needs a newer tensorctl", message.dtype());
  check_tiling(*entry.dtype, entry);
  return entry;
}

}  // namespace

bool starts_as_index(std::string_view head) {
  return head.starts_with(magic_field_start) && head.substr(magic_field_start.size()).starts_with(index_magic);
}

std::string encode_index(const SetIndex& index) {
  v1::SetIndex message;
  message.set_magic(std::string(index_magic));
  message.set_version(plain_version);
  for (const RankFile& file : index.files) {
    if (file.may_have_base) message.set_version(version_with_bases);
    v1::SetFile& added = *message.add_files();
    added.set_name(file.name);
    added.set_size(file.byte_size);
    added.set_manifest_checksum(file.manifest_checksum);
  }
  for (const SetEntry& entry : index.entries) encode_entry(entry, *message.add_entries());
  const std::string body = message.SerializeAsString();
  return body + checksum_field(body);
}

SetIndex decode_index(const Storage& file, const Limits& limits) {
  check_limit(file.size(), limits.max_index_bytes, "the size of the index", "max_index_bytes");
  const std::string bytes = read_string(file, 0, file.size());
  const auto body = std::string_view(bytes).substr(0, bytes.size() - std::min(bytes.size(), checksum_field_size));
  v1::SetIndex message;
  if (!starts_as_index(body) || !bytes.ends_with(checksum_field(body)) || !message.ParseFromString(bytes)) {
    fail(ErrorCode::corrupt, "checksum mismatch in the index (damaged on disk or in transfer?)");
  }
  const bool has_bases = message.version() == version_with_bases;
  if (message.version() != plain_version && !has_bases) {
    fail(ErrorCode::unsupported, "the index has version {}, which needs a newer tensorctl", message.version());
  }
  check_limit(static_cast<std::uint64_t>(message.entries_size()), limits.max_tensors, "the number of entries",
              "max_tensors");

  SetIndex index;
  std::unordered_set<std::string_view> names;
  for (const v1::SetFile& each : message.files()) {
    if (!names.insert(each.name()).second) fail(ErrorCode::corrupt, "the index lists {} twice", quote(each.name()));
    index.files.push_back({each.name(), each.size(), each.manifest_checksum(), has_bases});
  }
  names.clear();
  for (const v1::SetEntry& each : message.entries()) {
    if (!names.insert(each.name()).second) fail(ErrorCode::corrupt, "the index lists {} twice", quote(each.name()));
    index.entries.push_back(in_tensor(each.name(), [&] { return decode_entry(each, index.files.size(), limits); }));
  }
  return index;
}

std::string fresh_file_name(std::uint32_t rank) {
  std::random_device random;
  return text("{}{:05}-{:08x}{:08x}{}", file_prefix, rank, random(), random(), file_suffix);
}

bool is_rank_file_name(std::string_view name) {
  if (!name.starts_with(file_prefix) || !name.ends_with(file_suffix)) return false;
  name = name.substr(file_prefix.size(), name.size() - file_prefix.size() - file_suffix.size());
  const std::size_t dash = name.find_first_not_of("0123456789");
  return dash != 0 && dash < name.size() && name[dash] == '-' && name.size() == dash + 1 + token_digits &&
         name.find_first_not_of("0123456789abcdef", dash + 1) == std::string_view::npos;
}

const RankFile* find_file_of_rank(const SetIndex& index, std::uint32_t rank) {
  const std::string start = text("{}{:05}-", file_prefix, rank);
  for (const SetEntry& entry : index.entries) {
    for (const SetPiece& piece : entry.pieces) {
      if (entry.dtype && index.files[piece.file].name.starts_with(start)) return &index.files[piece.file];
    }
  }
  return nullptr;
}

RankFile identify(std::string name, const Storage& file) {
  RankFile identity{std::move(name), file.size()};
  if (file.size() >= native::trailer_size) {
    file.read(file.size() - native::magic.size() - sizeof(identity.manifest_checksum),
              std::as_writable_bytes(std::span(&identity.manifest_checksum, 1)));
  }
  return identity;
}

}  // namespace tensorctl::rank_set
