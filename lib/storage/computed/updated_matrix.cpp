// Widens a block of rows, and applies each update to it while it is in the cache.
#include "storage/computed/updated_matrix.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "core/checked.h"
#include "numeric/kernels.h"
#include "numeric/numbers.h"
#include "numeric/weight_kernels.h"
#include "storage/computed/row_storage.h"
#include "storage/lazy_cache.h"

namespace tensorctl {
namespace {

/// A tile of this many values stays in the L2 cache, beside a right factor of the usual size.
constexpr std::uint64_t values_in_tile = std::uint64_t{1} << 15;

std::vector<StoragePtr> sources_of(const UpdatedMatrix& matrix) {
  std::vector<StoragePtr> sources{matrix.base};
  for (const MatrixUpdate& update : matrix.updates) {
    if (const auto* product = std::get_if<LowRankUpdate>(&update)) {
      sources.insert(sources.end(), {product->left, product->right, product->magnitudes});
    } else {
      sources.push_back(std::get<RowUpdate>(update).values);
    }
  }
  std::erase(sources, nullptr);
  return sources;
}

void read_floats(const Storage& storage, std::uint64_t first, std::span<float> into) {
  storage.read(first * sizeof(float), std::as_writable_bytes(into));
}

/// What an update needs for every row.
struct HeldFactor {
  std::vector<float> right_strips;
  /// With magnitudes: those of the rows, or what each column is multiplied by.
  std::vector<float> magnitudes;
};
using HeldFactors = std::vector<HeldFactor>;

class UpdatedStorage final : public RowStorage {
 public:
  UpdatedStorage(const UpdatedMatrix& matrix, DType dtype)
      : RowStorage(sources_of(matrix), dtype, matrix.rows, matrix.columns), matrix_(matrix) {
    for (const MatrixUpdate& update : matrix.updates) {
      const auto* product = std::get_if<LowRankUpdate>(&update);
      if (product == nullptr) continue;
      const std::uint64_t held = checked_add(checked_mul(product->rank, padded_columns() * sizeof(float)),
                                             product->magnitudes ? product->magnitudes->size() : 0);
      if (held > largest_factor_bytes) {
        fail(ErrorCode::limit, "an update of rank {} needs {} of memory, above the limit of {}", product->rank,
             size_text(held), size_text(largest_factor_bytes));
      }
      highest_rank_ = std::max(highest_rank_, product->rank);
    }
  }

  void release_caches() const override {
    held_.release();
    RowStorage::release_caches();
  }

 private:
  [[nodiscard]] std::uint64_t padded_columns() const { return columns() + gap_to_multiple(columns(), strip_columns); }

  /// A multiple of the four rows that the kernel works on.
  [[nodiscard]] std::uint64_t rows_in_tile() const {
    return std::max<std::uint64_t>(values_in_tile / std::max(columns(), highest_rank_) / 4, 1) * 4;
  }

  [[nodiscard]] std::vector<float> read_strips(const LowRankUpdate& update) const {
    std::vector<float> strips(update.rank * padded_columns());
    Scratch scratch;
    const std::uint64_t terms_in_read = std::max<std::uint64_t>(16 * values_in_tile / columns(), 1);
    for (std::uint64_t first = 0; first < update.rank; first += terms_in_read) {
      const std::uint64_t terms = std::min(terms_in_read, update.rank - first);
      const std::span<float> values = floats_in(scratch, terms * columns());
      read_floats(*update.right, first * columns(), values);
      for (std::uint64_t term = 0; term < terms; ++term) {
        for (std::uint64_t column = 0; column < columns(); column += strip_columns) {
          std::copy_n(&values[term * columns() + column], std::min<std::size_t>(strip_columns, columns() - column),
                      &strips[column * update.rank + (first + term) * strip_columns]);
        }
      }
    }
    return strips;
  }

  [[nodiscard]] HeldFactors read_factors() const {
    HeldFactors held;
    for (const MatrixUpdate& each : matrix_.updates) {
      HeldFactor& factor = held.emplace_back();
      const auto* update = std::get_if<LowRankUpdate>(&each);
      if (update == nullptr) continue;
      factor.right_strips = read_strips(*update);
      if (!update->magnitudes) continue;
      std::vector<float> magnitudes(update->has_column_magnitudes ? columns() : rows());
      read_floats(*update->magnitudes, 0, magnitudes);
      if (update->has_column_magnitudes) divide_by_column_norms(held, magnitudes);
      factor.magnitudes = std::move(magnitudes);
    }
    return held;
  }

  /// The norms are those after the last of `held`, which has no magnitudes yet and so only adds its product.
  void divide_by_column_norms(const HeldFactors& held, std::span<float> magnitudes) const {
    std::vector<double> squares(columns());
    const std::uint64_t step = 16 * rows_in_tile();
    for (std::uint64_t row = 0; row < rows(); row += step) {
      compute_with(held, row, std::min(step, rows() - row), [&](std::span<const float> values) {
        for (; !values.empty(); values = values.subspan(squares.size())) {
          for (std::size_t column = 0; column < squares.size(); ++column)
            squares[column] += double{values[column]} * values[column];
        }
      });
    }
    for (std::size_t column = 0; column < squares.size(); ++column)
      magnitudes[column] /= static_cast<float>(std::sqrt(squares[column]));
  }

  void compute(std::uint64_t first_row, std::uint64_t row_count, const TakeRows& take) const override {
    compute_with(*held_.get([&] { return read_factors(); }), first_row, row_count, take);
  }

  /// Applies as many updates as `held` has.
  void compute_with(const HeldFactors& held, std::uint64_t first_row, std::uint64_t row_count,
                    const TakeRows& take) const {
    // With a rank above the length of a row, it is the left factors that must be kept small.
    const std::uint64_t step = std::max<std::uint64_t>(16 * values_in_tile / highest_rank_, 1);
    for (std::uint64_t done = 0; done < row_count; done += step)
      compute_step(held, first_row + done, std::min(step, row_count - done), take);
  }

  void compute_step(const HeldFactors& held, std::uint64_t first_row, std::uint64_t row_count,
                    const TakeRows& take) const {
    const std::uint64_t row_bytes = columns() * info(matrix_.base_dtype).block_bytes;
    Scratch base_memory;
    const Bytes base = base_memory.fetch(*matrix_.base, first_row * row_bytes, row_count * row_bytes);
    std::deque<Scratch> left_memory(held.size());
    std::vector<std::span<float>> lefts(held.size());
    for (std::size_t index = 0; index < held.size(); ++index) {
      if (const auto* update = std::get_if<LowRankUpdate>(&matrix_.updates[index])) {
        lefts[index] = floats_in(left_memory[index], row_count * update->rank);
        read_floats(*update->left, first_row * update->rank, lefts[index]);
      }
    }
    Scratch tile_memory;
    for (std::uint64_t done = 0; done < row_count; done += rows_in_tile()) {
      const std::span<float> tile = floats_in(tile_memory, std::min(rows_in_tile(), row_count - done) * columns());
      convert_floats(matrix_.base_dtype, &base[done * row_bytes], DType::f32, std::as_writable_bytes(tile).data(),
                     tile.size());
      for (std::size_t index = 0; index < held.size(); ++index) {
        if (const auto* update = std::get_if<LowRankUpdate>(&matrix_.updates[index])) {
          add_update(*update, held[index], &lefts[index][done * update->rank], first_row + done, tile);
        } else {
          replace_rows(std::get<RowUpdate>(matrix_.updates[index]), first_row + done, tile);
        }
      }
      take(tile);
    }
  }

  void add_update(const LowRankUpdate& update, const HeldFactor& held, const float* left, std::uint64_t first_row,
                  std::span<float> tile) const {
    const bool is_blended = !held.magnitudes.empty() && update.strength != 1;
    Scratch memory;
    const std::span<float> before = floats_in(memory, is_blended ? tile.size() : 0);
    std::copy_n(tile.begin(), before.size(), before.begin());

    const auto scale = static_cast<float>(update.magnitudes ? update.scale : update.scale * update.strength);
    weight_kernels().add_product(
        {left, held.right_strips.data(), tile.data(), tile.size() / columns(), columns(), update.rank, scale});
    if (held.magnitudes.empty()) return;

    for (std::uint64_t row = 0; row < tile.size() / columns(); ++row) {
      const std::span<float> values = tile.subspan(row * columns(), columns());
      if (update.has_column_magnitudes) {
        for (std::size_t column = 0; column < values.size(); ++column) values[column] *= held.magnitudes[column];
      } else {
        const double squares = kernels().compare.sum_squares_f32(std::as_bytes(values).data(), values.size());
        const float factor = held.magnitudes[first_row + row] / static_cast<float>(std::sqrt(squares));
        weight_kernels().scale_runs(values.data(), values.size(), values.size(), {&factor});
      }
    }
    const auto strength = static_cast<float>(update.strength);
    for (std::size_t index = 0; index < before.size(); ++index)
      tile[index] = before[index] + strength * (tile[index] - before[index]);
  }

  void replace_rows(const RowUpdate& update, std::uint64_t first_row, std::span<float> tile) const {
    const std::uint64_t end_row = first_row + tile.size() / columns();
    for (std::size_t index = 0; index < update.rows.size(); ++index) {
      const std::uint64_t row = update.rows[index];
      if (row >= first_row && row < end_row)
        read_floats(*update.values, index * columns(), tile.subspan((row - first_row) * columns(), columns()));
    }
  }

  UpdatedMatrix matrix_;
  std::uint64_t highest_rank_ = 1;
  LazyCache<HeldFactors> held_;
};

}  // namespace

StoragePtr updated(const UpdatedMatrix& matrix, DType dtype) { return std::make_shared<UpdatedStorage>(matrix, dtype); }

}  // namespace tensorctl
