// Opens a piece only when its values are read, and unpacks it if it is compressed.
#include "formats/pytorch/distributed/distributed_piece.h"

#include <zstd.h>

#include <atomic>

#include "core/buffer.h"
#include "core/checked.h"
#include "core/storages.h"
#include "formats/pytorch/torch_file.h"
#include "pipeline/scan.h"
#include "storage/lazy_cache.h"
#include "tensorctl/content.h"

namespace tensorctl::pytorch {
namespace {

StoragePtr unpack_zstd_stream(const Storage& packed, std::uint64_t most_bytes) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  std::string unpacked;
  Scratch input;
  Scratch output;
  const MutableBytes room = output.resize(chunk_bytes);
  for (std::uint64_t offset = 0; offset < packed.size(); offset += chunk_bytes) {
    const Bytes bytes = input.fetch(packed, offset, std::min(chunk_bytes, packed.size() - offset));
    ZSTD_inBuffer from{bytes.data(), bytes.size(), 0};
    for (bool has_more = true; has_more;) {
      ZSTD_outBuffer to{room.data(), room.size(), 0};
      const std::size_t status = ZSTD_decompressStream(context.get(), &to, &from);
      if (ZSTD_isError(status) != 0)
        fail(ErrorCode::corrupt, "a compressed piece is damaged: {}", ZSTD_getErrorName(status));
      if (unpacked.size() + to.pos > most_bytes)
        fail(ErrorCode::corrupt, "a compressed piece unpacks to over {} bytes", most_bytes);
      unpacked += as_text(room.first(to.pos));
      has_more = from.pos < from.size || to.pos == to.size;
    }
  }
  return storage_of(std::move(unpacked));
}

class PieceValues final : public Storage {
 public:
  PieceValues(SavedPiece piece, DType dtype, Shape shape, LoadOptions options)
      : piece_(std::move(piece)),
        dtype_(dtype),
        shape_(std::move(shape)),
        size_(byte_size(dtype_, shape_)),
        options_(std::move(options)) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }
  [[nodiscard]] Encoding encoding() const override { return {.compressed = piece_.is_compressed}; }

  void confirm_reads() const override {
    if (is_open_) content()->confirm_reads();
  }

  void release_caches() const override {
    if (piece_.is_compressed) content_.release();
    if (is_open_) content()->release_caches();
  }

  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    will_read_share(*piece_.bytes, offset, byte_size, size_);
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override { content()->read(offset, into); }

  [[nodiscard]] StoragePtr content() const {
    return *content_.get([&] { return in_file(piece_.file_label, [&] { return open(); }); });
  }

  [[nodiscard]] StoragePtr open() const {
    Unpickled inner;
    static_cast<void>(read_torch_file(open_piece(piece_, size_ + chunk_bytes, options_), "", inner));
    const std::span<const Tensor> found = inner.checkpoint.tensors();
    if (found.size() != 1 || found[0].dtype != dtype_ || found[0].shape != shape_) {
      fail(ErrorCode::corrupt, "a piece is not the {} {} that the index promises (files from different saves?)",
           to_string(dtype_), shape_text(shape_));
    }
    StoragePtr values = content_of(found[0]);
    // What is unpacked into memory is dropped again after use, so it is checked now.
    if (piece_.is_compressed) values->confirm_reads();
    is_open_ = !piece_.is_compressed;
    return values;
  }

  SavedPiece piece_;
  DType dtype_;
  Shape shape_;
  std::uint64_t size_;
  LoadOptions options_;
  LazyCache<StoragePtr> content_;
  mutable std::atomic<bool> is_open_ = false;
};

}  // namespace

Input open_piece(const SavedPiece& piece, std::uint64_t most_bytes, const LoadOptions& options) {
  return make_input(piece.is_compressed ? unpack_zstd_stream(*piece.bytes, most_bytes) : piece.bytes, piece.file_label,
                    options);
}

StoragePtr piece_values(SavedPiece piece, DType dtype, const Shape& shape, const LoadOptions& options) {
  return std::make_shared<PieceValues>(std::move(piece), dtype, shape, options);
}

}  // namespace tensorctl::pytorch
