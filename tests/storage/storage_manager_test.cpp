#include <algorithm>
#include <map>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("storage manager: ids follow first use, and a repeated storage is a reference") {
  const Tensor a = make_tensor("a", DType::u8, {2}, unmapped("ab"));
  StorageManager manager;
  const auto first = manager.add(a);
  const auto empty = manager.add(make_tensor<float>("empty", {0}, {}));
  const auto second = manager.add(make_tensor<float>("b", {1}, {1}));
  const auto again = manager.add(a.tied_as("c"));
  CHECK((first.id == 0U && !first.is_reference));
  CHECK((!empty.id && !empty.is_reference));
  CHECK((second.id == 1U && !second.is_reference));
  CHECK((again.id == 0U && again.is_reference));

  const StoragePlan plan = manager.flush();
  CHECK(plan.storage_ids == std::vector<std::optional<StorageId>>{0, std::nullopt, 1, 0});
  CHECK(plan.storages.size() == 2);
  CHECK(manager.add(a).id == 2U);
}

TEST_CASE("storage manager: a flush releases what was added") {
  StorageManager manager;
  Tensor tensor = make_tensor<float>("a", {1}, {1});
  const std::weak_ptr<const Storage> storage = tensor.storage;
  manager.add(std::move(tensor));
  CHECK_FALSE(storage.expired());
  (void)manager.flush();
  CHECK(storage.expired());
}

TEST_CASE("storage manager: borrowed ranges collapse exactly where they overlap") {
  const std::vector<float> memory = counting(120);
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<std::span<const float>> ranges;
    // The reference relabels whole groups whenever two of them touch the same element.
    std::vector<std::size_t> labels;
    StorageManager manager;
    for (std::size_t index = 0; index < 10; ++index) {
      const std::span<const float> range = std::span(memory).subspan(random() % 100, 1 + random() % 12);
      labels.push_back(index);
      for (std::size_t other = 0; other < index; ++other) {
        if (range.front() > ranges[other].back() || ranges[other].front() > range.back()) continue;
        std::replace(labels.begin(), labels.end(), std::size_t{labels[other]}, index);
      }
      ranges.push_back(range);
      manager.add(borrow_tensor("t", {static_cast<std::int64_t>(range.size())}, range));
    }

    const StoragePlan plan = manager.flush();
    std::map<std::size_t, StorageId> id_of_label;
    std::vector<bool> is_viewed(memory.size());
    for (std::size_t index = 0; index < ranges.size(); ++index) {
      CHECK(plan.storage_ids[index] == id_of_label.try_emplace(labels[index], id_of_label.size()).first->second);
      CHECK(read_values<float>(plan.tensors[index]) == std::vector(ranges[index].begin(), ranges[index].end()));
      for (const float position : ranges[index]) is_viewed[static_cast<std::size_t>(position)] = true;
    }
    std::uint64_t stored_bytes = 0;
    for (const PlannedStorage& storage : plan.storages) stored_bytes += storage.bytes->size();
    CHECK(stored_bytes == 4 * std::count(is_viewed.begin(), is_viewed.end(), true));
  }
}

StoragePlan plan_of(const std::vector<Tensor>& tensors) {
  StorageManager manager;
  for (const Tensor& tensor : tensors) manager.add(tensor);
  StoragePlan plan = manager.flush();
  for (std::size_t index = 0; index < tensors.size(); ++index)
    CHECK((bytes_of(plan.tensors[index]) == bytes_of(tensors[index])));
  return plan;
}

TEST_CASE("storage manager: only the viewed part is saved") {
  const Tensor base = make_tensor("base", {100, 100}, counting(10000));
  const auto saved_bytes = [](const std::vector<Tensor>& tensors) {
    return plan_of(tensors).storages.at(0).bytes->size();
  };
  CHECK(saved_bytes({view_of(base, "rows", {10, 100}, {}, 500)}) == 4000);
  CHECK(saved_bytes({view_of(base, "column", {100}, {100}, 3)}) == 400);
  CHECK(saved_bytes({view_of(base, "broadcast", {50, 2}, {0, 1}, 3)}) == 8);
  CHECK(saved_bytes({view_of(base, "a", {2}, {}, 110), view_of(base, "b", {3}, {-2}, 104)}) == 48);
  CHECK(plan_of({view_of(base, "transposed", {100, 100}, {1, 100}, 0)}).tensors[0].strides == Shape{1, 100});

  Tensor bytes = view_of(base, "bytes", {4}, {}, 0);
  bytes.dtype = DType::u8;
  bytes.byte_offset = 7;
  CHECK(plan_of({bytes, view_of(base, "floats", {2}, {}, 2)}).tensors[1].byte_offset % 4 == 0);
}

TEST_CASE("storage manager: equal bytes are found wherever two storages first differ, and are not tied") {
  const std::string bytes = random_bytes(3'000'000, 1);
  const auto variant = [&](std::size_t changed_at) {
    std::string copy = bytes;
    if (changed_at < copy.size()) copy[changed_at] ^= 1;
    return make_tensor("t", DType::u8, {3'000'000}, unmapped(copy));
  };
  const StoragePlan plan =
      plan_of({variant(2'999'999), variant(SIZE_MAX), variant(0), variant(5000), variant(SIZE_MAX), variant(5000)});
  std::vector<std::optional<StorageId>> twins;
  for (const PlannedStorage& storage : plan.storages) twins.push_back(storage.same_bytes_as);
  CHECK(twins == std::vector<std::optional<StorageId>>{{}, {}, {}, {}, 1, 3});
  CHECK_FALSE(plan_of({variant(SIZE_MAX), variant(2'999'999)}).storages.at(1).same_bytes_as);
}

}  // namespace
}  // namespace tensorctl::testing
