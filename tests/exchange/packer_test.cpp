#include "support/support.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("packer: random lists are packed as a plain loop would, and come back as views") {
  std::mt19937_64 random(5);
  for (int round = 0; round < 60; ++round) {
    CAPTURE(round);
    const PackOptions options{.max_bytes = 8 * (1 + random() % 8), .max_groups = 1 + random() % 5};
    std::vector<std::vector<Tensor>> lists(1 + random() % 3);
    // For each value of the packed list, how many tensors it holds.
    std::vector<std::size_t> runs;
    std::optional<DType> open;
    for (std::size_t position = random() % 25; position-- > 0;) {
      const DType dtype = random() % 4 == 0 ? DType::i16 : DType::f32;
      const Shape shape = {static_cast<std::int64_t>(random() % 4), static_cast<std::int64_t>(1 + random() % 5)};
      for (auto& list : lists)
        list.push_back(make_tensor(std::to_string(position), dtype, shape,
                                   mapped(random_bytes(byte_size(dtype, shape), random()))));
      const bool is_small = byte_size(dtype, shape) <= options.max_bytes;
      if (!is_small || open != dtype || runs.back() == options.max_groups) runs.push_back(0);
      ++runs.back();
      open = is_small ? std::optional(dtype) : std::nullopt;
    }

    const PackedTensors packed = pack_small_tensors(lists, options);
    const auto unpacked = unpack_small_tensors(packed.lists, packed.packing);
    for (std::size_t device = 0; device < lists.size(); ++device) {
      REQUIRE(packed.lists[device].size() == runs.size());
      for (std::size_t value = 0, first = 0; value < runs.size(); first += runs[value++]) {
        const Tensor& pack = packed.lists[device][value];
        std::string joined;
        for (std::size_t position = first; position < first + runs[value]; ++position) {
          const Tensor& view = unpacked[device].at(position);
          joined += bytes_of(lists[device][position]);
          CHECK((view.name == lists[device][position].name && view.shape == lists[device][position].shape));
          CHECK((bytes_of(view) == bytes_of(lists[device][position])));
          CHECK((view.element_count() == 0 || view.storage == pack.storage));
        }
        CHECK((bytes_of(pack) == joined));
        CHECK((runs[value] == 1 ? pack.storage == lists[device][first].storage
                                : packed.packing.at({device, value}).first == first));
      }
    }
  }
}

TEST_CASE("packer: lists that disagree are refused") {
  const Tensor two = make_tensor("a", {2}, counting(2));
  const Tensor three = make_tensor("a", {3}, counting(3));
  using Lists = std::vector<std::vector<Tensor>>;
  check_error(ErrorCode::invalid_argument, "device 1 has 1 tensor", [&] {
    std::ignore = pack_small_tensors(Lists{{two, two}, {two}});
  });
  check_error(ErrorCode::invalid_argument, "at position 1, device 1 has f32 [3]", [&] {
    std::ignore = pack_small_tensors(Lists{{two, two}, {two, three}});
  });
  const Packing packing = pack_small_tensors(Lists{{two, two}}).packing;
  check_error(ErrorCode::invalid_argument, "4 elements",
              [&] { std::ignore = unpack_small_tensors(Lists{{three}}, packing); });
  check_error(ErrorCode::invalid_argument, "1 pack", [&] { std::ignore = unpack_small_tensors(Lists{{}}, packing); });
}

TEST_CASE("packer: the example exchanges gradients") {
  CHECK(run_shell(TemporaryFolder(), "example_gradient_exchange").out ==
        "3 tensors in 2 messages\nembedding 2.5\nnorm.weight 1.25\nnorm.bias -2.5\n");
}

}  // namespace
}  // namespace tensorctl::testing
