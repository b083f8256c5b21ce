// Reads the manifest and walks the tree. Numbers are varints, and a list of records is stored column by column.
#include "formats/orbax/ocdbt.h"

#include <algorithm>

#include "codec/crc32c.h"
#include "containers/packed/unpacked.h"
#include "containers/protobuf/wire_file.h"
#include "core/checked.h"
#include "core/storages.h"
#include "io/read_hints.h"

namespace tensorctl::orbax {
namespace {

constexpr std::string_view node_magic = "\x0c\xdb\x20\xde";

using Column = std::vector<std::uint64_t>;

class BodyReader {
 public:
  explicit BodyReader(std::string_view body) : rest_(body) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[noreturn]] static void fail_damaged() {
    fail(ErrorCode::corrupt, "a node or manifest of the OCDBT store is damaged");
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) fail_damaged();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  std::uint8_t byte() { return static_cast<std::uint8_t>(take(1).front()); }
  std::uint64_t number() {
    const std::optional<std::uint64_t> found = take_varint(rest_);
    if (!found) fail_damaged();
    return *found;
  }
  Column column(std::uint64_t count) {
    if (count > rest_.size()) fail_damaged();
    Column numbers(count);
    for (std::uint64_t& each : numbers) each = number();
    return numbers;
  }

 private:
  std::string_view rest_;
};

struct DataFile {
  std::string path;
  /// What the paths in the nodes of this file start with.
  std::string base;
};

class StoreReader {
 public:
  StoreReader(const Input& manifest, Origin& origin)
      : manifest_(manifest), limits_(manifest.options.limits), folder_(manifest.place.folder()), origin_(origin) {}

  StoredValues read() && {
    origin_.files.push_back(manifest_.source_file(true));
    in_file(manifest_.label, [&] { read_manifest(); });
    for (const auto& [path, file] : files_) {
      if (file.bytes) origin_.files.push_back({*file.label, file.bytes->size(), !file.has_values, {}, folder_.store()});
    }
    return std::move(values_);
  }

 private:
  struct OpenFile {
    /// Null if it is missing.
    StoragePtr bytes;
    std::shared_ptr<const std::string> label;
    /// Values outside the nodes have no checksum.
    bool has_values = false;
  };

  /// Nodes are compressed, share prefixes and can be referred to many times, so all that they become is counted.
  void charge(std::uint64_t bytes) {
    spent_ = checked_add(spent_, bytes);
    check_limit(spent_, limits_.max_index_bytes, "the size of the OCDBT index", "max_index_bytes");
  }

  /// A frame is a magic number, its own length, a version, a compression, the body, and a CRC of all that.
  std::string body_of(const Storage& frame, std::string_view magic) {
    constexpr std::size_t fixed_bytes = 12;
    constexpr std::size_t crc_bytes = 4;
    charge(frame.size());
    const std::string bytes = read_string(frame, 0, frame.size());
    if (bytes.size() < fixed_bytes + crc_bytes) fail_cut_off("an OCDBT node", fixed_bytes + crc_bytes, bytes.size());
    const auto length = load_unaligned<std::uint64_t>(&as_bytes(bytes)[magic.size()]);
    if (bytes.starts_with(magic) && length > bytes.size() && magic == manifest_magic)
      fail_cut_off("the manifest", length, bytes.size());
    const std::string_view covered = std::string_view(bytes).substr(0, bytes.size() - crc_bytes);
    if (manifest_.options.verify &&
        tensorflow::crc32c(as_bytes(covered)) != load_unaligned<std::uint32_t>(&as_bytes(bytes)[covered.size()])) {
      fail(ErrorCode::corrupt,
           "CRC checksum mismatch in the index of the OCDBT store (damaged on disk or in transfer?)");
    }
    if (!bytes.starts_with(magic) || length != bytes.size()) BodyReader::fail_damaged();

    BodyReader header(covered.substr(fixed_bytes));
    const std::uint64_t version = header.number();
    const std::uint64_t compression = header.number();
    if (version != 0 || compression > 1)
      fail(ErrorCode::unsupported, "OCDBT version {} with compression {} is unknown to this reader", version,
           compression);
    if (compression == 0) return std::string(header.rest());
    const std::uint64_t room = limits_.max_index_bytes - spent_;
    std::optional<std::string> body = unpack_whole(*borrow_storage(as_bytes(header.rest())), Packing::zstd, room);
    charge(body ? body->size() : room + 1);
    return std::move(body).value_or("");
  }

  /// Each text shares a prefix with the one before it. `between` reads the column that precedes the suffixes.
  template <class Between>
  std::vector<std::string> read_texts(BodyReader& body, std::uint64_t count, const Between& between) {
    constexpr std::uint64_t bytes_for_an_entry = 256;
    charge(checked_mul(count, bytes_for_an_entry));
    const Column shared = body.column(count == 0 ? 0 : count - 1);
    const Column suffix_sizes = body.column(count);
    between();
    std::vector<std::string> texts;
    for (std::size_t index = 0; index < count; ++index) {
      if (index != 0 && shared[index - 1] > texts.back().size()) BodyReader::fail_damaged();
      std::string each = index == 0 ? "" : texts.back().substr(0, shared[index - 1]);
      charge(each.size());
      texts.push_back(std::move(each.append(body.take(suffix_sizes[index]))));
    }
    return texts;
  }

  std::vector<DataFile> read_file_table(BodyReader& body, const std::string& base) {
    const std::uint64_t count = body.number();
    Column base_sizes;
    const std::vector<std::string> paths = read_texts(body, count, [&] { base_sizes = body.column(count); });
    std::vector<DataFile> table;
    for (std::size_t index = 0; index < count; ++index) {
      charge(2 * base.size());
      table.push_back({base + paths[index], base + paths[index].substr(0, base_sizes[index])});
    }
    return table;
  }

  static const DataFile& file_in(const std::vector<DataFile>& table, std::uint64_t index) {
    if (index >= table.size()) BodyReader::fail_damaged();
    return table[index];
  }

  OpenFile& open(const std::string& path) {
    const auto [entry, is_new] = files_.try_emplace(path);
    if (is_new) {
      const Location place = folder_.inside(path);
      entry->second.label = std::make_shared<const std::string>(place.label());
      if (place.is_file()) entry->second.bytes = place.open(open_options(manifest_.options));
    }
    return entry->second;
  }

  StoredValue range_of(const std::string& path, std::uint64_t offset, std::uint64_t byte_size) {
    const OpenFile& file = open(path);
    const std::uint64_t end = checked_add(offset, byte_size);
    if (file.bytes && end <= file.bytes->size()) return {slice_storage(file.bytes, offset, byte_size), file.label};
    Error error =
        file.bytes ? Error(ErrorCode::corrupt,
                           text("the data file {} is cut off: a value ends at byte {}, but the file has {} "
                                "(incomplete copy?)",
                                quote(path), end, file.bytes->size()))
                   : Error(ErrorCode::not_found, text("the data file {} is missing (incomplete copy?)", quote(path)));
    error.add_file(folder_.label());
    return {unreadable_storage(std::max<std::uint64_t>(byte_size, 1), std::move(error)), file.label, true};
  }

  void read_manifest() {
    constexpr std::size_t id_bytes = 16;
    constexpr std::size_t level_bytes = 4;
    const std::string bytes = body_of(*manifest_.file, manifest_magic);
    BodyReader body(bytes);
    body.take(id_bytes);
    if (body.number() != 0) fail(ErrorCode::unsupported, "an OCDBT store with numbered manifests is not read");
    // The limits of inline values and of nodes, the arity of the tree of versions, and how nodes are compressed.
    body.column(2);
    body.byte();
    if (body.number() == 1) body.take(level_bytes);

    const std::vector<DataFile> table = read_file_table(body, "");
    const std::uint64_t versions = body.number();
    if (versions == 0) return;
    // Each begins with its generation.
    body.column(versions);
    const auto height = static_cast<std::uint8_t>(body.take(versions).back());
    const std::uint64_t file = body.column(versions).back();
    const std::uint64_t offset = body.column(versions).back();
    const std::uint64_t length = body.column(versions).back();
    const bool is_empty = offset == UINT64_MAX || length == 0;
    if (!is_empty) read_node(file_in(table, file), offset, length, height, "");
  }

  void read_node(const DataFile& file, std::uint64_t offset, std::uint64_t length, std::uint8_t height,
                 const std::string& key_prefix) {
    const StoredValue frame = range_of(file.path, offset, length);
    if (frame.is_lost) static_cast<void>(read_string(*frame.bytes, 0, 1));
    in_file(*frame.file, [&] {
      const std::string bytes = body_of(*frame.bytes, node_magic);
      BodyReader body(bytes);
      if (body.byte() != height) BodyReader::fail_damaged();
      const std::vector<DataFile> table = read_file_table(body, file.base);
      const std::uint64_t count = body.number();
      Column common_sizes;
      std::vector<std::string> keys =
          read_texts(body, count, [&] { common_sizes = body.column(height == 0 ? 0 : count); });
      charge(checked_mul(count, key_prefix.size()));
      if (height == 0) return read_leaf(body, table, keys, key_prefix, frame.file);

      const Column files = body.column(count);
      const Column offsets = body.column(count);
      const Column lengths = body.column(count);
      for (std::size_t index = 0; index < count; ++index) {
        read_node(file_in(table, files[index]), offsets[index], lengths[index], height - 1,
                  key_prefix + keys[index].substr(0, common_sizes[index]));
      }
    });
  }

  void read_leaf(BodyReader& body, const std::vector<DataFile>& table, const std::vector<std::string>& keys,
                 const std::string& key_prefix, const std::shared_ptr<const std::string>& label) {
    constexpr std::uint64_t inline_kind = 0;
    const Column sizes = body.column(keys.size());
    const Column kinds = body.column(keys.size());
    const auto outside = keys.size() - static_cast<std::size_t>(std::count(kinds.begin(), kinds.end(), inline_kind));
    const Column files = body.column(outside);
    const Column offsets = body.column(outside);
    std::vector<std::string> paths;
    paths.reserve(table.size());
    for (const DataFile& file : table) paths.push_back(file.path);
    const std::vector<StoragePtr> ahead = open_ahead(folder_, paths);
    for (std::size_t index = 0, next_outside = 0; index < keys.size(); ++index) {
      StoredValue value;
      if (kinds[index] == inline_kind) {
        value = {storage_of(std::string(body.take(sizes[index]))), label};
      } else {
        const std::string& path = file_in(table, files[next_outside]).path;
        value = range_of(path, offsets[next_outside++], sizes[index]);
        open(path).has_values = true;
      }
      if (!values_.emplace(key_prefix + keys[index], std::move(value)).second) BodyReader::fail_damaged();
    }
  }

  const Input& manifest_;
  const Limits& limits_;
  Location folder_;
  Origin& origin_;
  std::map<std::string, OpenFile> files_;
  StoredValues values_;
  std::uint64_t spent_ = 0;
};

}  // namespace

StoredValues read_ocdbt(const Input& manifest, Origin& origin) { return StoreReader(manifest, origin).read(); }

}  // namespace tensorctl::orbax
