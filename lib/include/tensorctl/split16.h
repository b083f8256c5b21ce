// Floats in 16 bits for the wire, cut into one part for each worker.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

enum class Encoding16 : std::uint8_t {
  f16,    ///< IEEE half, rounded to nearest even, little-endian.
  bf16,   ///< Likewise.
  bigdl,  ///< BigDL's wire form: the top two bytes of an f32, truncated, high byte first.
};

/// A part of a Split16Tensor's bytes: in place, or else a copy that it owns.
class SplitBytes {
 public:
  explicit SplitBytes(Bytes in_place) : in_place_(in_place) {}
  explicit SplitBytes(std::vector<std::byte> copy) : copy_(std::move(copy)) {}

  [[nodiscard]] bool is_copy() const { return !copy_.empty(); }
  [[nodiscard]] Bytes view() const& { return is_copy() ? Bytes(copy_) : in_place_; }
  void view() const&& = delete;

 private:
  Bytes in_place_;
  std::vector<std::byte> copy_;
};

/// `count` values, from `source_offset` in what is read to `target_offset` in what is written.
struct CopyRange {
  std::uint64_t source_offset = 0;
  std::uint64_t target_offset = 0;
  std::uint64_t count = 0;
};

/// 16-bit floats in N splits. Split i has size / N values, and one more while i < size % N.
/// Offsets and counts are in values, and ranges may cross splits. A range out of bounds throws Error
/// (invalid_argument) and changes nothing. A value too large for f16 becomes infinite.
/// Threads may write to ranges that do not overlap.
class Split16Tensor {
 public:
  /// All zeros.
  Split16Tensor(std::uint64_t size, std::size_t splits, Encoding16 encoding = Encoding16::f16);
  /// The row-major values of an f32 or f64 tensor.
  Split16Tensor(const Tensor& tensor, std::size_t splits, Encoding16 encoding = Encoding16::f16);
  /// Over the caller's buffers, which must outlive it and have the sizes of its splits.
  explicit Split16Tensor(std::vector<MutableBytes> splits, Encoding16 encoding = Encoding16::f16);
  Split16Tensor(Split16Tensor&&) noexcept = default;
  Split16Tensor& operator=(Split16Tensor&&) noexcept = default;
  ~Split16Tensor() = default;

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] Encoding16 encoding() const { return encoding_; }
  [[nodiscard]] std::span<const MutableBytes> splits() const { return splits_; }
  /// The position of a split's first value. For the number of splits, size().
  [[nodiscard]] std::uint64_t split_offset(std::size_t split) const;

  /// Without a range, the other side must have size() values.
  void compress(std::span<const float> source) { compress(source, whole(source.size())); }
  void compress(std::span<const double> source) { compress(source, whole(source.size())); }
  void compress(std::span<const float> source, CopyRange range);
  void compress(std::span<const double> source, CopyRange range);
  void decompress(std::span<float> target) const { decompress(target, whole(target.size())); }
  void decompress(std::span<double> target) const { decompress(target, whole(target.size())); }
  void decompress(std::span<float> target, CopyRange range) const;
  void decompress(std::span<double> target, CopyRange range) const;

  /// In place where the range lies in one split.
  [[nodiscard]] SplitBytes bytes() const { return bytes(0, size_); }
  [[nodiscard]] SplitBytes bytes(std::uint64_t offset, std::uint64_t count) const;

  /// Adds values of the same encoding to the whole, or to those from `offset` on. Each sum is computed in f32.
  void add(Bytes addends) { parallel_add(addends, 1); }
  void add(Bytes addends, std::uint64_t offset) { parallel_add_at(addends, offset, 1); }
  /// The same results on many threads. 0 means all cores.
  void parallel_add(Bytes addends, unsigned threads = 0) {
    parallel_add_at(addends, whole(addends.size() / 2).target_offset, threads);
  }
  void parallel_add_at(Bytes addends, std::uint64_t offset, unsigned threads = 0);

 private:
  [[nodiscard]] CopyRange whole(std::uint64_t count) const;
  template <class Visit>
  void for_each_part(std::uint64_t offset, std::uint64_t count, const Visit& visit) const;

  std::uint64_t size_ = 0;
  Encoding16 encoding_;
  std::vector<std::vector<std::byte>> owned_;
  std::vector<MutableBytes> splits_;
};

}  // namespace tensorctl
