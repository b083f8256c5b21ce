// The CRC-32 of zip members.
#include "containers/zip/zip_format.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <mutex>

#include "core/buffer.h"
#include "core/fail.h"
#include "core/storages.h"

namespace tensorctl::zip {
namespace {

constexpr std::uint64_t inflate_step = 1 << 17;

class Inflater {
 public:
  Inflater() {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  [[nodiscard]] std::uint64_t position() const { return stream_.total_out; }

  /// Returns false if the stream is damaged or ends too soon.
  bool fill(const Storage& packed, MutableBytes into) {
    stream_.next_out = reinterpret_cast<Bytef*>(into.data());
    stream_.avail_out = static_cast<uInt>(into.size());
    while (stream_.avail_out != 0) {
      if (stream_.avail_in == 0) {
        const MutableBytes input = input_.resize(std::min(inflate_step, packed.size() - stream_.total_in));
        packed.read(stream_.total_in, input);
        stream_.next_in = reinterpret_cast<Bytef*>(input.data());
        stream_.avail_in = static_cast<uInt>(input.size());
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK) return status == Z_STREAM_END && stream_.avail_out == 0;
    }
    return true;
  }

 private:
  z_stream stream_{};
  Buffer input_;
};

class InflatedStorage final : public DerivedStorage {
 public:
  InflatedStorage(StoragePtr packed, std::uint64_t byte_size, std::string label, std::string member)
      : DerivedStorage(std::move(packed), byte_size), label_(std::move(label)), member_(std::move(member)) {}

  [[nodiscard]] bool is_sequential() const override { return true; }
  [[nodiscard]] Encoding encoding() const override { return {.compressed = true}; }

  void release_caches() const override {
    const std::lock_guard lock(mutex_);
    // Views of one storage are usually read one after the other, and starting over for each would be quadratic.
    if (inflater_ && inflater_->position() < inflate_step) inflater_.reset();
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    const std::lock_guard lock(mutex_);
    // Taken out, so that a failure leaves no half-used state behind.
    std::unique_ptr<Inflater> inflater = std::move(inflater_);
    if (!inflater || inflater->position() > offset) inflater = std::make_unique<Inflater>();
    Scratch skipped;
    while (!into.empty()) {
      const bool is_skipping = inflater->position() < offset;
      const MutableBytes step = is_skipping ? skipped.resize(std::min(inflate_step, offset - inflater->position()))
                                            : into.first(std::min<std::uint64_t>(8 * inflate_step, into.size()));
      if (!inflater->fill(source(), step)) {
        in_file(label_, [&] { fail(ErrorCode::corrupt, "the deflated data of {} is damaged", member_); });
      }
      if (!is_skipping) into = into.subspan(step.size());
    }
    if (inflater->position() < size()) inflater_ = std::move(inflater);
  }

  std::string label_;
  std::string member_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Inflater> inflater_;
};

}  // namespace

const CrcAlgorithm crc{
    .compute = [](Bytes bytes) -> std::uint32_t { return libdeflate_crc32(0, bytes.data(), bytes.size()); },
    .combine =
        [](std::uint32_t first, std::uint32_t second, std::uint64_t second_size) {
          return static_cast<std::uint32_t>(crc32_combine(first, second, static_cast<z_off_t>(second_size)));
        },
};

StoragePtr inflated(StoragePtr packed, std::uint64_t byte_size, std::string file_label, std::string member) {
  return std::make_shared<InflatedStorage>(std::move(packed), byte_size, std::move(file_label), std::move(member));
}

}  // namespace tensorctl::zip
