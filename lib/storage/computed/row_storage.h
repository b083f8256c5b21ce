// A base for matrices that are computed in f32, a few rows at a time, and rounded once.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/buffer.h"
#include "storage/unit_storage.h"

namespace tensorctl {

/// Whole rows are held in memory, so their length is bounded. The longest in use have about 2^18 values.
inline constexpr std::uint64_t longest_computed_row = std::uint64_t{1} << 22;

/// Scratch memory for `count` values.
[[nodiscard]] std::span<float> floats_in(Scratch& scratch, std::size_t count);

class RowStorage : public UnitStorage {
 public:
  /// `sources` are all that it reads, and there is at least one. Each is taken to be read in step with the rows.
  /// `dtype` must pass is_cast_target(). Throws Error (limit) for rows above longest_computed_row.
  RowStorage(std::vector<StoragePtr> sources, DType dtype, std::uint64_t rows, std::uint64_t columns);

  [[nodiscard]] Encoding encoding() const override { return {}; }
  [[nodiscard]] bool is_sequential() const override;
  void confirm_reads() const override;
  void release_caches() const override;
  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override;

 protected:
  /// Takes the values of whole rows, in order.
  using TakeRows = std::function<void(std::span<const float> values)>;

  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] std::uint64_t columns() const { return columns_; }

 private:
  /// The rows make up about a chunk. They should be handed over in parts that fit the cache.
  virtual void compute(std::uint64_t first_row, std::uint64_t row_count, const TakeRows& take) const = 0;

  /// Throws Error (lossy) for a value that overflows f16.
  void read_units(std::uint64_t first_unit, MutableBytes into) const final;

  std::vector<StoragePtr> sources_;
  DType dtype_;
  std::uint64_t rows_;
  std::uint64_t columns_;
};

}  // namespace tensorctl
