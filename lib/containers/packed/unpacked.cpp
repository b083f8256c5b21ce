// Drives the streaming decoders of zstd and zlib through one interface.
#include "containers/packed/unpacked.h"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>

#include "core/buffer.h"
#include "core/checked.h"
#include "core/storages.h"
#include "io/remote/spool.h"

namespace tensorctl {
namespace {

constexpr std::uint64_t unpack_step = 1 << 18;
constexpr std::string_view zstd_magic = "\x28\xb5\x2f\xfd";

/// `packed` must outlive it.
class Unpacker {
 public:
  Unpacker(const Storage& packed, Packing packing) : packed_(packed), packing_(packing) {
    constexpr int detects_header = 32;
    if (packing == Packing::zstd) zstd_.reset(ZSTD_createDCtx());
    if (packing == Packing::zstd ? !zstd_ : inflateInit2(&zlib_, MAX_WBITS + detects_header) != Z_OK)
      throw std::bad_alloc();
  }
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;
  ~Unpacker() {
    if (packing_ == Packing::zlib) inflateEnd(&zlib_);
  }

  [[nodiscard]] std::uint64_t position() const { return position_; }

  /// Returns how much it filled, which is less than all only at the end. Throws Error: corrupt.
  std::size_t fill(MutableBytes into) {
    const std::uint64_t start = position_;
    while (!into.empty()) {
      if (input_.empty()) refill();
      if (is_between_streams_ && !has_another_stream()) break;
      const bool had_input = !input_.empty();
      const MutableBytes step = into.first(std::min<std::size_t>(into.size(), 1 << 30));
      const std::size_t made = packing_ == Packing::zstd ? step_zstd(step) : step_zlib(step);
      if (made == 0 && !had_input && !is_between_streams_)
        fail(ErrorCode::corrupt, "the compressed data is cut off (incomplete download?)");
      position_ += made;
      into = into.subspan(made);
    }
    return position_ - start;
  }

 private:
  void refill() {
    const MutableBytes bytes = buffer_.resize(std::min(unpack_step, packed_.size() - consumed_));
    packed_.read(consumed_, bytes);
    consumed_ += bytes.size();
    input_ = bytes;
  }

  /// Streams may follow each other, and zeros may pad the last.
  bool has_another_stream() {
    while (!input_.empty() && input_.front() == std::byte{0}) {
      input_ = input_.subspan(1);
      if (input_.empty()) refill();
    }
    return !input_.empty();
  }

  std::size_t step_zstd(MutableBytes into) {
    ZSTD_inBuffer from{input_.data(), input_.size(), 0};
    ZSTD_outBuffer to{into.data(), into.size(), 0};
    const std::size_t status = ZSTD_decompressStream(zstd_.get(), &to, &from);
    if (ZSTD_isError(status) != 0)
      fail(ErrorCode::corrupt, "the compressed data is damaged: {}", ZSTD_getErrorName(status));
    input_ = input_.subspan(from.pos);
    is_between_streams_ = status == 0;
    return to.pos;
  }

  std::size_t step_zlib(MutableBytes into) {
    if (is_between_streams_) inflateReset(&zlib_);
    // zlib's header has no const there, though it only reads.
    zlib_.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(input_.data()));
    zlib_.avail_in = static_cast<uInt>(input_.size());
    zlib_.next_out = reinterpret_cast<Bytef*>(into.data());
    zlib_.avail_out = static_cast<uInt>(into.size());
    const int status = inflate(&zlib_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      const std::string_view why = zlib_.msg != nullptr ? zlib_.msg : "it needs a dictionary";
      fail(ErrorCode::corrupt, "the compressed data is damaged: {}",
           why == "incorrect data check" ? "checksum mismatch" : why);
    }
    input_ = input_.last(zlib_.avail_in);
    is_between_streams_ = status == Z_STREAM_END;
    return into.size() - zlib_.avail_out;
  }

  const Storage& packed_;
  Packing packing_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{nullptr, ZSTD_freeDCtx};
  z_stream zlib_{};
  Buffer buffer_;
  Bytes input_;
  std::uint64_t consumed_ = 0;
  std::uint64_t position_ = 0;
  bool is_between_streams_ = false;
};

class UnpackedStorage final : public DerivedStorage {
 public:
  UnpackedStorage(StoragePtr packed, Packing packing, std::uint64_t byte_size, std::string label)
      : DerivedStorage(std::move(packed), byte_size), packing_(packing), label_(std::move(label)) {}

  [[nodiscard]] bool is_sequential() const override { return true; }
  [[nodiscard]] Encoding encoding() const override { return {.compressed = true}; }

  void confirm_reads() const override {
    if (!has_ended_ && size() != 0 && has_checksum()) static_cast<void>(read_string(*this, size() - 1, 1));
    source().confirm_reads();
  }

  void release_caches() const override {
    const std::lock_guard lock(mutex_);
    unpacker_.reset();
    source().release_caches();
  }

 private:
  [[nodiscard]] bool has_checksum() const {
    constexpr char checksum_flag = 4;
    if (packing_ == Packing::zlib || source().size() <= zstd_magic.size()) return true;
    return (read_string(source(), zstd_magic.size(), 1).front() & checksum_flag) != 0;
  }

  void do_read(std::uint64_t offset, MutableBytes into) const override {
    const std::lock_guard lock(mutex_);
    // Taken out, so that a failure leaves no half-used state behind.
    std::unique_ptr<Unpacker> unpacker = std::move(unpacker_);
    if (!unpacker || unpacker->position() > offset) unpacker = std::make_unique<Unpacker>(source(), packing_);
    in_file(label_, [&] {
      const auto fill = [&](MutableBytes bytes) {
        if (unpacker->fill(bytes) != bytes.size())
          fail(ErrorCode::corrupt, "a compressed chunk has {} bytes instead of {}", unpacker->position(), size());
      };
      Scratch skipped;
      while (unpacker->position() < offset) fill(skipped.resize(std::min(unpack_step, offset - unpacker->position())));
      fill(into);
      if (unpacker->position() == size() && unpacker->fill(skipped.resize(1)) != 0)
        fail(ErrorCode::corrupt, "a compressed chunk has more than its {} bytes", size());
    });
    if (unpacker->position() == size()) {
      has_ended_ = true;
    } else {
      unpacker_ = std::move(unpacker);
    }
  }

  Packing packing_;
  std::string label_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Unpacker> unpacker_;
  mutable std::atomic<bool> has_ended_ = false;
};

/// Keeps what `produce` gives, until it fills less than it was offered.
StoragePtr kept_copy(const std::function<std::size_t(MutableBytes)>& produce, const std::string& label) {
  constexpr std::uint64_t most_in_memory = 16 << 20;
  std::string in_memory;
  std::optional<remote::Spool> spool;
  std::uint64_t size = 0;
  Scratch scratch;
  for (std::size_t made = unpack_step; made == unpack_step; size += made) {
    const MutableBytes step = scratch.resize(unpack_step);
    made = produce(step);
    if (!spool && size + made > most_in_memory) spool.emplace().write(0, as_bytes(std::exchange(in_memory, {})));
    if (spool) {
      spool->write(size, step.first(made));
    } else {
      in_memory += as_text(step.first(made));
    }
  }
  return spool ? std::move(*spool).into_storage(size, label) : storage_of(std::move(in_memory));
}

}  // namespace

std::optional<Packing> find_packing(std::string_view head) {
  if (head.starts_with(zstd_magic)) return Packing::zstd;
  // zlib's second byte makes the two a multiple of 31.
  const bool is_zlib = head.size() > 2 && head[0] == 0x78 && (0x7800 + static_cast<unsigned char>(head[1])) % 31 == 0;
  return is_zlib || head.starts_with("\x1f\x8b\x08") ? std::optional(Packing::zlib) : std::nullopt;
}

std::string unpack_head(std::string_view head, Packing packing, std::size_t most_bytes) {
  const StoragePtr packed = borrow_storage(as_bytes(head));
  Unpacker unpacker(*packed, packing);
  std::string start(most_bytes, '\0');
  try {
    unpacker.fill(std::as_writable_bytes(std::span(start)));
  } catch (const Error&) {
    // The head ends in the middle of the stream.
  }
  start.resize(unpacker.position());
  return start;
}

StoragePtr unpacked(StoragePtr packed, Packing packing, std::uint64_t byte_size, std::string label) {
  return std::make_shared<UnpackedStorage>(std::move(packed), packing, byte_size, std::move(label));
}

std::optional<std::string> unpack_whole(const Storage& packed, Packing packing, std::uint64_t most_bytes) {
  Unpacker unpacker(packed, packing);
  std::string whole;
  Scratch scratch;
  for (std::size_t made = unpack_step; made == unpack_step;) {
    const MutableBytes step = scratch.resize(unpack_step);
    made = unpacker.fill(step);
    if (unpacker.position() > most_bytes) return std::nullopt;
    whole += as_text(step.first(made));
  }
  return whole;
}

StoragePtr unpack_for_seeking(const Storage& packed, Packing packing, const Limits& limits, const std::string& label) {
  // As in every operation, a file counts as at least this much.
  constexpr std::uint64_t least_counted_bytes = 16 << 20;
  std::uint64_t most_bytes = 0;
  if (__builtin_mul_overflow(std::max(packed.size(), least_counted_bytes), limits.max_expansion, &most_bytes))
    most_bytes = UINT64_MAX;
  Unpacker unpacker(packed, packing);
  return kept_copy(
      [&](MutableBytes into) {
        check_limit(unpacker.position(), most_bytes, "the size that it unpacks to", "max_expansion");
        return unpacker.fill(into);
      },
      label);
}

StoragePtr seekable(StoragePtr bytes, const std::string& label) {
  if (!bytes->is_sequential()) return bytes;
  std::uint64_t position = 0;
  StoragePtr copy = kept_copy(
      [&](MutableBytes into) {
        into = into.first(std::min(into.size(), bytes->size() - position));
        bytes->read(std::exchange(position, position + into.size()), into);
        return into.size();
      },
      label);
  bytes->confirm_reads();
  return copy;
}

}  // namespace tensorctl
