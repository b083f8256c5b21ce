// Converts between that form and our string tensors.
#include "formats/tensorflow/bundle_strings.h"

#include <algorithm>

#include "codec/crc32c.h"
#include "containers/protobuf/wire_builder.h"
#include "containers/protobuf/wire_file.h"
#include "core/checked.h"
#include "core/storages.h"
#include "io/read_hints.h"
#include "storage/lazy_cache.h"

namespace tensorctl::tensorflow {
namespace {

constexpr std::size_t length_crc_bytes = 4;

/// Both CRCs take the lengths as u32 values, not as they are stored.
std::uint32_t crc_of_lengths(const std::vector<std::uint32_t>& lengths) {
  return crc32c(std::as_bytes(std::span(lengths)));
}

std::uint32_t crc_of_entry(const std::vector<std::uint32_t>& lengths, std::string_view after_lengths) {
  return combine_crc32c(crc_of_lengths(lengths), crc32c(as_bytes(after_lengths)), after_lengths.size());
}

struct Lengths {
  std::vector<std::uint32_t> each;
  std::uint64_t stored_bytes = 0;
  std::uint64_t total = 0;
};

Lengths read_lengths(const StoredStrings& stored) {
  constexpr std::uint64_t longest_length = 5;
  const std::uint64_t size = stored.bytes->size();
  const std::string start = read_string(*stored.bytes, 0, std::min(size, stored.count * longest_length));
  std::string_view rest = start;
  Lengths lengths;
  while (lengths.each.size() < stored.count) {
    const std::optional<std::uint64_t> length = take_varint(rest);
    if (!length || *length > UINT32_MAX) break;
    lengths.each.push_back(static_cast<std::uint32_t>(*length));
    lengths.total += *length;
  }
  lengths.stored_bytes = start.size() - rest.size();
  if (lengths.each.size() != stored.count || lengths.stored_bytes + length_crc_bytes + lengths.total != size) {
    fail(ErrorCode::corrupt,
         "checksum or length mismatch: its strings do not add up to {} bytes (damaged on disk or in transfer?)", size);
  }
  return lengths;
}

class DecodedStrings final : public DerivedStorage {
 public:
  DecodedStrings(StoredStrings stored, std::uint64_t byte_size)
      : DerivedStorage(stored.bytes, byte_size), stored_(std::move(stored)) {}

  void release_caches() const override { decoded_.release(); }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    const auto decoded = decoded_.get([&] { return in_file(stored_.label, [&] { return decode(); }); });
    std::memcpy(into.data(), slice(as_bytes(*decoded), offset, into.size(), "the string data").data(), into.size());
  }

  [[nodiscard]] std::string decode() const {
    const Lengths lengths = read_lengths(stored_);
    const std::string rest = read_string(source(), lengths.stored_bytes, length_crc_bytes + lengths.total);
    if (stored_.crc && crc_of_entry(lengths.each, rest) != stored_.crc) {
      fail(ErrorCode::corrupt, "CRC checksum mismatch in its strings (damaged on disk or in transfer?)");
    }
    std::string decoded;
    decoded.reserve(size());
    std::size_t position = length_crc_bytes;
    for (const std::uint32_t length : lengths.each) {
      append_little_endian<std::uint64_t>(decoded, length);
      decoded.append(rest, position, length);
      position += length;
    }
    return decoded;
  }

  StoredStrings stored_;
  LazyCache<std::string> decoded_;
};

}  // namespace

StoragePtr decoded_strings(StoredStrings stored, const Limits& limits) {
  if (stored.count > stored.bytes->size()) {
    fail(ErrorCode::corrupt, "{} bytes cannot hold {}", stored.bytes->size(), count_text(stored.count, "string"));
  }
  const std::uint64_t length_bytes = checked_mul(stored.count, 8);
  const std::uint64_t most_bytes = checked_add(length_bytes, stored.bytes->size());
  check_limit(most_bytes, limits.max_index_bytes, "the size of a string tensor", "max_index_bytes");
  try {
    const std::uint64_t size = length_bytes + read_lengths(stored).total;
    return std::make_shared<DecodedStrings>(std::move(stored), size);
  } catch (Error& error) {
    if (is_network_error(error)) throw;
    error.add_file(stored.label);
    return unreadable_storage(most_bytes, error);
  }
}

EncodedStrings encode_strings(std::span<const std::string> strings) {
  std::vector<std::uint32_t> lengths;
  EncodedStrings encoded;
  for (const std::string& string : strings) {
    if (string.size() > UINT32_MAX) fail(ErrorCode::unsupported, "a string of 4 GiB or more cannot be written");
    lengths.push_back(static_cast<std::uint32_t>(string.size()));
    append_varint(encoded.bytes, string.size());
  }
  const std::size_t lengths_end = encoded.bytes.size();
  append_little_endian(encoded.bytes, masked(crc_of_lengths(lengths)));
  for (const std::string& string : strings) encoded.bytes += string;
  encoded.crc = crc_of_entry(lengths, std::string_view(encoded.bytes).substr(lengths_end));
  return encoded;
}

}  // namespace tensorctl::tensorflow
