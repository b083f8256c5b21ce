// A storage with the dense form of a sparse tensor.
#include <algorithm>

#include "core/buffer.h"
#include "core/checked.h"
#include "core/sparse_geometry.h"
#include "numeric/numbers.h"
#include "storage/lazy_cache.h"
#include "storage/unit_storage.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

/// Stored values that lie next to each other in the dense tensor too. Positions count runs.
struct Run {
  std::uint64_t dense_position;
  std::uint64_t stored_position;
};

Buffer read_part(const Tensor& part) {
  Buffer buffer;
  const StoragePtr content = content_of(part);
  content->read(0, buffer.resize(content->size()));
  content->confirm_reads();
  return buffer;
}

class Indices {
 public:
  explicit Indices(const Tensor& part) : type_(info(part.dtype)), bytes_(read_part(part)) {}

  [[nodiscard]] std::uint64_t at(std::uint64_t position, std::uint64_t bound) const {
    const WideInteger index = integer_at(type_, bytes_.bytes().data(), position);
    if (index < 0 || index >= bound) {
      fail(ErrorCode::corrupt, "the sparse index {} is out of range: it must be below {}",
           static_cast<std::int64_t>(index), bound);
    }
    return static_cast<std::uint64_t>(index);
  }

 private:
  const DTypeInfo& type_;
  Buffer bytes_;
};

std::vector<Run> coordinate_runs(const Tensor& tensor, const SparseGeometry& geometry) {
  const Indices indices(tensor.sparse->indices);
  std::vector<Run> runs(geometry.count);
  for (std::uint64_t value = 0; value < geometry.count; ++value) {
    runs[value] = {0, value};
    for (std::size_t axis = 0; axis < geometry.sparse_rank; ++axis) {
      const auto size = static_cast<std::uint64_t>(tensor.shape[axis]);
      runs[value].dense_position = runs[value].dense_position * size + indices.at(axis * geometry.count + value, size);
    }
  }
  return runs;
}

std::vector<Run> compressed_runs(const Sparse& parts, const SparseGeometry& geometry) {
  const Indices indices(parts.indices);
  const Indices starts(*parts.starts);
  const std::uint64_t blocks_down = geometry.rows / geometry.block_rows;
  const std::uint64_t blocks_across = geometry.columns / geometry.block_columns;
  std::vector<Run> runs;
  for (std::uint64_t batch = 0; batch < geometry.batches; ++batch) {
    std::uint64_t done = 0;
    for (std::uint64_t line = 0; line < geometry.lines(); ++line) {
      const std::uint64_t position = batch * (geometry.lines() + 1) + line;
      const std::uint64_t end = starts.at(position + 1, geometry.count + 1);
      if (starts.at(position, geometry.count + 1) != done || end < done) {
        fail(ErrorCode::corrupt, "the starts of the sparse rows or columns do not rise from 0");
      }
      for (; done < end; ++done) {
        const std::uint64_t block = batch * geometry.count + done;
        const std::uint64_t down = geometry.compresses_rows ? line : indices.at(block, blocks_down);
        const std::uint64_t across = geometry.compresses_rows ? indices.at(block, blocks_across) : line;
        for (std::uint64_t row = 0; row < geometry.block_rows; ++row) {
          const std::uint64_t dense_row = batch * geometry.rows + down * geometry.block_rows + row;
          runs.push_back({dense_row * blocks_across + across, block * geometry.block_rows + row});
        }
      }
    }
    if (done != geometry.count)
      fail(ErrorCode::corrupt, "the sparse rows or columns hold {} of {} values", done, geometry.count);
  }
  return runs;
}

class DensifiedStorage final : public UnitStorage {
 public:
  explicit DensifiedStorage(const Tensor& tensor)
      : UnitStorage(gathered(tensor.sparse->values), tensor.byte_size(), info(tensor.dtype).block_bytes),
        tensor_(tensor),
        geometry_(sparse_geometry(tensor)) {}

  [[nodiscard]] bool is_sequential() const override { return false; }
  void release_caches() const override { loaded_.release(); }

 private:
  struct Loaded {
    std::vector<Run> runs;
    Buffer values;
  };

  [[nodiscard]] Loaded load() const {
    const Sparse& parts = *tensor_.sparse;
    std::vector<Run> runs =
        parts.layout == SparseLayout::coo ? coordinate_runs(tensor_, geometry_) : compressed_runs(parts, geometry_);
    // Stable, so that repeated indices add up in the order they were stored.
    std::stable_sort(runs.begin(), runs.end(),
                     [](const Run& left, const Run& right) { return left.dense_position < right.dense_position; });
    return {std::move(runs), read_part(parts.values)};
  }

  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    const std::shared_ptr<const Loaded> loaded = loaded_.get([&] { return load(); });
    const std::uint64_t run_bytes = geometry_.block_columns * geometry_.dense_elements * unit_bytes();
    const std::uint64_t begin = first_unit * unit_bytes();
    const std::uint64_t end = begin + into.size();
    std::memset(into.data(), 0, into.size());
    auto run = std::partition_point(loaded->runs.begin(), loaded->runs.end(),
                                    [&](const Run& each) { return each.dense_position < begin / run_bytes; });
    for (; run != loaded->runs.end() && run->dense_position * run_bytes < end; ++run) {
      const std::uint64_t run_begin = run->dense_position * run_bytes;
      const std::uint64_t from = std::max(begin, run_begin);
      const std::uint64_t to = std::min(end, run_begin + run_bytes);
      const std::byte* values = loaded->values.bytes().data() + run->stored_position * run_bytes + (from - run_begin);
      add_elements(tensor_.dtype, values, into.subspan(from - begin, to - from));
    }
  }

  Tensor tensor_;
  SparseGeometry geometry_;
  LazyCache<Loaded> loaded_;
};

}  // namespace

StoragePtr densified(const Tensor& tensor) { return std::make_shared<DensifiedStorage>(tensor); }

}  // namespace tensorctl
