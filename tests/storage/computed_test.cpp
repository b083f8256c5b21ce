#include <atomic>
#include <random>

#include "core/storages.h"
#include "storage/computed/scaled_matrix.h"
#include "storage/computed/updated_matrix.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

class HintCounter final : public DerivedStorage {
 public:
  explicit HintCounter(const StoragePtr& source) : DerivedStorage(source, source->size()) {}

  void will_read(std::uint64_t /*offset*/, std::uint64_t byte_size) const override { announced += byte_size; }
  void confirm_reads() const override { is_confirmed = true; }

  mutable std::atomic<std::uint64_t> announced = 0;
  mutable std::atomic<bool> is_confirmed = false;

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override { source().read(offset, into); }
};

TEST_CASE("computed storages: any range is a part of the whole, and hints and checks reach every source") {
  constexpr std::uint64_t rows = 37;
  constexpr std::uint64_t columns = 50;
  std::vector<std::shared_ptr<HintCounter>> sources;
  const auto source = [&](std::size_t floats) -> StoragePtr {
    return sources.emplace_back(std::make_shared<HintCounter>(make_storage(random_weights(floats, sources.size()))));
  };
  const ScaledMatrix codes{.rows = rows,
                           .codes = {source(rows * 5), columns, 20, GridPacking::fields, DType::u8, 3, 4},
                           .scales = {source(std::size_t{5} * 4), 4, 16},
                           .block_rows = 8,
                           .block_columns = 16};
  const LowRankUpdate by_columns{source(rows * 2), source(2 * columns), 2, 0.5, 0.7, source(columns), true};
  const LowRankUpdate by_rows{source(rows * 3), source(3 * columns), 3, 2, 1, source(rows)};
  const StoragePtr merged = updated({dequantized(codes, DType::f32),
                                     DType::f32,
                                     rows,
                                     columns,
                                     {by_columns, RowUpdate{{36, 2}, source(2 * columns)}, by_rows}},
                                    DType::bf16);

  const std::string whole = read_string(*merged, 0, merged->size());
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    const std::uint64_t offset = random() % whole.size();
    const std::uint64_t byte_size = random() % (whole.size() - offset + 1);
    CHECK(read_string(*merged, offset, byte_size) == whole.substr(offset, byte_size));
    if (round % 50 == 0) merged->release_caches();
  }

  merged->will_read(0, 1000);
  merged->will_read(1000, whole.size() - 1000);
  merged->confirm_reads();
  for (const auto& each : sources) {
    CHECK(each->announced == each->size());
    CHECK(each->is_confirmed);
  }
}

}  // namespace
}  // namespace tensorctl::testing
