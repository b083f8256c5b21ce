// Decodes a row of codes, and scales it while it is in the cache.
#include "storage/computed/scaled_matrix.h"

#include "core/checked.h"
#include "numeric/weight_kernels.h"
#include "storage/computed/row_storage.h"
#include "storage/lazy_cache.h"

namespace tensorctl {
namespace {

std::vector<StoragePtr> sources_of(const ScaledMatrix& matrix) {
  std::vector<StoragePtr> sources{matrix.codes.bytes,     matrix.codes.table, matrix.scales.bytes,
                                  matrix.block_of_column, matrix.multiplier,  matrix.divisor};
  if (matrix.zeros) sources.push_back(matrix.zeros->bytes);
  if (matrix.biases) sources.push_back(matrix.biases->bytes);
  std::erase(sources, nullptr);
  return sources;
}

std::optional<float> read_factor(const StoragePtr& storage) {
  if (!storage) return std::nullopt;
  float factor = 0;
  storage->read(0, std::as_writable_bytes(std::span(&factor, 1)));
  return factor;
}

class DequantizedStorage final : public RowStorage {
 public:
  DequantizedStorage(const ScaledMatrix& matrix, DType dtype)
      : RowStorage(sources_of(matrix), dtype, matrix.rows, matrix.codes.columns), matrix_(matrix) {
    if (matrix.scales.columns > std::max<std::uint64_t>(columns(), 1))
      fail(ErrorCode::corrupt, "it has {} scales for a row of {} values", matrix.scales.columns, columns());
  }

  void release_caches() const override {
    constants_.release();
    RowStorage::release_caches();
  }

 private:
  /// What all rows share.
  struct Constants {
    std::optional<float> multiplier;
    std::optional<float> divisor;
    /// Empty where blocks are runs of `block_columns`.
    std::vector<std::int32_t> block_of_column;
  };

  [[nodiscard]] Constants read_constants() const {
    Constants constants{read_factor(matrix_.multiplier), read_factor(matrix_.divisor), {}};
    if (!matrix_.block_of_column) return constants;
    std::vector<std::int32_t> blocks(columns());
    matrix_.block_of_column->read(0, std::as_writable_bytes(std::span(blocks)));
    bool are_runs = true;
    for (std::uint64_t column = 0; column < blocks.size(); ++column) {
      const auto block = static_cast<std::uint64_t>(blocks[column]);
      if (block >= matrix_.scales.columns) {
        fail(ErrorCode::corrupt, "its g_idx puts column {} into group {}, but there are {}", column, blocks[column],
             count_text(matrix_.scales.columns, "group"));
      }
      are_runs = are_runs && block == column / matrix_.block_columns;
    }
    if (!are_runs) constants.block_of_column = std::move(blocks);
    return constants;
  }

  [[nodiscard]] std::uint64_t block_row_of(std::uint64_t row) const {
    const std::uint64_t each = matrix_.rows_in_each != 0 ? matrix_.rows_in_each : rows();
    return row / each * divide_rounding_up(each, matrix_.block_rows) + row % each / matrix_.block_rows;
  }

  static const float* adjusted(std::span<float> scales, const Constants& constants) {
    if (const std::optional<float> multiplier = constants.multiplier) {
      for (float& scale : scales) scale *= *multiplier;
    }
    if (const std::optional<float> divisor = constants.divisor) {
      for (float& scale : scales) scale /= *divisor;
    }
    return scales.data();
  }

  void compute(std::uint64_t first_row, std::uint64_t row_count, const TakeRows& take) const override {
    const std::shared_ptr<const Constants> constants = constants_.get([&] { return read_constants(); });
    const std::uint64_t end_row = first_row + row_count;
    const std::uint64_t first_block = block_row_of(first_row);
    const std::uint64_t end_block = block_row_of(end_row - 1) + 1;
    GridRows codes(matrix_.codes, first_row, end_row);
    GridRows scales(matrix_.scales, first_block, end_block);
    std::optional<GridRows> zeros;
    std::optional<GridRows> biases;
    if (matrix_.zeros) zeros.emplace(*matrix_.zeros, first_block, end_block);
    if (matrix_.biases) biases.emplace(*matrix_.biases, first_block, end_block);

    const WeightKernels& vector = weight_kernels();
    GroupTerms terms;
    std::uint64_t decoded_block = end_block;
    for (std::uint64_t row = first_row; row < end_row; ++row) {
      if (const std::uint64_t block = block_row_of(row); block != decoded_block) {
        terms = {adjusted(scales.decode(block), *constants), zeros ? zeros->decode(block).data() : nullptr,
                 biases ? biases->decode(block).data() : nullptr};
        decoded_block = block;
      }
      const std::span<float> values = codes.decode(row);
      if (constants->block_of_column.empty()) {
        vector.scale_runs(values.data(), values.size(), matrix_.block_columns, terms);
      } else {
        vector.scale_scattered(values.data(), values.size(), constants->block_of_column.data(), terms);
      }
      if (matrix_.last_factor != 1 || matrix_.last_addend != 0)
        vector.scale_runs(values.data(), values.size(), columns(),
                          {&matrix_.last_factor, nullptr, &matrix_.last_addend});
      take(values);
    }
  }

  ScaledMatrix matrix_;
  LazyCache<Constants> constants_;
};

}  // namespace

StoragePtr dequantized(const ScaledMatrix& matrix, DType dtype) {
  return std::make_shared<DequantizedStorage>(matrix, dtype);
}

}  // namespace tensorctl
