#include "formats/kit/arrays/chunk_grid.h"

#include <random>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("chunk grid: any range of any grid has the elements of the array") {
  std::mt19937_64 random(7);
  for (int round = 0; round < 300; ++round) {
    CAPTURE(round);
    ChunkGrid grid{.element_bytes = 2, .fill = "\xff\xff", .is_compressed = round % 2 == 0};
    for (std::uint64_t axis = random() % 5; axis > 0; --axis) {
      grid.shape.push_back(static_cast<std::int64_t>(1 + random() % 7));
      grid.chunk_shape.push_back(static_cast<std::int64_t>(1 + random() % 8));
    }
    const Shape counts = chunks_per_axis(grid.shape, grid.chunk_shape);
    std::vector<std::vector<std::uint16_t>> chunks(element_count(counts),
                                                   std::vector<std::uint16_t>(element_count(grid.chunk_shape)));
    const std::uint64_t absent = random() % (chunks.size() + 1);
    std::vector<std::uint16_t> array(element_count(grid.shape));
    const Shape strides = row_major_strides(grid.shape);
    for (std::size_t element = 0; element < array.size(); ++element) {
      std::int64_t number = 0;
      std::int64_t within = 0;
      for (std::size_t axis = 0; axis < strides.size(); ++axis) {
        const std::int64_t index = static_cast<std::int64_t>(element) / strides[axis] % grid.shape[axis];
        number = number * counts[axis] + index / grid.chunk_shape[axis];
        within = within * grid.chunk_shape[axis] + index % grid.chunk_shape[axis];
      }
      array[element] = static_cast<std::uint16_t>(static_cast<std::uint64_t>(number) == absent ? 0xffff : element);
      chunks[static_cast<std::size_t>(number)][static_cast<std::size_t>(within)] = array[element];
    }
    grid.find_stored = [&](std::uint64_t number) {
      return number == absent ? nullptr : unmapped(raw(chunks.at(number)));
    };
    const StoragePtr storage = chunked_storage(grid);
    CHECK((bytes_of(*storage) == raw(array)));
    const std::uint64_t offset = random() % storage->size();
    const std::uint64_t size = 1 + random() % (storage->size() - offset);
    storage->will_read(offset, size);
    CHECK((bytes_of(*slice_storage(storage, offset, size)) == raw(array).substr(offset, size)));
  }
}

TEST_CASE("chunk grid: reading in order decodes each chunk once") {
  int decoded = 0;
  const StoragePtr storage = chunked_storage({.shape = {8, 9},
                                              .chunk_shape = {4, 4},
                                              .is_compressed = true,
                                              .find_stored = [](std::uint64_t) { return mapped(std::string(16, 'x')); },
                                              .decode =
                                                  [&](std::uint64_t, const StoragePtr& stored) {
                                                    ++decoded;
                                                    return stored;
                                                  }});
  std::array<std::byte, 3> step{};
  for (std::uint64_t offset = 0; offset < storage->size(); offset += step.size()) storage->read(offset, step);
  storage->confirm_reads();
  CHECK(decoded == 6);
}

}  // namespace
}  // namespace tensorctl::testing
