// Finds, reads and writes the weight file, with its digest.
#include "formats/bigdl/weight_file.h"

#include <mutex>

#include "core/checked.h"
#include "core/storages.h"
#include "formats/bigdl/weight_digest.h"
#include "formats/kit/write_parts.h"
#include "pipeline/cursor.h"
#include "pipeline/scan.h"
#include "storage/views.h"

namespace tensorctl::bigdl {
namespace {

constexpr std::uint32_t weight_file_magic = 3721;
constexpr std::uint64_t digest_trailer_bytes = 4 + Md5::digest_bytes;

/// One digest covers the file, so it is checked once, when any read is first to be trusted.
class DigestedFile final : public DerivedStorage {
 public:
  DigestedFile(const StoragePtr& file, std::string label)
      : DerivedStorage(file, file->size()), file_(file), label_(std::move(label)) {}

  void confirm_reads() const override {
    const std::lock_guard lock(mutex_);
    if (!matches_) {
      Md5 md5;
      const std::uint64_t covered = size() - digest_trailer_bytes;
      std::vector<std::byte> chunk;
      for (std::uint64_t offset = 0; offset < covered; offset += chunk.size()) {
        chunk.resize(std::min(chunk_bytes, covered - offset));
        file_->read(offset, chunk);
        md5.add(chunk);
      }
      matches_ = md5.digest() == read_string(*file_, size() - Md5::digest_bytes, Md5::digest_bytes);
    }
    if (!*matches_) {
      in_file(label_, [] {
        fail(ErrorCode::corrupt, "MD5 checksum mismatch in the weight file (damaged on disk or in transfer?)");
      });
    }
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override { file_->read(offset, into); }

  StoragePtr file_;
  std::string label_;
  mutable std::mutex mutex_;
  mutable std::optional<bool> matches_;
};

StoredValues read_stored_values(Cursor& reader, const StoragePtr& file, const Limits& limits,
                                std::uint64_t& string_bytes) {
  const auto code = static_cast<std::int64_t>(reader.number(4));
  const std::uint64_t count = reader.number(4);
  StoredValues values{code == quantized_type.file_code ? &quantized_type
                                                       : find_row(element_types, &ElementType::file_code, code)};
  if (values.type == nullptr)
    fail(ErrorCode::corrupt, "unknown element type {} before byte {} (a damaged file?)", code, reader.position());
  if (values.type->dtype != DType::string) {
    const std::uint64_t start = reader.position();
    reader.skip(count * info(values.type->dtype).block_bytes);
    values.numbers = byte_swapped(slice_storage(file, start, reader.position() - start), values.type->dtype);
    return values;
  }
  while (values.strings.size() < count) {
    const std::uint64_t length = reader.number(4);
    reader.require(length);
    check_limit(string_bytes += length + sizeof(std::string), limits.max_index_bytes, "the size of the strings",
                "max_index_bytes");
    values.strings.push_back(reader.string(length));
  }
  return values;
}

void append_i32(std::string& to, std::uint64_t value) {
  append_little_endian(to, __builtin_bswap32(static_cast<std::uint32_t>(value)));
}

class DigestingSink final : public Sink {
 public:
  explicit DigestingSink(Sink& file) : file_(file) {}

  void write(Bytes bytes) override {
    md5_.add(bytes);
    file_.write(bytes);
  }
  void reserve(std::uint64_t byte_size) override { file_.reserve(byte_size); }

  void finish() {
    std::string trailer;
    append_i32(trailer, Md5::digest_bytes);
    file_.write(as_bytes(trailer += md5_.digest()));
  }

 private:
  Sink& file_;
  Md5 md5_;
};

}  // namespace

Location find_weight_file(const Input& model) {
  if (!model.options.weights_file.empty()) return model.opener->locate(model.options.weights_file);
  if (model.place.is_nowhere()) fail(ErrorCode::not_found, Remedy::weights_file, "its separate weight file is missing");
  const Key own = model.place.name();
  const auto with_extension = [&](const char* extension) { return Key(own).replace_extension(extension); };
  // Spark pipelines write "module" and "weight".
  const Key usual = own == "module" ? "weight" : with_extension(".bin");
  for (const Key& name : {usual, Key(own).concat(".bin"), with_extension(".weight"), with_extension(".weights")}) {
    if (name != own && model.place.beside(name).is_file()) return model.place.beside(name);
  }
  fail(ErrorCode::not_found, Remedy::weights_file, "its separate weight file is missing: there is no {} beside it",
       quote(usual.string()));
}

Storages read_weight_file(const Location& place, const LoadOptions& options, Origin& origin) {
  const std::string label = input_label(place);
  return in_file(label, [&] {
    StoragePtr file = place.open(open_options(options));
    if (options.verify) file = std::make_shared<DigestedFile>(file, label);
    Cursor reader(*file, "the weight data");
    reader.set_big_endian(true);
    if (reader.number(4) != weight_file_magic)
      fail(ErrorCode::corrupt, "this is not a BigDL weight file: its magic number is wrong");
    const std::uint64_t count = reader.number(4);
    reader.require(12 * count);
    check_limit(count, options.limits.max_tensors, "the number of storages", "max_tensors");
    Storages storages;
    std::uint64_t string_bytes = 0;
    std::vector<std::string> replaced;
    for (std::uint64_t index = 0; index < count; ++index) {
      const auto id = static_cast<std::int32_t>(reader.number(4));
      const bool is_new =
          storages.insert_or_assign(id, read_stored_values(reader, file, options.limits, string_bytes)).second;
      if (!is_new) replaced.push_back(std::to_string(id));
    }
    reader.require(digest_trailer_bytes);
    if (reader.number(4) != Md5::digest_bytes || reader.position() + Md5::digest_bytes != file->size()) {
      fail(ErrorCode::corrupt, "the weight file does not end with its MD5 digest (a damaged file?)");
    }
    // Strings were read just now, and are not read again.
    if (string_bytes != 0) file->confirm_reads();
    if (!replaced.empty())
      origin.unread.push_back({label, "storages whose ids a later one has too: " + name_list(replaced)});
    origin.files.push_back({label, file->size(), true, [file] { file->confirm_reads(); }, place.store()});
    return storages;
  });
}

void write_weight_file(const Storages& storages, Sink& sink, unsigned threads) {
  std::vector<StoragePart> parts;
  std::uint64_t size = 0;
  const auto add = [&](StoragePtr bytes, const std::string& tensor) {
    const std::uint64_t offset = std::exchange(size, size + bytes->size());
    parts.push_back({offset, std::move(bytes), tensor});
  };
  const auto add_fields = [&](const std::string& fields) {
    add(make_storage(std::vector(fields.begin(), fields.end())), "");
  };
  std::string fields;
  append_i32(fields, weight_file_magic);
  append_i32(fields, storages.size());
  add_fields(fields);
  for (const auto& [id, values] : storages) {
    if (values.type == &quantized_type)
      fail(ErrorCode::unsupported, "a BigDL weight file cannot hold quantized tensors");
    fields.clear();
    append_i32(fields, static_cast<std::uint64_t>(id));
    append_i32(fields, static_cast<std::uint64_t>(values.type->file_code));
    append_i32(fields,
               values.numbers ? values.numbers->size() / info(values.type->dtype).block_bytes : values.strings.size());
    for (const std::string& string : values.strings) {
      append_i32(fields, string.size());
      fields += string;
    }
    add_fields(fields);
    if (values.numbers) add(byte_swapped(values.numbers, values.type->dtype), values.tensor_name);
  }
  DigestingSink digesting(sink);
  write_parts(parts, size, digesting, threads);
  digesting.finish();
}

}  // namespace tensorctl::bigdl
