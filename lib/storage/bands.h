// Holds a part of a storage in memory for views that would otherwise read it again and again: a transpose, whose every
// row touches all of it, and the many column views of one matrix.
//
// The storage is seen as rows. A band is a range of columns in all of the rows, so a matrix takes as many passes as it
// has bands. All bands in the process share one budget.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "storage/strided_read.h"

namespace tensorctl {

inline constexpr std::int64_t usual_band_bytes = std::int64_t{64} << 20;

/// How a storage is seen as rows.
struct Matrix {
  /// Where the first row starts.
  std::int64_t start = 0;
  /// Each steps over all of those after it, with a positive `from_stride`. Without any there is one row.
  std::vector<Axis> row_axes{};
  std::int64_t row_bytes = 0;

  [[nodiscard]] std::int64_t rows() const;
};

/// The bands of one storage. Safe to use from many threads, which load a band together.
class Bands {
 public:
  explicit Bands(StoragePtr source) : source_(std::move(source)) {}
  Bands(const Bands&) = delete;
  Bands& operator=(const Bands&) = delete;
  ~Bands();

  /// The same object for all callers with one storage, for as long as any of them has it.
  [[nodiscard]] static std::shared_ptr<Bands> shared_for(const StoragePtr& source);

  /// Copies a box that lies in `matrix`, from a band of about `band_bytes`, or as large as the box needs.
  void read(const Matrix& matrix, std::int64_t band_bytes, StridedBox box, std::byte* to);

  /// One of `views` has been read to its end. The band is freed when all have.
  void release(std::size_t views);

 private:
  class Band;

  [[nodiscard]] std::shared_ptr<Band> band_for(const Matrix& matrix, std::int64_t band_bytes, std::int64_t column,
                                               std::int64_t width);

  StoragePtr source_;
  bool is_shared_ = false;
  std::atomic<bool> has_kept_ = false;
  std::atomic<std::size_t> releases_ = 0;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Band>> bands_;
};

}  // namespace tensorctl
