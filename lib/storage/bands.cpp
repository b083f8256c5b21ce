// Loads bands, and shares them between the views of one storage.
#include "storage/bands.h"

#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "core/buffer.h"
#include "core/keep_alive.h"

namespace tensorctl {
namespace {

// The bytes of the source under the part of a band that one thread loads at a time.
constexpr std::int64_t stripe_source_bytes = std::int64_t{4} << 20;
// A band that is larger counts as this much, so that the two sides of a comparison never push each other out.
constexpr std::int64_t most_counted_band_bytes = usual_band_bytes + 2 * strided_window_bytes;

// Neither is ever destroyed, since a checkpoint may outlive the statics.
KeepAlive& kept_bands() {
  static auto* const kept = new KeepAlive(2 * most_counted_band_bytes, 1);
  return *kept;
}

struct SharedBands {
  std::mutex mutex;
  std::unordered_map<const Storage*, std::weak_ptr<Bands>> by_source;
};

SharedBands& shared_bands() {
  static auto* const shared = new SharedBands;
  return *shared;
}

std::int64_t divided_up(std::int64_t dividend, std::int64_t divisor) { return (dividend - 1) / divisor + 1; }

bool have_same_rows(const Matrix& left, const Matrix& right) {
  return left.start == right.start && std::equal(left.row_axes.begin(), left.row_axes.end(), right.row_axes.begin(),
                                                 right.row_axes.end(), [](const Axis& one, const Axis& other) {
                                                   return one.size == other.size &&
                                                          one.from_stride == other.from_stride;
                                                 });
}

}  // namespace

std::int64_t Matrix::rows() const {
  std::int64_t count = 1;
  for (const Axis& axis : row_axes) count *= axis.size;
  return count;
}

class Bands::Band {
 public:
  Band(const Matrix& matrix, std::int64_t first_column, std::int64_t width)
      : matrix_(matrix),
        first_column_(first_column),
        width_(width),
        box_{matrix.row_axes, matrix.start + first_column} {
    std::int64_t byte_size = width;
    for (auto axis = box_.axes.rbegin(); axis != box_.axes.rend(); ++axis) {
      axis->to_stride = byte_size;
      byte_size *= axis->size;
    }
    box_.axes.push_back({width, 1, 1});
    memory_.resize_in_pages(static_cast<std::size_t>(byte_size));
    stripe_bytes_ = std::max(stripe_source_bytes / divided_up(box_.span(), byte_size), std::min(width, least_stripe));
    stripes_ = std::vector<Stripe>(static_cast<std::size_t>(divided_up(byte_size, stripe_bytes_)));
  }

  [[nodiscard]] bool covers(const Matrix& matrix, std::int64_t column, std::int64_t width) const {
    return column >= first_column_ && column + width <= first_column_ + width_ && have_same_rows(matrix, matrix_);
  }

  /// Loads the stripes that no other thread is at, and then waits for the rest.
  void load(const Storage& source) {
    if (is_loaded_) return;
    const bool takes_any_order = !source.is_sequential();
    for (std::size_t index = 0; takes_any_order && index < stripes_.size(); ++index) {
      if (const std::unique_lock lock(stripes_[index].mutex, std::try_to_lock); lock) load_stripe(source, index);
    }
    for (std::size_t index = 0; index < stripes_.size(); ++index) {
      const std::lock_guard lock(stripes_[index].mutex);
      load_stripe(source, index);
    }
    is_loaded_ = true;
  }

  [[nodiscard]] std::int64_t byte_size() const { return static_cast<std::int64_t>(memory_.bytes().size()); }

  /// The rows of the band are closer together than those of the source.
  void copy(StridedBox box, std::byte* to) const {
    std::int64_t rest = box.origin - matrix_.start;
    std::int64_t offset = 0;
    const std::span<const Axis> row_axes = std::span(box_.axes).first(matrix_.row_axes.size());
    for (const Axis& row : row_axes) {
      offset += rest / row.from_stride * row.to_stride;
      rest %= row.from_stride;
    }
    for (Axis& axis : box.axes) {
      const auto row = std::find_if(row_axes.begin(), row_axes.end(),
                                    [&](const Axis& each) { return each.from_stride == std::abs(axis.from_stride); });
      if (row != row_axes.end()) axis.from_stride = axis.from_stride < 0 ? -row->to_stride : row->to_stride;
    }
    copy_strided(memory_.bytes().data() + (offset + rest - first_column_), to, std::move(box.axes),
                 static_cast<std::size_t>(box.element_bytes));
  }

 private:
  static constexpr std::int64_t least_stripe = 4096;

  struct Stripe {
    std::mutex mutex;
    bool is_loaded = false;
  };

  void load_stripe(const Storage& source, std::size_t index) {
    if (stripes_[index].is_loaded) return;
    const std::int64_t begin = static_cast<std::int64_t>(index) * stripe_bytes_;
    const MutableBytes into = memory_.bytes().subspan(
        static_cast<std::size_t>(begin), static_cast<std::size_t>(std::min(stripe_bytes_, byte_size() - begin)));
    for_each_box(box_, 0, begin, into, [&](const StridedBox& part, std::byte* to) { read_box(source, part, to); });
    stripes_[index].is_loaded = true;
  }

  Matrix matrix_;
  std::int64_t first_column_;
  std::int64_t width_;
  /// The band as a view of the bytes of the source.
  StridedBox box_;
  Buffer memory_;
  std::int64_t stripe_bytes_ = 0;
  std::vector<Stripe> stripes_;
  std::atomic<bool> is_loaded_ = false;
};

Bands::~Bands() {
  if (has_kept_) kept_bands().forget(this);
  if (!is_shared_) return;
  SharedBands& shared = shared_bands();
  const std::lock_guard lock(shared.mutex);
  // Another thread may have put a successor there already.
  const auto entry = shared.by_source.find(source_.get());
  if (entry != shared.by_source.end() && entry->second.expired()) shared.by_source.erase(entry);
}

std::shared_ptr<Bands> Bands::shared_for(const StoragePtr& source) {
  SharedBands& shared = shared_bands();
  const std::lock_guard lock(shared.mutex);
  std::weak_ptr<Bands>& entry = shared.by_source[source.get()];
  std::shared_ptr<Bands> bands = entry.lock();
  if (bands) return bands;
  entry = bands = std::make_shared<Bands>(source);
  bands->is_shared_ = true;
  return bands;
}

void Bands::read(const Matrix& matrix, std::int64_t band_bytes, StridedBox box, std::byte* to) {
  std::int64_t column = box.low() - matrix.start;
  for (const Axis& row : matrix.row_axes) column %= row.from_stride;
  std::int64_t width = box.element_bytes;
  for (const Axis& axis : box.axes) {
    if (matrix.row_axes.empty() || std::abs(axis.from_stride) < matrix.row_axes.back().from_stride)
      width += std::abs(axis.from_stride) * (axis.size - 1);
  }
  // A band that is hardly wider than the box would save no pass.
  if (matrix.rows() * width > band_bytes && !source_->is_sequential()) return read_box(*source_, std::move(box), to);

  const std::shared_ptr<Band> band = band_for(matrix, band_bytes, column, width);
  band->load(*source_);
  // Only now does it replace the band before, which slower threads may still have been reading.
  has_kept_ = true;
  kept_bands().keep(this, band, static_cast<std::uint64_t>(std::min(band->byte_size(), most_counted_band_bytes)));
  band->copy(std::move(box), to);
}

void Bands::release(std::size_t views) {
  if (++releases_ < views) return;
  releases_ = 0;
  if (has_kept_) kept_bands().forget(this);
}

std::shared_ptr<Bands::Band> Bands::band_for(const Matrix& matrix, std::int64_t band_bytes, std::int64_t column,
                                             std::int64_t width) {
  const std::lock_guard lock(mutex_);
  std::erase_if(bands_, [](const std::weak_ptr<Band>& band) { return band.expired(); });
  for (const std::weak_ptr<Band>& known : bands_) {
    if (std::shared_ptr<Band> band = known.lock(); band && band->covers(matrix, column, width)) return band;
  }
  // Bands start at fixed columns, so that reading backwards is as quick. Each reaches into the next, for the read that
  // crosses the border.
  const std::int64_t most_width = std::max(width, band_bytes / matrix.rows());
  const std::int64_t step = divided_up(matrix.row_bytes, divided_up(matrix.row_bytes, most_width));
  const std::int64_t overlap = std::max(width, std::min(strided_window_bytes, band_bytes / 4) / matrix.rows());
  const std::int64_t first = column / step * step;
  auto band = std::make_shared<Band>(matrix, first, std::min(step + overlap, matrix.row_bytes - first));
  bands_.push_back(band);
  return band;
}

}  // namespace tensorctl
