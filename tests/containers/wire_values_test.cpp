#include "containers/protobuf/wire_values.h"

#include "containers/protobuf/wire_builder.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("wire values: varints in mixed runs read the same from any place") {
  std::mt19937_64 random(1);
  std::vector<std::int64_t> numbers;
  WireBuilder message;
  while (numbers.size() < 40'000) {
    std::string packed;
    for (std::uint64_t left = random() % 9000; left > 0; --left) {
      numbers.push_back(static_cast<std::int64_t>(random()) >> random() % 64);
      append_varint(packed, static_cast<std::uint64_t>(numbers.back()));
    }
    numbers.push_back(-1);
    message.bytes(7, packed).bytes(8, "another field").integer(7, -1);
  }
  WireFile file(unmapped(message.take()), "test", {});
  const NumberField field{file.whole(), 7, WireType::varint, 8};
  CHECK(count_numbers(file, field) == numbers.size());
  check_error(ErrorCode::corrupt, "but the file has",
              [&] { std::ignore = bytes_of(*decoded_numbers(file, field, numbers.size() + 1)); });

  numbers.resize(100'000, -1);
  const StoragePtr values = decoded_numbers(file, field, numbers.size(), MissingNumbers::repeat_last);
  const std::string expected = raw(numbers);
  for (int round = 0; round < 40; ++round) {
    const std::size_t offset = random() % expected.size();
    const std::size_t size = random() % std::min<std::size_t>(expected.size() - offset, 200'000);
    CHECK((bytes_of(*slice_storage(values, offset, size)) == expected.substr(offset, size)));
  }
}

TEST_CASE("wire values: packed floats are located, not copied") {
  const StoragePtr bytes = mapped(WireBuilder().bytes(4, raw(counting(3))).take());
  WireFile file(bytes, "test", {});
  const StoragePtr values = decoded_numbers(file, {file.whole(), 4, WireType::fixed32, 4}, 3);
  CHECK(values->find_mapped(0, 12).value_or(Bytes()).data() == bytes->find_mapped(2, 12).value_or(Bytes()).data());
}

TEST_CASE("diagnose: formats that we only recognise are named") {
  const TemporaryFolder folder;
  write_file(folder / "runtime/model.onnx", "\x1c\1\1\1ORTM and more");
  write_file(folder / "data/model.onnx_data", random_bytes(100, 1));
  for (const auto& row : {std::pair("runtime", "ONNX Runtime"), {"data", "side file"}}) {
    check_error(ErrorCode::unsupported, row.second, [&] { std::ignore = load(folder / row.first); });
  }
}

}  // namespace
}  // namespace tensorctl::testing
